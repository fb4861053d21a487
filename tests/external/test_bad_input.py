"""What is refused, who may work, and where a token never goes."""

import logging

import sqlalchemy as sa

from fsm_engine.store.tables import metadata
from fsm_engine.web import create_app
from tests.external.remote import Remote, launch_charge
from tests.support.monitor import client_of
from tests.support.processes import where
from tests.support.sql import version_taken


def everything_in(engine):
    with engine._database.read() as transaction:
        return repr([transaction.run(sa.select(table)).all() for table in metadata.sorted_tables])


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_bad_input_names_its_cause_and_changes_nothing(engine, remote, clock):
    launch_charge(engine)
    token = remote.take().token
    engine.start("p")
    clock.advance(1)
    before, steps, huge = everything_in(engine), ["charge"], "x" * (4 * 2**20 + 1)
    for route, body, status, cause in [
        ("claim", {}, 422, "body.steps: this is required"),
        ("claim", {"steps": []}, 422, "body.steps"),
        ("claim", {"steps": "charge"}, 422, "body.steps"),
        *(
            ("claim", {"steps": [*steps, bad]}, 422, "process/step")
            for bad in ("", "p/", "a/b/c", "a\0", "x" * 101)
        ),
        *(("claim", {"steps": steps, "limit": bad}, 422, "body.limit") for bad in (0, 1001, True, "1", 1.5)),
        *(("claim", {"steps": steps, "wait": bad}, 422, "wait") for bad in ("61s", -1, "soon", True, 1e300)),
        *(("claim", {"steps": steps, "lease": bad}, 422, "lease") for bad in (0, "2d", "", [])),
        ("claim", {"steps": steps, "leas": 5}, 422, "did you mean 'lease'"),
        *(
            (route, {"token": bad}, 404, "token: no claim has given it out")
            for route in ("heartbeat", "complete", "fail")
            for bad in ("", token[:-1], token.upper(), "\0")
        ),
        ("complete", {"result": 1}, 422, "body.token: this is required"),
        ("complete", {"token": [token]}, 422, "body.token"),
        ("complete", {"token": token, "result": huge}, 413, "result"),
        ("complete", {"token": token, "result": nested(101)}, 422, "result"),
        ("heartbeat", {"token": token, "progress": huge}, 413, "progress"),
        ("fail", {"token": token, "permanent": True, "retry_after": 0}, 422, "not both"),
        ("fail", {"token": token, "permanent": "false"}, 422, "body.permanent"),
        *(("fail", {"token": token, "retry_after": bad}, 422, "retry_after") for bad in (-1, "soon", 1e300)),
        ("fail", {"token": token, "type": f"two\nlines {token}"}, 422, "type must be"),
    ]:
        response = remote.post(route, **body)
        assert (response.status_code, cause in response.text) == (status, True), (body.keys(), response.text)
        assert token[:20] not in response.text
    assert everything_in(engine) == before
    assert remote.post("complete", token=token).status_code == 200
    assert where(engine) == "completed done"


def test_a_failure_is_stored_whatever_its_message_holds(engine, remote):
    launch_charge(engine, retry={"attempts": 1})
    # Half of an emoji is what JavaScript's `slice` can leave.
    body = f'{{"token": "{remote.take().token}", "message": "password=hunter2 \\u0000{"x" * 9000}\\ud83d"}}'
    response = remote.client.post("/api/v1/work/fail", content=body, headers={"content-type": "application/json"})
    assert response.status_code == 200, response.text
    message = engine.get("i").error.message
    assert (message.startswith("password=***"), len(message) < 4100) == (True, True)


def test_a_token_reaches_no_log_table_or_page(engine, remote, clock, caplog):
    caplog.set_level(logging.DEBUG, "fsm_engine")
    launch_charge(engine, undo="refund", timeout="20s", retry={"attempts": 2})
    slow = remote.take()
    clock.advance(20)
    remote.is_cancelled(slow)
    clock.advance(10)
    failing = remote.take()
    stored = everything_in(engine)
    remote.fail(failing, f"E{failing.token}", message=f"could not finish {failing.token}")
    pages = [remote.client.get(f"{root}/instances/i").text for root in ("", "/api/v1")]
    assert all("could not finish ***" in each for each in (caplog.text, everything_in(engine), *pages))
    seen = "".join([stored, everything_in(engine), caplog.text, *pages])
    assert [item for item in (slow, failing) if item.token in seen or len(item.token) < 32] == []


def test_only_a_caller_who_may_write_may_work(engine, monkeypatch):
    monkeypatch.setenv("FSM_TOKENS", "node:s3cret,viewer:l00king:read")
    launch_charge(engine)
    engine.start("p")
    with client_of(create_app(engine)) as client:
        remote = Remote(client)
        client.headers["Authorization"] = "Bearer s3cret"
        token, before = remote.take(limit=1).token, everything_in(engine)
        for header, status in ("Bearer l00king", 403), ("None", 401):
            client.headers["Authorization"] = header
            answers = [remote.post(route, token=token) for route in ("heartbeat", "complete", "fail")]
            assert [each.status_code for each in (*answers, remote.post("claim", steps=["charge"]))] == [
                status
            ] * 4
    assert (everything_in(engine), engine.history("i")[-1].actor) == (before, "node")


def test_an_instance_whose_claim_cannot_be_written_holds_up_no_other(engine, remote):
    launch_charge(engine)
    engine.start("p", id="behind")
    with version_taken(engine, "i", 2):
        remote.take()
    assert [engine.get(id).reason for id in ("i", "behind")] == [None, "executing"]

"""Tasks and identifiers over HTTP, and how little a role alone is told."""

import pytest

from fsm_engine.web import create_app
from tests.support.processes import where
from tests.web.claims import SECRET, by, claim, define, start, who

API = "/api/v1"


@pytest.fixture
def client(serve, engine):
    define(engine)
    return serve(create_app(engine, authenticate=who))


def fire(client, user, event, id="c", **body):
    return client.post(f"{API}/instances/{id}/fire", json={"event": event, **body}, headers=by(user))


def told(response):
    return response.status_code, response.json().get("code"), response.json().get("detail")


def test_a_role_pages_through_its_tasks_and_decides_them(engine, client):
    def inbox(user, **query):
        page = client.get(f"{API}/tasks", params=query, headers=by(user)).json()
        return [each["instance_id"] for each in page["items"]], page["next_cursor"]

    start(engine, "c")
    start(engine, "urgent", due="1h")
    first, cursor = inbox("ann", size=1)
    assert (first, inbox("ann", cursor=cursor)) == (["urgent"], (["c"], None))
    for user in "lawyer", "requester", "elsewhere", "operator":
        assert inbox(user) == ([], None)
        assert client.get(f"{API}/tasks/c", headers=by(user)).status_code == 404
    task = client.get(f"{API}/tasks/c", headers=by("ann")).json()
    assert (task["task"]["needed"]["approved"], task["data"]) == (2, {"input": claim("c")})
    assert task["fields"]["rejected"]["reason"]["description"] == "The claimant is told this."

    answer = fire(client, "ann", "approved", key="1", expected_version=task["version"], wait="60s")
    assert (answer.status_code, answer.json()["input"], answer.json()["identifiers"]) == (200, {}, {})
    assert fire(client, "ann", "approved", key="1").json() == answer.json()
    assert inbox("ann") == (["urgent"], None)
    # Another person's key is no duplicate.
    assert [fire(client, "bo", "approved", key="1").status_code for _ in range(2)] == [200, 200]
    assert where(engine, "c") == "paused/waiting approved"


def test_only_the_token_says_which_roles_a_caller_has(engine, client):
    start(engine)
    status, code, detail = told(fire(client, "operator", "approved"))
    assert (status, code, "needs the role finance" in detail) == (403, "NotAllowed", True)
    assert fire(client, "operator", "approved", roles=["finance"]).status_code == 422
    for query in {"role": "finance"}, {"actor": "ann"}:
        assert client.get(f"{API}/tasks", params=query, headers=by("lawyer")).status_code == 422
    assert told(fire(client, "auditor", "withdrawn"))[:2] == (403, "NotAllowed")
    assert [fire(client, each, "approved").status_code for each in ("auditor", "chief")] == [200, 200]
    [refusal] = client.get(f"{API}/instances/c/refusals", headers=by("operator")).json()["items"]
    assert (refusal["actor"], refusal["event"]) == ("operator", "approved")


def test_where_nobody_signs_in_a_request_gives_its_roles(embedded, serve_engine):
    define(embedded)
    start(embedded)
    client, body = serve_engine(embedded), {"event": "approved", "actor": "ann"}
    assert len(client.get(f"{API}/tasks?actor=ann&role=legal&role=finance").json()["items"]) == 1
    assert client.post(f"{API}/instances/c/fire", json=body).status_code == 403
    assert client.post(f"{API}/instances/c/fire", json=body | {"roles": ["finance"]}).status_code == 200
    assert client.get(f"{API}/tasks/c?actor=ann&role=finance").status_code == 404


def test_a_role_alone_is_told_the_same_of_all_that_is_not_its_task(engine, client):
    for id in "c", "held", "ended", "decided":
        start(engine, id)
    engine.pause("held")
    engine.fire("ended", "withdrawn", key="used")
    for actor in "x", "y":
        engine.fire("decided", "approved", actor=actor, roles=["finance"], key=actor)
    records = engine.audit().count()
    tries = [
        *(("ann", id, "approved") for id in ("held", "ended", "decided")),
        *(("ann", "c", event) for event in ("withdrawn", "paid", "nonsense")),
        *(("ann", "decided", "paid"), ("ann", "ended", "withdrawn")),
        *(("lawyer", "c", "approved"), ("elsewhere", "c", "approved")),
    ]
    for user, id, event in tries:
        for body in {}, {"key": "used"}, {"key": "x"}, {"expected_version": 99}, {"data": 7}:
            real, unreal = (fire(client, user, event, each, **body) for each in (id, "nobody"))
            assert (real.status_code, real.text) == (403, unreal.text.replace("'nobody'", repr(id)))
    assert (engine.audit().count(), engine.refusals("c")) == (records, [])


def test_a_role_alone_is_told_why_its_own_task_refuses_and_no_more(engine, client):
    start(engine)
    fire(client, "ann", "approved")
    for user, event, body, status, words in (
        ("requester", "approved", {}, 403, "the task excludes this person"),
        ("ann", "approved", {}, 403, "has given it already"),
        ("bo", "rejected", {}, 409, "Say why."),
        ("bo", "rejected", {"data": {"reason": 1}}, 422, "data.reason: should be a valid string"),
        ("bo", "waived", {}, 409, "the task does not take 'waived'"),
        ("bo", "priced", {"data": {"sku": "a"}}, 422, "does not fit its row"),
        ("bo", "approved", {"expected_version": 1}, 409, "has changed since you saw it"),
    ):
        response = fire(client, user, event, **body)
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
        assert SECRET not in response.text and "withdrawn" not in response.text


def test_a_value_finds_its_holder_and_an_event_waits_for_one(engine, client):
    def send_to(user, receipt, **body):
        body = {"identifier": {"receipt": receipt}, "event": "paid", "key": "k", **body}
        return client.post(f"{API}/processes/claim/send-to", json=body, headers=by(user))

    def get(path):
        return client.get(f"{API}/{path}", headers=by("operator"))

    assert send_to("hook", 7).json() == {"outcome": "kept", "instance": None}
    assert send_to("hook", "7").json()["outcome"] == "duplicate"
    assert [each["value"] for each in get("early-events?lapsed=false").json()["items"]] == ["7"]
    assert get("early-events?lapsed=true").json()["items"] == []
    assert told(send_to("hook", 8, or_start=claim(8)))[::2] == (
        403,
        "`or_start` needs `start`, and 'hook' has signal+process=claim",
    )
    started = send_to("shop", 8, or_start=claim(8)).json()["instance"]
    assert (started["input"], get("processes/claim/find?receipt=8").json()["id"]) == ({}, started["id"])
    statuses = [get(f"processes/claim/find?{each}").status_code for each in ("receipt=9", "", "a=1&b=2", "ref=8")]
    assert statuses == [404, 422, 422, 422]
    clash = client.post(f"{API}/processes/claim/instances", json={"input": claim(8)}, headers=by("shop"))
    assert (clash.status_code, clash.json()["instance_id"]) == (409, started["id"])

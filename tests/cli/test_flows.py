"""From start to end, on both databases."""

import shutil

import pytest
import sqlalchemy as sa

from fsm_engine import AuditRecord, Engine, Instance

pytestmark = pytest.mark.usefixtures("project", "database")


def test_start_work_approve_and_inspect(fsm, project):
    started = fsm("start", "order", "--id", "A1", "--label", "shop=a=b", "--actor", "web", "--json").json
    assert (started["status"], started["labels"]) == ("started", {"shop": "a=b"})
    fsm("worker", "--until-idle", "--concurrency", "2", "--lease", "5s", "--poll", "0.1")
    shutil.rmtree(project)

    assert """fsm fire A1 approved --data '{"by": <str>}'""" in fsm("show", "A1").out
    assert "allowed here: approved, rejected" in fsm("fire", "A1", "aproved", code=1).err
    assert "data.by" in fsm("fire", "A1", "approved", code=1).err
    approve = "fire", "A1", "approved", "--data", '{"by": "finance"}', "--note", "fine", "--json"
    assert fsm(*approve, "--expected-version", "1", code=1).out == ""
    done = fsm(*approve, "--expected-version", "3").json
    assert done["output"] == {"receipt": {"charged": "19.90"}}

    assert fsm("list", "--json").json == [done]
    audit = fsm("audit", "A1", "--json").json
    assert [record["trigger"] for record in audit] == ["start", "begin", "next", "event"]
    assert (audit[0]["actor"], audit[-1]["note"]) == ("web", "fine")
    shown = fsm("show", "A1", "--json").json
    assert shown.pop("history") == audit
    assert [each["step"] for each in shown.pop("checkpoints")] == ["charge"]
    assert shown.pop("alerts") == []
    assert (shown.pop("refusals"), shown.pop("task")) == ([], None)
    assert shown.pop("next_actions") == {
        "instance_id": "A1",
        "version": 4,
        "waits_for": [],
        "actions": [],
        "progress": None,
    }
    assert shown == done
    assert (list(done), list(audit[0])) == (list(Instance.model_fields), list(AuditRecord.model_fields))
    assert fsm("verify", "--json").json == []


def test_run_works_through_short_retries(fsm):
    printed = fsm("run", "order", "--input", '{"trouble": "flaky"}').out
    for expected in (
        "paused (waiting) in review",
        "charge failed on attempt 2 after ",
        "ConnectionError: the gateway is down",
        "retry in ",
        "charge began, attempt 3",
        "charge done in ",
    ):
        assert expected in printed


def test_an_error_is_shown_and_resumed(fsm, tmp_path):
    printed = fsm("run", "order", "--id", "A1", "--input", '{"trouble": "declined"}', code=1).out
    assert "Traceback (most recent call last)" in printed and "raise Declined(" in printed
    assert "fsm resume A1" in printed
    (tmp_path / "fixed").touch()
    assert fsm("resume", "A1", "--json").json["status"] == "running"
    fsm("worker", "--until-idle")
    assert fsm("show", "A1", "--json").json["state"] == "review"


def test_pause_send_and_resume(fsm):
    fsm("start", "ticket", "--id", "T")
    assert fsm("pause", "T", "--json").json["reason"] == "operator"
    assert fsm("send", "T", "solved", "--key", "k", "--ttl", "1h", "--json").json["outcome"] == "kept"
    assert "duplicate" in fsm("send", "T", "solved", "--key", "k").out
    fsm("resume", "T")
    sent = fsm("send", "T", "taken", "--json").json
    assert (sent["outcome"], sent["instance"]["status"]) == ("applied", "completed")
    assert "event solved kept until" in fsm("show", "T").out


def test_each_starts_all_or_none(fsm, tmp_path):
    file = tmp_path / "orders.jsonl"
    file.write_text('{"amount": 1}\n\n{"amount": "much"}\n')
    assert "orders.jsonl, line 3: input.amount" in fsm("start", "order", "--each", file, code=1).err
    assert fsm("list", "--json").json == []
    file.write_text('{"amount": 1}\n\n{"amount": 2}')
    started = fsm("start", "order", "--each", file, "--json")
    assert [each["input"]["amount"] for each in started.json] == ["1", "2"]
    assert "2/2" in started.err


def test_only_upgrade_creates_the_schema(fsm):
    fsm("verify", code=1)
    fsm("upgrade")
    assert "sound" in fsm("verify").out


def test_verify_fails_on_a_damaged_log(fsm, database):
    fsm("run", "order", "--id", "A1")
    connection = sa.create_engine(
        database.replace("postgresql://", "postgresql+psycopg://"), poolclass=sa.NullPool
    )
    with connection.begin() as transaction:
        transaction.execute(sa.text("UPDATE fsm_instances SET state = 'charge'"))
    with Engine(database) as engine:
        assert fsm("verify", "--json", code=1).json == engine.verify() != []
    assert "A1" in fsm("verify", code=1).out

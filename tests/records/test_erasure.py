import random
import sqlite3
import subprocess
from contextlib import closing
from functools import partial

import pytest

from fsm_engine import (
    AlreadyExists,
    DefinitionError,
    InvalidInput,
    InvalidTransition,
    NotFound,
    StorageError,
    VersionConflict,
)
from fsm_engine.narration.story import happenings
from fsm_engine.store.db.sqlite import backend
from fsm_engine.store.tables import ARGUMENTS, AUDIT, CHECKPOINTS, PROGRESS, REFUSALS
from tests.records import markers
from tests.support.keys import OLD
from tests.support.processes import DONE, Declined, Gate, Script, in_flight, launch, register, run
from tests.support.sql import execute

WAIT = {"wait": {"on": {"go": "done"}}}
INPUT = {"email": "ann@example.com", "amount": 5}
only_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def finished(engine, id="i", **options):
    engine.start("p", INPUT, id=id, labels={"email": "ann@example.com", "shop": "north"})
    return engine.fire(id, "go", **options)


def raw(url):
    file = url.removeprefix("sqlite:///")
    return subprocess.check_output(["cat", file, f"{file}-wal"])


def test_who_did_what_and_when_stays(engine, clock):
    markers.live(engine)
    ids = [each.id for each in engine.instances(branches=True)]
    before = {id: (engine.history(id), engine.checkpoints(id)) for id in ids}
    clock.advance("1h")
    erased = engine.erase("i", actor="privacy", note="request 7")

    assert (erased, erased.erased_at, len(ids)) == (engine.get("i"), clock.now(), 3)
    for id, (history, checkpoints) in before.items():
        *records, last = engine.history(id)
        facts = {"exclude": {"note", "detail"}}
        assert [each.model_dump(**facts) for each in records] == [each.model_dump(**facts) for each in history]
        for record, was in zip(records, history, strict=True):
            for key, part in ("event", "name"), ("error", "type"), ("began", "step"), ("approval", "actors"):
                assert record.detail.get(key, {}).get(part) == was.detail.get(key, {}).get(part)
            assert record.detail.get("step") == was.detail.get("step")
            assert ("erased" in record.detail) == (record != was)
            assert all(line.text for line in happenings(record))
        assert (last.trigger, last.actor, last.note, last.at) == ("erase", "privacy", "request 7", clock.now())
        facts = {"exclude": {"args", "result", "idempotency_key"}}
        left = engine.checkpoints(id)
        assert [each.model_dump(**facts) for each in left] == [each.model_dump(**facts) for each in checkpoints]
        assert [each.idempotency_key for each in left] == [
            "(erased)" if markers.MARK in each.idempotency_key else each.idempotency_key for each in checkpoints
        ]
        instance = engine.get(id)
        assert instance.erased_at == clock.now()
        assert not any(getattr(instance, name) for name in ("input", "vars", "steps", "output", "item", "tenant"))
    assert engine.context_at("i", 5) == {"input": {}, "vars": {}, "steps": {}}
    assert engine.audit(event="approve", actor="ann").count() == 1


@pytest.mark.parametrize("keys", [[], [OLD]])
def test_the_id_and_the_event_keys_stay_used(make_engine, keys):
    engine = make_engine(keys=keys)
    register(engine, WAIT)
    finished(engine, key="webhook-1")
    for keep in ["amount"], []:
        version = engine.erase("i", keep=keep).version
        assert engine.send("i", "go", key="webhook-1").outcome == "duplicate"
        assert engine.fire("i", "go", key="webhook-1").version == version
    with pytest.raises(InvalidTransition, match="completed"):
        engine.fire("i", "go", key="webhook-2")
    for input in INPUT, {}:
        with pytest.raises(AlreadyExists, match="erased"):
            engine.start("p", input, id="i")
    assert engine.prune("0s") == 1
    with pytest.raises(AlreadyExists):
        engine.start("p", INPUT, id="i")


def test_what_cannot_be_erased_is_refused_with_the_reason(engine):
    states = {"fan": {"parallel": {"a": {"run": "act", "delivery": "at_most_once"}}, "next": "done"}}
    run(engine, states, {"act": Script(OSError("lost"))}, INPUT)
    [branch] = engine.instances(parent="i")
    with pytest.raises(InvalidTransition, match="has not finished, and its status is error"):
        engine.erase("i")
    engine.cancel("i")
    engine.run_until_idle()
    with pytest.raises(InvalidTransition, match="belongs to 'i'"):
        engine.erase(branch.id)
    # The watchdog has not even opened it yet.
    with pytest.raises(InvalidTransition, match=r"alert \d+ \(unknown_outcome\) is open"):
        engine.erase("i")
    [alert] = engine.run_watchdog()
    engine.acknowledge(alert.id)
    with pytest.raises(VersionConflict):
        engine.erase("i", expected_version=1)
    with pytest.raises(NotFound):
        engine.erase("nobody")
    with pytest.raises(InvalidInput, match="keep must be a list"):
        engine.erase("i", keep="amount")
    assert engine.get("i").input == INPUT
    assert engine.erase("i").input == {}


def test_a_selection_is_erased_after_a_dry_run(engine):
    register(engine, WAIT)
    for id in "a", "b":
        finished(engine, id)
    engine.erase("b", keep=["email"])
    engine.start("p", INPUT, id="open", labels={"email": "ann@example.com"})
    anns = engine.instances(labels={"email": "ann@example.com"})

    trial = anns.erase(dry_run=True)
    assert (trial.matched, trial.changed, engine.get("a").input) == (3, 2, INPUT)
    assert "has not finished" in trial.skipped["open"]
    assert anns.erase() == trial
    assert [each.id for each in anns] == ["open"]
    assert engine.instances(finished=True).erase().skipped == dict.fromkeys("ab", "it is already erased")
    assert engine.erase("a").version == 3
    assert (
        engine.audit(to_status="completed").count(),
        engine.audit(to_state="done", trigger="erase").count(),
    ) == (2, 3)


@pytest.mark.parametrize("job", ["prune", "run_watchdog"])
def test_a_definition_erases_by_itself_and_keeps_what_it_lists(engine, clock, job):
    engine.register({"name": "child", "initial": "done", "states": {"done": DONE}})
    states = {"call": {"call": "child", "input": {"amount": "=input.email"}, "next": "wait"}, **WAIT}
    register(engine, states, erase={"after": "30d", "keep": ["amount", "shop"]})
    engine.start("p", INPUT, id="open")
    finished(engine)
    clock.advance("29d")
    getattr(engine, job)()
    assert engine.get("i").erased_at is None
    clock.advance("1d")
    getattr(engine, job)()

    erased, [child] = engine.get("i"), engine.instances(parent="i")
    assert (erased.input, erased.labels) == ({"amount": 5}, {"shop": "north"})
    assert (child.input, child.labels) == ({}, {"shop": "north"})
    assert (engine.history("i")[-1].actor, engine.history("i")[-1].detail) == (
        "engine",
        {"kept": ["amount", "shop"]},
    )
    assert [each.id for each in engine.instances(labels={"shop": "north"}, where="input.amount == 5")] == ["i"]
    assert engine.get("open").input == INPUT
    getattr(engine, job)()
    assert engine.get("i").version == erased.version


def test_a_worker_erases_what_is_due_and_a_request_keeps_what_the_definition_does(engine, clock):
    register(engine, WAIT, erase={"after": "1d", "keep": "amount"})
    for id in "due", "asked":
        finished(engine, id)
    assert engine.erase("asked").input == {"amount": 5}
    assert engine.erase("asked", keep=[]).input == {}
    clock.advance("1d")
    with engine.worker():
        assert next(engine.audit(instance="due", trigger="erase").follow()).actor == "engine"
    assert engine.get("asked").version == 4


def test_an_alert_puts_an_erasure_off_until_it_is_closed(engine, clock):
    states = {"pay": {"run": "pay", "delivery": "at_most_once", "next": "done"}}
    run(engine, states, {"pay": Script(OSError("lost"))}, INPUT, erase="1d")
    engine.cancel("i")
    clock.advance("2d")
    [alert] = engine.run_watchdog()
    assert engine.get("i").erased_at is None
    engine.acknowledge(alert.id)
    engine.run_watchdog()
    assert engine.get("i").erased_at == clock.now()


def test_a_success_that_comes_after_the_erasure_is_alerted_without_its_result(engine, clock):
    gate = Gate("card 4242")
    states = {
        "pay": {"run": "pay", "timeout": "5s", "retry": {"attempts": 1}, "catch": {"any": "done"}, "next": "done"}
    }
    launch(engine, states, {"pay": Script(gate)})
    with in_flight(engine, gate):
        clock.advance("6s")
        engine.wait("i", 60)
        with pytest.raises(InvalidTransition, match="still running"):
            engine.erase("i")
        clock.advance("30d")
        engine.erase("i")
    markers.wait_until(lambda: engine.run_watchdog() or engine.alerts())
    [alert] = engine.alerts()
    assert (alert.kind, "4242" in alert.message, "erased" in alert.message) == ("late_success", False, True)


def test_a_damaged_instance_can_be_erased(engine):
    run(engine, {"act": {"run": "act", "next": "done"}}, {"act": Script(Declined("ann"))}, INPUT)
    with engine._database.write() as transaction:
        transaction.connection.exec_driver_sql("UPDATE fsm_instances SET progress = 'ann'")
        transaction.connection.exec_driver_sql("UPDATE fsm_audit SET detail = 'ann' WHERE version = 1")
    engine.cancel("i", undo=False)
    engine.run_watchdog()
    engine.erase("i")
    assert "ann" not in str(engine.history("i")) + str(engine.get("i"))


@only_sqlite
def test_no_copy_stays_in_a_page_that_was_split(engine, url):
    """SQLite's `secure_delete` leaves some of these."""
    register(engine, WAIT)
    rolls = random.Random(1)
    labels = [{"who": f"{rolls.random()}gone" if number % 3 else "stays", "all": "x"} for number in range(1500)]
    inputs = [{"text": each["who"] + "x" * rolls.randrange(400)} for each in labels]
    engine.start_many("p", inputs, labels=labels)
    engine.instances(where="'gone' in input.text").cancel()
    assert b"gone" in raw(url)
    assert engine.instances(finished=True).erase().changed == 1000
    assert b"gone" not in raw(url)


@only_sqlite
def test_bytes_that_a_reader_holds_are_reported_and_leave_later(engine, url, monkeypatch):
    monkeypatch.setattr(backend, "_LONGEST_WAIT_FOR_READERS", 0)
    register(engine, WAIT)
    finished(engine)
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM fsm_audit_log").fetchall()
        with pytest.raises(StorageError, match="values are erased, but their bytes stay"):
            engine.erase("i")
    assert (engine.get("i").input, b"ann@" in raw(url)) == ({}, True)
    engine.prune()
    assert b"ann@" not in raw(url)


def test_a_definition_is_warned_of_an_erase_that_does_not_do_what_it_says(engine, caplog):
    engine.register({"name": "child", "erase": "1d", "initial": "done", "states": {"done": DONE}})
    top = {"input": {"amount": "int"}, "keep_for": "2d", "erase": {"after": "2d", "keep": ["shop"]}}
    register(engine, {"call": {"call": "child", "next": "done"}}, **top)
    for words in "it keeps nothing", "`keep_for` deletes", "a child is erased with its caller":
        assert words in caplog.text


def test_a_second_erasure_reaches_what_only_a_child_has_kept_and_leaves_the_first_ones_note(engine):
    engine.register({"name": "c", "labels": {"who": "=input.email"}, "initial": "d", "states": {"d": DONE}})
    register(engine, {"ask": {"call": "c", "input": {"email": "=input.email"}, "next": "done"}})
    engine.start("p", INPUT, id="i")
    engine.run_until_idle()
    anns = engine.instances(labels={"who": INPUT["email"]}, branches=True)
    engine.erase("i", keep=["who"], note="request 17")
    assert anns.count() == 1
    engine.erase("i", keep=[])
    assert anns.count() == 0
    assert [record.note for record in engine.audit(instance="i", trigger="erase")] == ["request 17", None]


@only_sqlite
def test_the_rows_of_an_applications_table_keep_their_rowids(engine):
    run(engine, {"done": DONE})
    execute(engine, 'CREATE TABLE "my ""docs""" AS SELECT 1 AS n UNION SELECT 2 UNION SELECT 3')
    execute(engine, 'DELETE FROM "my ""docs""" WHERE n = 1')
    schema = sorted(execute(engine, "SELECT name FROM sqlite_master"))
    engine.erase("i")
    assert execute(engine, 'SELECT rowid, n FROM "my ""docs"""') == [(2, 2), (3, 3)]
    assert sorted(execute(engine, "SELECT name FROM sqlite_master")) == schema


@pytest.mark.parametrize(
    ("erase", "why"),
    [
        ({"keep": ["amuont"]}, "did you mean 'amount'"),
        ({"keep": ["input.amount"]}, "did you mean 'amount'"),
        ({"after": 30}, "needs a unit"),
        ("30", "needs a unit"),
    ],
)
def test_a_definition_that_would_erase_by_a_slip_is_refused(engine, erase, why):
    with pytest.raises(DefinitionError, match=why):
        register(engine, WAIT, input={"amount": "int"}, erase=erase)


def test_a_misspelt_name_to_keep_erases_nothing(engine):
    register(engine, WAIT)
    engine.fire(engine.start("p", INPUT, id="i", labels={"shop": "north"}).id, "go")
    for erase in partial(engine.erase, "i"), engine.instances().erase:
        for slip, meant in ("amuont", "amount"), ("shpo", "shop"):
            with pytest.raises(InvalidInput, match=f"did you mean '{meant}'"):
                erase(keep=[slip])
    assert engine.erase("i", keep=["amount", "region"]).input == {"amount": 5}


def test_verify_finds_values_that_have_come_back(make_engine):
    engine = make_engine()
    register(engine, WAIT)
    finished(engine)
    tables = "fsm_labels", "fsm_values"
    for table in tables:
        execute(engine, f"CREATE TABLE old_{table} AS SELECT * FROM {table}")
    engine.erase("i", keep=["shop"])
    assert engine.verify() == []

    for table in tables:
        execute(engine, f"DELETE FROM {table}")
        execute(engine, f"INSERT INTO {table} SELECT * FROM old_{table}")
        execute(engine, f"DROP TABLE old_{table}")
    assert engine.verify() == ["i: it is erased, but still has: amount, email"]


@pytest.mark.parametrize("keys", [None, [OLD]], ids=["plain", "encrypted"])
def test_verify_names_each_table_that_is_restored_with_its_values(make_engine, keys):
    engine, fullest = make_engine(keys=keys), {}
    tables = ARGUMENTS, AUDIT, CHECKPOINTS, PROGRESS, REFUSALS

    def back_up():
        with engine._database.read() as transaction:
            for table in tables:
                fullest[table] = transaction.run(table.select()).mappings().all() or fullest.get(table)

    markers.live(engine, back_up)
    engine.erase("i")
    assert engine.verify() == []
    with engine._database.engine.begin() as connection:
        for table in tables:
            older = [table.c.trigger != "erase"] if table is AUDIT else []
            connection.execute(table.delete().where(*older))
            connection.execute(table.insert(), fullest[table])
    assert f"i: it is erased, but has values in: {', '.join(each.name for each in tables)}" in engine.verify()

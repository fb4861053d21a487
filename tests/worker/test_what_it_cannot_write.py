"""A decision whose write always fails holds up no other instance."""

import pytest

from fsm_engine.store.db.database import Collision
from fsm_engine.store.writes import instance_rows
from tests.support.processes import DONE, Script, launch, register, triggers, where
from tests.support.sql import execute, version_taken

STATES = {"a": {"run": "work", "next": "b"}, "b": {"run": "work", "next": "done"}}


@pytest.fixture
def work(engine):
    launch(engine, STATES, {"work": (work := Script("a result"))})
    engine.start_many("p", [{}, {}], ids=["j", "k"])
    return work


def calls_for_i(engine, work):
    engine.run_until_idle()
    assert (where(engine, "j"), where(engine, "k")) == ("completed done", "completed done")
    return sum(ctx.instance_id == "i" for ctx in work.calls)


@pytest.mark.parametrize(
    ("version", "calls", "left_as"),
    [pytest.param(2, 0, "started a", id="a claim"), pytest.param(3, 1, "running/executing a", id="an outcome")],
)
def test_a_record_that_the_database_rejects(engine, work, clock, caplog, version, calls, left_as):
    with version_taken(engine, "i", version):
        assert (calls_for_i(engine, work), where(engine)) == (calls, left_as)
    assert "'i' is set aside" in caplog.text
    assert ("the outcome of work of 'i' is lost" in caplog.text) == bool(calls)
    clock.advance("1m")
    engine.run_until_idle()
    clock.advance("1m")
    assert (calls_for_i(engine, work), where(engine)) == (calls + 2, "completed done")


def test_a_checkpoint_that_the_database_rejects_is_an_error_that_keeps_the_result(engine, work):
    execute(
        engine,
        "INSERT INTO fsm_checkpoints (instance_uid, visit, kind, version, state, step, attempt, idempotency_key,"
        " started_at, finished_at, result) SELECT uid, 1, 'run', 1, 'a', 'work', 1, 'k', 0, 0, 'null'"
        " FROM fsm_instances WHERE id = 'i'",
    )
    assert (calls_for_i(engine, work), engine.get("i").error.type) == (1, "DamagedInstance")
    assert engine.history("i")[-1].detail["result"] == "a result"
    execute(engine, "DELETE FROM fsm_checkpoints WHERE idempotency_key = 'k'")


@pytest.mark.parametrize("error", [KeyError("a bug"), Collision("a row changed after it was read")], ids=repr)
def test_a_write_that_always_raises_waits_for_a_worker_that_can_make_it(engine, work, monkeypatch, error):
    write = instance_rows.write_if_unchanged

    def failing(transaction, decisions, writes):
        if any((each.after.id, each.after.state) == ("i", "b") for each in decisions):
            raise error
        return write(transaction, decisions, writes)

    with monkeypatch.context() as broken:
        broken.setattr(instance_rows, "write_if_unchanged", failing)
        assert (calls_for_i(engine, work), triggers(engine)) == (1, "start begin checkpoint")
    assert (calls_for_i(engine, work), where(engine)) == (2, "completed done")


def test_a_tick_that_cannot_be_written_holds_up_no_instance_and_no_other_schedule(engine, clock, monkeypatch):
    register(engine, STATES, {"work": Script()}, schedule=[{"cron": "10 * * * *"}, {"cron": "20 * * * *"}])
    insert = instance_rows.insert_one

    def failing(transaction, new, *rest):
        if new.labels["schedule"].startswith("10"):
            raise KeyError("a bug")
        insert(transaction, new, *rest)

    def finished():
        engine.run_until_idle()
        return [each.labels["schedule"][:2] for each in engine.instances(status="completed")]

    clock.advance("30m")
    with monkeypatch.context() as broken:
        broken.setattr(instance_rows, "insert_one", failing)
        assert finished() == ["20"]
    assert finished() == ["20", "10"]


def test_a_parent_that_cannot_be_written_stops_no_pass_of_the_watchdog(engine, clock):
    branch = {"initial": "work", "states": {"work": {"run": "work", "next": "done"}, "done": DONE}}
    launch(engine, {"a": {"parallel": {"only": branch}, "next": "done"}}, {"work": Script()})
    with version_taken(engine, "i", engine.get("i").version + 1):
        engine.run_until_idle()
        engine.start("p", id="j")
        clock.advance("1h")
        assert [alert.kind for alert in engine.run_watchdog()] == ["unclaimed"]
    engine.run_until_idle()
    assert where(engine) == "completed done"

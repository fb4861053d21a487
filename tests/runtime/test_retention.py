import logging
import threading

import sqlalchemy as sa

from fsm_engine.store import tables
from tests.support.processes import PATIENCE, Declined, Script, register

STATES = {"work": {"run": "work", "undo": "work", "on": {"go": "done"}}}


def finish(engine, id):
    engine.start("p", {"n": 1}, id=id, labels={"shop": "north"})
    engine.send(id, "go", key="k")
    engine.run_until_idle()


def test_prune_deletes_whole_finished_instances_and_nothing_else(engine, clock):
    work = Script(Declined(), None)
    register(engine, STATES, {"work": work}, vars={"n": 1})
    finish(engine, "failed")
    engine.start("p", id="waiting")
    finish(engine, "old")
    engine.start_many("p", [{}] * 450)
    engine.instances(status="started").cancel()
    clock.advance("10d")
    finish(engine, "recent")
    assert (engine.prune(), engine.prune("11d"), engine.prune("10d", process="q")) == (0, 0, 0)
    assert (engine.prune("10d", dry_run=True), engine.instances().count()) == (451, 454)
    assert engine.prune("10d") == 451
    assert [each.id for each in engine.instances()] == ["failed", "waiting", "recent"]


def test_nothing_of_a_pruned_instance_is_left_and_its_id_starts_afresh(engine):
    work = Script()
    register(engine, STATES, {"work": work}, vars={"n": 1})
    finish(engine, "i")
    assert engine.prune(0) == 1
    with engine._database.read() as transaction:
        assert not any(transaction.run(sa.select(table)).first() for table in tables.BELONGING_TO_INSTANCES)
    finish(engine, "i")
    assert (engine.get("i").status, len(set(work.keys))) == ("completed", 2)


def test_an_open_alert_keeps_a_finished_instance(engine, clock):
    register(engine, {"wait": {"on": {"go": "done"}}})
    engine.start("p", id="i")
    clock.advance("1d")
    engine.run_watchdog()
    engine.fire("i", "go")
    assert engine.prune(0) == 0
    engine.run_watchdog()
    assert engine.prune(0) == 1


def test_keep_for_counts_from_the_end_and_a_worker_applies_it(engine, clock, caplog):
    register(engine, STATES, {"work": Script()}, keep_for="7d")
    engine.start("p", id="slow")
    finish(engine, "quick")
    clock.advance("6d")
    engine.fire("slow", "go")
    assert engine.prune() == 0
    clock.advance("1d")
    cleaned = threading.Event()
    caplog.handler.addFilter(heard := lambda record: "deleted 1 " in record.getMessage() and cleaned.set())
    with caplog.at_level(logging.INFO, "fsm_engine"), engine.worker():
        assert cleaned.wait(PATIENCE)
    caplog.handler.removeFilter(heard)
    assert [each.id for each in engine.instances()] == ["slow"]

import logging
import re
import threading

import pytest
import sqlalchemy as sa

from fsm_engine import AlreadyExists
from fsm_engine.store import tables
from fsm_engine.testing import run_for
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


def test_nothing_of_a_pruned_instance_is_left_and_an_id_that_may_recur_starts_afresh(engine):
    work = Script()
    register(engine, STATES, {"work": work}, vars={"n": 1}, reuse_ids=True)
    finish(engine, "i")
    assert engine.prune(0) == 1
    with engine._database.read() as transaction:
        for table in *tables.BELONGING_TO_INSTANCES, tables.USED_IDS:
            assert transaction.run(sa.select(table)).all() == []
    finish(engine, "i")
    assert (engine.get("i").status, len(set(work.keys))) == ("completed", 2)


def test_an_id_stays_used_after_its_instance_is_deleted(engine, clock):
    work = Script()
    register(engine, STATES, {"work": work}, keep_for="1d")
    engine.register({"name": "q", "initial": "a", "states": {"a": {"end": "completed"}}})
    finish(engine, "payment-1")
    clock.advance("1d")
    assert engine.prune() == 1
    for again in (
        lambda: finish(engine, "payment-1"),
        lambda: engine.start("q", id="payment-1"),
        lambda: engine.start_many("p", [{}, {}], ids=["payment-2", "payment-1"]),
    ):
        with pytest.raises(AlreadyExists, match=r"'payment-1' was used .* `reuse_ids: true`"):
            again()
    assert (work.count, engine.instances().count()) == (1, 0)


def test_only_a_digest_is_kept_and_only_of_an_id_that_a_caller_chose(engine):
    fan = {"a": {"for_each": [1, 2], "do": {"run": "work"}, "next": "done"}}
    register(engine, fan, {"work": Script()}, schedule="@hourly")
    engine.start("p")
    engine.start("p", id="ann@example.com")
    run_for(engine, "1h")
    assert engine.prune(0) == 3
    with engine._database.read() as transaction:
        [kept] = transaction.run(sa.select(tables.USED_IDS))
    assert re.fullmatch("[0-9a-f]{32} p 1 [0-9a-f]{32}", " ".join(map(str, kept)))


def test_reuse_ids_also_frees_those_that_were_used_before_it_was_set(engine):
    register(engine, STATES, {"work": Script()})
    finish(engine, "i")
    engine.prune(0)
    register(engine, STATES, reuse_ids=True)
    finish(engine, "i")
    assert engine.get("i").status == "completed"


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

"""Servers that restart, links that fall silent, poolers, and workers that freeze."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError, step
from fsm_engine.store.db.postgres import silence
from tests.support import postgres
from tests.support.fleet import ORDER, QUICK, STEPS, TREE, Fleet
from tests.support.processes import PATIENCE, Script, launch, run, triggers, where
from tests.support.proxy import PGBOUNCER, Proxy, pgbouncer
from tests.support.sizes import sized


def test_08_a_worker_dies_and_postgres_restarts_during_the_takeover(own_server):
    with postgres.empty_database(own_server.url) as url, Engine(url) as engine, Fleet(url) as fleet:
        engine.register(ORDER, {"act": Script()})
        started = engine.start_many("order", [{}] * sized(20, 500))
        doomed = fleet.spawn(hold_after=0, concurrency=len(started), **QUICK)
        fleet.work_until(lambda: len(fleet.calls) == len(started))
        fleet.kill(doomed.pid)
        fleet.spawn(**QUICK)
        next(engine.audit(trigger="retry").follow())
        own_server.crash()
        own_server.start()
        fleet.work_until(lambda: not engine.instances(finished=False))
        assert {tuple(engine.get(each.id).steps) for each in started} == {STEPS}
        assert (len(fleet.calls), engine.verify()) == (5 * len(started), [])


def test_12_everything_goes_through_pgbouncer(postgres_server):
    if not PGBOUNCER:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    with (
        postgres.empty_database(postgres_server) as direct,
        pgbouncer(direct) as url,
        Engine(url) as engine,
        Fleet(url) as fleet,
    ):
        for definition in ORDER, TREE:
            engine.register(definition, {"act": Script()})
        for _ in range(2):
            fleet.spawn(poll=0.05)
        trees = engine.start_many("tree", [{"is_wanted": n % 2 == 0} for n in range(sized(2, 40))])
        fleet.work_until(lambda: not engine.instances(finished=False))
        assert [engine.get(each.id).status for each in trees] == ["completed", "cancelled"] * (len(trees) // 2)

        states = {"a": {"on": {"go": "b"}}, "b": {"run": "work", "undo": "work", "on": {"end": "done"}}}
        work = step(transactional=True)(lambda ctx: ctx.connection.scalar(sa.text("SELECT 7")))
        launch(engine, states, {"work": work}, watchdog={"paused": "0s"})
        app = sa.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), connect_args={"prepare_threshold": None}
        )
        with engine.worker(poll=0.05):
            engine.pause("i")
            with app.begin() as connection:
                engine.send("i", "go", connection=connection)
            engine.run_watchdog()
            assert [each.kind for each in engine.alerts()] == ["paused"]
            engine.instances(process="p").resume()
            next(each for each in engine.audit(instance="i").follow() if "checkpoint" in each.detail)
            engine.cancel("i")
            assert engine.wait("i", PATIENCE).steps == {"b": 7}
        app.dispose()
        assert (where(engine), engine.prune("0s") > 0, engine.verify()) == ("cancelled b", True, [])


def test_13_a_worker_whose_bytes_are_dropped_says_so_reconnects_and_obeys_sigterm(on_postgres):
    with (
        Engine(on_postgres) as engine,
        Proxy(on_postgres) as proxy,
        Fleet(f"{proxy.url}?connect_timeout=2") as fleet,
    ):
        engine.register(ORDER, {"act": Script()})
        engine.start("order", id="i")
        worker = fleet.spawn(hold_after=0, poll=0.05)
        fleet.next_call()
        proxy.fall_silent(new_ones_too=False)
        fleet.release(worker.pid)
        assert "has not answered" in fleet.await_log(worker.pid, "the database failed")
        assert engine.wait("i", 2 * PATIENCE).status == "completed"
        fleet.listen(0)
        assert tuple(call.state for call in fleet.calls) == STEPS

        proxy.fall_silent(new_ones_too=True)
        with pytest.raises(TimeoutError):
            engine.wait(engine.start("order").id, 0.2)
        worker.terminate()
        assert worker.wait(PATIENCE) in (0, 1)


def test_a_caller_is_told_of_a_silent_link_but_never_of_a_server_that_is_only_busy(on_postgres, monkeypatch):
    monkeypatch.setattr(silence, "_SILENCE_SECONDS", 0.01)
    asked, ask = threading.Semaphore(0), silence.WaryConnection._is_forgotten
    monkeypatch.setattr(silence.WaryConnection, "_is_forgotten", lambda *given: (ask(*given), asked.release())[0])
    with Engine(on_postgres) as direct, Proxy(on_postgres) as proxy, Engine(proxy.url) as engine:
        run(engine, {"a": {"on": {"go": "done"}}})
        with ThreadPoolExecutor(1) as pool:
            with direct._database.write() as transaction:
                transaction.run(sa.text("SELECT FROM fsm_instances FOR UPDATE"))
                pausing = pool.submit(engine.pause, "i")
                assert all(asked.acquire(timeout=PATIENCE) for _ in range(3))
            assert pausing.result(PATIENCE).reason == "operator"
        proxy.fall_silent(new_ones_too=False)
        with pytest.raises(StorageError, match="has not answered"):
            engine.stats()
        assert engine.resume("i").reason == "waiting"


def test_14_a_worker_is_frozen_past_its_lease_and_thawed_while_another_runs_the_step(engine, fleet):
    engine.start("order", id="i")
    frozen = fleet.spawn(hold_key="-1", **QUICK)
    stale = fleet.next_call()
    # Frozen inside a commit, it would hold SQLite's only writer.
    with engine._database.write():
        frozen.send_signal(signal.SIGSTOP)
        fleet.await_frozen(frozen.pid)
    other = fleet.spawn(hold_key="-1", **QUICK)
    fresh = fleet.next_call()
    frozen.send_signal(signal.SIGCONT)
    fleet.release(frozen.pid)
    late = next(engine.audit(trigger="late").follow())
    assert (late.detail["result"], where(engine)) == (stale.receipt, "running/executing charge")

    fleet.release(other.pid)
    assert engine.wait("i", PATIENCE).steps["charge"] == stale.receipt
    assert (stale.key, fresh.pid, triggers(engine).count("late")) == (fresh.key, other.pid, 2)
    other.terminate()
    assert other.wait(PATIENCE) == 0
    assert engine.wait(engine.start("order").id, PATIENCE).status == "completed"

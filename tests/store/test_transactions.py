"""Statements go straight to the driver. A transaction is whole all the same."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError
from fsm_engine.store.db.database import Collision
from fsm_engine.store.tables import FRAMES, STAMPS
from fsm_engine.store.writes import instances
from tests.support.processes import PATIENCE, Gate, launch, register, where
from tests.support.sql import execute

only_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)
only_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
WAIT = {"wait": {"on": {"go": "done"}}}


def stamps(*names):
    return [{"name": name, "at": 1} for name in names]


def stored(engine):
    return sorted(name for (name,) in execute(engine, "SELECT name FROM fsm_stamps"))


@pytest.mark.parametrize("count", [1, 63, 64, 65, 1000])
def test_a_batch_of_any_size_is_written_whole_or_not_at_all(engine, count):
    names = [f"{number:04} \"é'\\" for number in range(count)]
    with pytest.raises(StorageError, match=r"(?i)unique"), engine._database.write() as transaction:
        transaction.insert(STAMPS, stamps(*names))
        transaction.insert(STAMPS, stamps(names[-1]))
        transaction.upsert(STAMPS, stamps("after the error"))
    assert stored(engine) == []
    with engine._database.write() as transaction:
        transaction.insert(STAMPS, stamps(*names))
        transaction.upsert(STAMPS, stamps("zero"))
    assert stored(engine) == [*names, "zero"]


def test_an_update_that_misses_a_row_commits_nothing(engine):
    with pytest.raises(Collision), engine._database.write() as transaction:
        transaction.insert(STAMPS, stamps("here"))
        transaction.update(STAMPS, [{"where_name": name, "at": 2} for name in ("here", "gone")])
    assert stored(engine) == []


def test_an_interrupt_rolls_back(engine):
    with pytest.raises(KeyboardInterrupt), engine._database.write() as transaction:
        transaction.insert(STAMPS, stamps("dropped"))
        raise KeyboardInterrupt
    assert stored(engine) == []


@pytest.mark.parametrize("kind", ["read", "write"])
def test_an_interrupt_inside_a_statement_stays_an_interrupt(engine, kind):
    def interrupt(*_):
        raise KeyboardInterrupt

    # SQLAlchemy closes a connection that is interrupted, so there is nothing left to roll back.
    with pytest.raises(KeyboardInterrupt), getattr(engine._database, kind)() as transaction:
        sa.event.listen(engine._database.engine, "do_execute", interrupt, once=True)
        if kind == "write":
            transaction.insert(STAMPS, stamps("dropped"))
        transaction.run(STAMPS.select())
    assert stored(engine) == []


@only_postgres
@pytest.mark.parametrize("size", [1, 2_000, 40_000, 16_000_000])
def test_a_frozen_writer_loses_its_locks_whatever_it_sent_last(engine, make_engine, size):
    launch(engine, WAIT)
    other = make_engine()
    with pytest.raises(StorageError), engine._database.write(idle_timeout=0.2) as frozen:
        instances.lock_by_id(frozen, "i")
        for digest in "abc" if size < 1e6 else "a":
            frozen.insert(FRAMES, [{"instance_uid": 1, "digest": digest, "value": "x" * size}])
        assert other.fire("i", "go").status == "completed"
    assert execute(engine, "SELECT digest FROM fsm_frames") == []


@only_postgres
def test_a_prepared_statement_that_has_gone_bad_spoils_only_one_call(engine, make_engine):
    launch(engine, WAIT)
    engine.pause("i")
    execute(make_engine(), "ALTER TABLE fsm_instances ALTER status_since TYPE numeric")
    with pytest.raises(StorageError, match="cached plan"):
        engine.resume("i")
    execute(make_engine(), "ALTER TABLE fsm_instances ALTER status_since TYPE bigint")
    assert engine.resume("i").reason == "waiting"


@only_postgres
@pytest.mark.parametrize("kind", [TimeoutError, KeyboardInterrupt])
def test_an_interrupted_call_returns_at_once_and_leaves_no_trace(engine, make_engine, kind):
    def interrupt(*_):
        raise kind

    def once_it_waits():
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        while not execute(onlooker, waiting):
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    launch(engine, WAIT)
    onlooker, before = make_engine(), signal.signal(signal.SIGUSR1, interrupt)
    try:
        with make_engine()._database.write() as blocker, pytest.raises(kind):
            instances.lock_by_id(blocker, "i")
            threading.Thread(target=once_it_waits, daemon=True).start()
            engine.fire("i", "go")
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert engine.fire("i", "go").version == 2


@only_postgres
def test_closing_ends_every_session_even_one_that_is_in_use(url):
    engine = Engine(url)
    with engine._database.write() as in_use:
        with engine._database.read() as second, engine._database.read() as third:
            sessions = [each.connection.connection.dbapi_connection for each in (in_use, second, third)]
        engine.close()
    assert [each.closed for each in sessions] == [True] * 3


@only_postgres
def test_connections_that_died_in_the_pool_are_passed_over(engine, make_engine):
    launch(engine, WAIT)
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert execute(make_engine(), f"SELECT pg_terminate_backend(pid, 60000) {others}")
    assert engine.fire("i", "go").status == "completed"


@only_postgres
def test_the_host_gets_its_connection_back_as_it_was(url):
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_size=1, max_overflow=0)
    with Engine(host) as engine:
        launch(engine, WAIT)
        engine.fire("i", "go")
    with host.connect() as connection:
        assert not connection.connection.driver_connection.autocommit
        assert connection.exec_driver_sql("SHOW enable_seqscan").scalar() == "on"
        assert not connection.exec_driver_sql(
            "SELECT 1 FROM pg_prepared_statements WHERE statement ~ 'fsm_'"
        ).all()
    host.dispose()


@only_postgres
def test_a_thread_that_waits_for_the_server_s_time_holds_up_no_other(make_engine):
    engine, gate = make_engine(clock=None), Gate(result=1)
    register(engine, WAIT)

    def ask_slowly():
        with engine._database.write() as transaction:
            transaction._database_time = lambda: gate(None)
            return transaction.now

    with ThreadPoolExecutor(2) as threads:
        slow = threads.submit(ask_slowly)
        assert gate.reached.wait(PATIENCE)
        assert threads.submit(engine.start, "p").result(PATIENCE / 2).status == "paused"
        gate.opened.set()
        assert slow.result() == 1


@only_sqlite
def test_a_worker_that_gives_way_to_busy_callers_still_gets_its_turn(engine):
    has_run = threading.Event()
    launch(engine, {"work": {"run": "work", **WAIT["wait"]}}, {"work": has_run.set})

    def keep_writing():
        while not has_run.is_set():
            with engine._database.write() as transaction:
                transaction.upsert(STAMPS, stamps("busy"))

    with ThreadPoolExecutor(3) as threads:
        callers = [threads.submit(keep_writing) for _ in range(3)]
        engine.run_until_idle()
    assert [caller.result() for caller in callers] == [None] * 3
    assert where(engine) == "paused/waiting work"

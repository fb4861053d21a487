"""Servers that restart, links that fall silent, poolers, and workers that freeze."""

import asyncio
import itertools
import os
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError, step
from fsm_engine.clock import SECOND
from fsm_engine.queries import following
from fsm_engine.store.db.postgres import silence
from fsm_engine.support.polling import polls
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
        app = sa.create_engine(psycopg_url(url), connect_args={"prepare_threshold": None})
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
        with app.connect() as connection:
            # The pooler hands out its server connections in turn.
            for _ in range(6):
                assert connection.exec_driver_sql("SELECT pg_listening_channels()").all() == []
                connection.rollback()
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


@pytest.fixture
def as_member(on_postgres):
    """The URL of a user who takes another role on connecting."""
    user, admin = f"fsm_test_{uuid.uuid4().hex}", sa.create_engine(psycopg_url(on_postgres), poolclass=sa.NullPool)
    with admin.begin() as connection:
        connection.exec_driver_sql(
            f"CREATE ROLE {user}_owner; GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}_owner;"
            f" GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {user}_owner;"
            f" CREATE USER {user} PASSWORD 'p' IN ROLE {user}_owner; ALTER ROLE {user} SET role = {user}_owner"
        )
    yield sa.make_url(on_postgres).set(username=user, password="p").render_as_string(hide_password=False)
    with admin.begin() as connection:
        connection.exec_driver_sql(f"DROP OWNED BY {user}_owner; DROP ROLE {user}, {user}_owner")


def psycopg_url(url):
    return url.replace("postgresql:", "postgresql+psycopg:")


@pytest.mark.parametrize("user", ["on_postgres", "as_member"])
def test_a_caller_is_told_of_a_silent_link_but_never_of_a_server_that_is_only_busy(request, monkeypatch, user):
    url = request.getfixturevalue(user)
    monkeypatch.setattr(silence, "_SILENCE_SECONDS", 0.01)
    asked, ask = threading.Semaphore(0), silence.WaryConnection._is_forgotten
    monkeypatch.setattr(silence.WaryConnection, "_is_forgotten", lambda *given: (ask(*given), asked.release())[0])
    with Engine(url) as direct, Proxy(url) as proxy, Engine(proxy.url) as engine:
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


WAIT = {"a": {"on": {"poke": {}, "go": "done"}}}


def test_follow_lives_through_a_restart_and_so_does_aio_s(own_server, caplog):
    async def all_of(records):
        return [each async for each in records]

    with postgres.empty_database(own_server.url) as url, Engine(url) as engine, ThreadPoolExecutor(2) as pool:
        launch(engine, WAIT)
        followed = [
            pool.submit(list, engine.audit(limit=3).follow()),
            pool.submit(asyncio.run, all_of(engine.aio.audit(limit=3).follow())),
        ]
        engine.fire("i", "poke")
        own_server.crash()
        try:
            assert any(caplog.text.count("to follow") == 2 for _ in polls(PATIENCE * SECOND))
        finally:
            own_server.start()
            engine.fire("i", "go")
        assert [[each.version for each in records.result(PATIENCE)] for records in followed] == [[1, 2, 3]] * 2
        assert caplog.text.count("to follow") == 2


def test_follow_goes_on_warning_while_the_server_is_away(own_server, caplog, monkeypatch):
    with postgres.empty_database(own_server.url) as url, Engine(url) as engine:
        pages = engine.audit()._followed_pages()
        next(pages)
        monkeypatch.setattr(following, "monotonic", itertools.count(step=20).__next__)
        own_server.crash()
        try:
            assert not any(itertools.islice(pages, 7 * following._PAUSES_TO_RECONNECT))
        finally:
            own_server.start()
        assert caplog.text.count("to follow") == 3


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ("ALTER DATABASE followed RENAME TO gone", 'database "followed" does not exist'),
        ("ALTER ROLE follower PASSWORD 'new'", "password authentication failed"),
    ],
)
def test_follow_raises_when_the_server_answers_and_refuses(own_server, change, refusal):
    rules = own_server.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all follower 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    with psycopg.connect(own_server.url, autocommit=True) as admin:
        admin.execute("SELECT pg_reload_conf()")
        admin.execute("CREATE ROLE follower LOGIN PASSWORD 'old'")
        admin.execute("CREATE DATABASE followed OWNER follower")
        with Engine(f"postgresql://follower:old@127.0.0.1:{own_server.port}/followed") as engine:
            pages = engine.audit()._followed_pages()
            next(pages)
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'follower'")
            admin.execute(change)
            with pytest.raises(StorageError, match=refusal):
                list(itertools.islice(pages, 100))
        for statement in "DROP DATABASE IF EXISTS followed", "DROP DATABASE IF EXISTS gone", "DROP ROLE follower":
            admin.execute(statement)


def test_follow_misses_no_record_whose_transaction_id_was_used_before_a_crash(own_server):
    with postgres.empty_database(own_server.url) as url, Engine(url) as engine:
        launch(engine, WAIT)
        for _ in range(5):
            # It writes nothing, so the server forgets that it gave out the id.
            with psycopg.connect(url) as connection:
                connection.execute("SELECT pg_current_xact_id()")
        following = engine.audit().follow()
        assert next(following).version == 1
        own_server.crash()
        own_server.start()
        for _ in range(9):
            engine.fire("i", "poke")
        assert next(following).version == 2


def test_a_standby_is_read_but_not_followed_and_is_passed_over_among_hosts(own_server):
    with postgres.empty_database(own_server.url) as url, Engine(url) as engine:
        launch(engine, WAIT)
        following = engine.audit().follow()
        next(following)
        with own_server.as_standby():
            assert engine.audit().count() == 1
            with pytest.raises(StorageError, match="standby"):
                next(engine.audit().follow())
            with pytest.raises(StorageError, match="standby"):
                next(following)
            with pytest.raises(StorageError, match="hot standby"):
                Engine(url.replace("@", f"@127.0.0.1:{postgres.free_port()},"))

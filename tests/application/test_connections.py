"""Commands inside the application's own transaction."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import create_async_engine
from sqlmodel import Session
from sqlmodel.ext.asyncio.session import AsyncSession

from fsm_engine import AlreadyExists, Engine, InvalidInput, InvalidTransition, NotFound, VersionConflict, step
from tests.support import postgres
from tests.support.accounts import balances, open_account
from tests.support.processes import PATIENCE, Script, launch, register, where
from tests.support.sql import execute

WAIT = {"on": {"go": "done"}}
ORDER = {"a": {"run": "work", "undo": "work", "on": {"pay": "b"}}, "b": WAIT}


@pytest.fixture(params=["connection", "session", "begins by itself or psycopg2"])
def connect(request, app, app_url):
    if request.param == "session":
        yield lambda: Session(app)
    elif request.param == "connection":
        yield app.connect
    else:
        is_sqlite = app.name == "sqlite"
        other = sa.create_engine(app_url if is_sqlite else app_url.set(drivername="postgresql+psycopg2"))
        if is_sqlite:
            # SQLAlchemy's own recipe for savepoints.
            sa.event.listen(other, "connect", lambda driver, _: setattr(driver, "isolation_level", None))
            sa.event.listen(other, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        yield other.connect
        other.dispose()


def core(host):
    return host.connection() if isinstance(host, Session) else host


@pytest.mark.parametrize("is_first", [True, False], ids=["engine first", "row first"])
def test_a_start_commits_and_rolls_back_with_the_caller(engine, app, connect, clock, is_first):
    work = Script()
    register(engine, ORDER, {"work": work})
    for id, end in ("lost", "rollback"), ("kept", "commit"):
        with connect() as host:
            if not is_first:
                open_account(core(host), id)
            assert engine.start("p", id=id, labels={"a": "b"}, connection=host).status == "started"
            if is_first:
                open_account(core(host), id)
            assert engine.instances().count() == 0
            getattr(host, end)()
    engine.run_until_idle()
    clock.advance("2d")
    assert [each.instance_id for each in (*work.calls, *engine.run_watchdog())] == ["kept", "kept"]
    assert ({each.instance_id for each in engine.audit()}, list(balances(app))) == ({"kept"}, ["kept"])


def test_events_and_all_that_they_set_off_go_with_the_transaction(engine, connect):
    fan = {"parallel": {"x": {"initial": "w", "states": {"w": {"on": {"x": "z"}}, "z": {"end": "completed"}}}}}
    launch(engine, {"a": {"on": {"pay": "fan"}}, "fan": {**fan, "next": "b"}, "b": WAIT})
    before = engine.get("i")
    for end in "rollback", "commit":
        with connect() as host:
            assert engine.send("i", "go", key="k", connection=host).outcome == "kept"
            assert engine.send("i", "go", key="k", connection=host).outcome == "duplicate"
            assert engine.fire("i", "pay", connection=host).reason == "children"
            assert engine.fire("i", "x", connection=host).status == "completed"
            assert engine.get("i") == before
            getattr(host, end)()
    assert (where(engine), engine.instances(branches=True).count()) == ("completed done", 2)


def test_a_refusal_leaves_the_transaction_usable(engine, app, connect):
    launch(engine, {"a": WAIT}, input={"n": {"type": "int", "default": 0}})
    refusals = {
        InvalidInput: lambda host: engine.start_many("p", [{}] * 501 + [{"n": "x"}], connection=host),
        AlreadyExists: lambda host: engine.start("p", {"n": 1}, id="i", connection=host),
        InvalidTransition: lambda host: engine.fire("i", "nothing", connection=host),
        VersionConflict: lambda host: engine.send("i", "go", expected_version=9, connection=host),
        NotFound: lambda host: engine.send("nobody", "go", connection=host),
    }
    with connect() as host:
        for refusal, call in refusals.items():
            with pytest.raises(refusal):
                call(host)
            open_account(core(host), refusal.__name__)
        engine.start("p", id="last", connection=host)
        host.commit()
    assert (len(balances(app)), [each.id for each in engine.instances()]) == (5, ["i", "last"])


def test_a_failure_of_the_database_leaves_the_transaction_usable(engine, app):
    register(engine, {"a": WAIT})
    execute(engine, "ALTER TABLE fsm_labels RENAME TO hidden")
    with app.begin() as connection:
        open_account(connection, "before")
        with pytest.raises(Exception, match="fsm_labels") as raised:
            engine.start("p", labels={"a": "b"}, connection=connection)
        open_account(connection, "after")
    execute(engine, "ALTER TABLE hidden RENAME TO fsm_labels")
    assert (raised.typename, len(balances(app)), engine.instances().count()) == ("StorageError", 2, 0)


def test_a_refusal_that_came_first_leaves_no_lock_behind(engine, app):
    launch(engine, {"a": WAIT})
    with app.connect() as connection:
        with pytest.raises(InvalidTransition):
            engine.fire("i", "nothing", connection=connection)
        assert engine.fire("i", "go").status == "completed"


def test_a_connection_to_another_database_is_refused_even_if_that_is_a_copy(request, engine, app, url, tmp_path):
    register(engine, {"a": WAIT})
    app.dispose()
    engine.close()

    def refuses(other_url):
        other = sa.create_engine(other_url)
        with other.begin() as connection:
            with pytest.raises(InvalidInput, match="another database"):
                engine.start("p", connection=connection)
            assert connection.scalar(sa.text("SELECT 1")) == 1
        other.dispose()

    if app.name == "sqlite":
        refuses(f"sqlite:///{shutil.copy(sa.make_url(url).database, tmp_path / 'copy.db')}")
    else:
        with postgres.empty_database(request.getfixturevalue("postgres_server"), url) as copy:
            refuses(copy.replace("postgresql:", "postgresql+psycopg:"))
    refuses("sqlite://")
    assert engine.instances().count() == 0


def test_what_cannot_be_joined_is_refused(engine, app):
    launch(engine, {"a": WAIT})
    with app.connect() as plain, app.connect().execution_options(isolation_level="AUTOCOMMIT") as autocommitting:
        for host, words in (autocommitting, "autocommit"), (app, "not sqlalchemy"), (Session(), "no one database"):
            with pytest.raises(InvalidInput, match=words):
                engine.fire("i", "go", connection=host)
        with pytest.raises(InvalidInput, match="`wait` cannot go"):
            engine.fire("i", "go", wait=1, connection=plain)
    assert where(engine) == "paused/waiting a"


def test_the_caller_s_commit_wakes_a_worker_that_hardly_polls(engine, app):
    register(engine, {"a": {"run": "work", "next": "done"}}, {"work": Script()})
    with engine.worker(poll="1h"):
        for id in "first", "second":
            with app.begin() as connection:
                engine.start("p", id=id, connection=connection)
            assert engine.wait(id, PATIENCE).status == "completed"


def test_an_in_memory_database_can_be_shared():
    app = sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
    with Engine(app) as engine:
        register(engine, {"a": WAIT})
        for id, end in ("lost", "rollback"), ("kept", "commit"):
            with Session(app) as session:
                engine.start("p", id=id, connection=session)
                getattr(session, end)()
        assert [each.id for each in engine.instances()] == ["kept"]
    app.dispose()


def test_a_scoped_session_is_the_caller_s_also_through_aio(engine, app):
    register(engine, {"a": WAIT})
    session = orm.scoped_session(orm.sessionmaker(app))
    asyncio.run(engine.aio.start("p", connection=session))
    session.commit()
    session.remove()
    assert engine.instances().count() == 1


def test_async_sessions_and_connections(engine, app, app_url):
    register(engine, {"a": {"on": {"pay": "b"}}, "b": WAIT})
    drivers = ["aiosqlite"] if app.name == "sqlite" else ["psycopg", "asyncpg"]

    async def use(driver):
        host = create_async_engine(app_url.set(drivername=f"{app.name}+{driver}"))
        for connect in host.connect, lambda: AsyncSession(host):
            for end in "rollback", "commit":
                async with connect() as connection:
                    id = (await engine.aio.start("p", labels={"end": end}, connection=connection)).id
                    with pytest.raises(InvalidInput, match=r"engine\.aio"):
                        engine.fire(id, "pay", connection=connection)
                    with pytest.raises(InvalidTransition):
                        await engine.aio.fire(id, "go", connection=connection)
                    await engine.aio.send(id, "go", key="k", connection=connection)
                    await engine.aio.fire(id, "pay", connection=connection)
                    await getattr(connection, end)()
        async with AsyncSession(host) as session, session.begin():
            gathered = [
                engine.aio.start(name, state="done", labels={"end": "commit"}, connection=session)
                for name in "pxp"
            ]
            assert type((await asyncio.gather(*gathered, return_exceptions=True))[1]) is NotFound
        with pytest.raises(InvalidInput, match="pass its `url`"):
            Engine(host)
        Engine(host.url).close()
        await host.dispose()

    for driver in drivers:
        asyncio.run(use(driver))
    found = [(each.labels["end"], each.status) for each in engine.instances()]
    assert found == [("commit", "completed")] * 4 * len(drivers)


ACCOUNTS = sa.Table("accounts", sa.MetaData(), sa.Column("name", sa.Text))
TENANT = {"schema_translate_map": {None: "tenant"}}


def test_a_schema_translate_map_moves_the_caller_s_tables_and_not_ours(engine, app):
    register(engine, {"a": {"on": {"pay": "b"}}, "b": WAIT})
    with app.execution_options(**TENANT).connect() as connection:
        engine.start("p", id="i", labels={"a": "b"}, connection=connection)
        engine.send("i", "go", key="k", connection=connection)
        engine.fire("i", "pay", connection=connection)
        with pytest.raises(InvalidTransition):
            engine.fire("i", "pay", connection=connection)
        connection.commit()
        with pytest.raises(sa.exc.DBAPIError, match=r"tenant\.accounts"):
            connection.execute(ACCOUNTS.select())
    assert where(engine) == "completed done"


def test_so_does_that_of_an_engine_that_is_passed_in(app_url):
    @step(transactional=True)
    def work(ctx):
        return ctx.connection.schema_for_object(ACCOUNTS)

    app = sa.create_engine(app_url, execution_options=TENANT)
    with Engine(app) as engine:
        launch(engine, {"a": {"run": "work", "next": "done"}}, {"work": work})
        engine.run_until_idle()
        assert (engine.get("i").steps, engine.verify()) == ({"a": "tenant"}, [])
    app.dispose()


def test_a_serialization_failure_reaches_the_caller_s_retry_loop(engine, app, connect):
    launch(engine, {"a": {"on": {"go": "done", "poke": {}}}})
    with connect() as host:
        if app.name != "sqlite":
            core(host).exec_driver_sql("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        elif core(host).connection.driver_connection.isolation_level is not None:
            core(host).exec_driver_sql("BEGIN")
        assert core(host).scalar(sa.text("SELECT count(*) FROM accounts")) == 0
        engine.fire("i", "poke")
        with pytest.raises(sa.exc.OperationalError, match=r"could not serialize|is locked") as raised:
            engine.fire("i", "go", connection=host)
        assert isinstance(raised.value.orig, core(host).dialect.loaded_dbapi.OperationalError)
        assert "[parameters:" not in str(raised.value)
        host.rollback()
        engine.fire("i", "go", connection=host)
        host.commit()
    assert where(engine) == "completed done"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_so_does_one_of_asyncpg(engine, app_url):
    launch(engine, {"a": {"on": {"go": "done", "poke": {}}}})

    async def lose_a_race():
        host = create_async_engine(app_url.set(drivername="postgresql+asyncpg"), isolation_level="REPEATABLE READ")
        async with host.connect() as connection:
            await connection.exec_driver_sql("SELECT 1")
            await engine.aio.fire("i", "poke")
            with pytest.raises(sa.exc.DBAPIError) as raised:
                await engine.aio.fire("i", "go", connection=connection)
        await host.dispose()
        return raised.value.orig.sqlstate

    assert asyncio.run(lose_a_race()) == "40001"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_so_does_a_deadlock_over_the_caller_s_own_lock(engine, app):
    launch(engine, {"a": WAIT})
    lock, holds_instance = sa.text("SELECT pg_advisory_xact_lock(1)"), threading.Event()

    def rival():
        with app.begin() as connection:
            connection.exec_driver_sql("SET LOCAL deadlock_timeout = '1h'")
            engine.send("i", "go", connection=connection)
            holds_instance.set()
            connection.execute(lock)

    with ThreadPoolExecutor(1) as pool, app.connect() as connection:
        connection.exec_driver_sql("SET LOCAL deadlock_timeout = '10ms'")
        connection.execute(lock)
        rivalry = pool.submit(rival)
        assert holds_instance.wait(PATIENCE)
        while not connection.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted AND objid = 1")):
            assert not rivalry.done()
        with pytest.raises(sa.exc.OperationalError, match="deadlock detected"):
            engine.fire("i", "go", connection=connection)
    assert (rivalry.result(), where(engine)) == (None, "completed done")

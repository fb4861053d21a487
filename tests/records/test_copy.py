import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, InvalidTransition, StorageError
from fsm_engine.runtime.maintenance import copying
from fsm_engine.store.db.connect import connect
from fsm_engine.store.moving import moves, rows
from tests.compatibility.keep_format import FORMATS, as_shown
from tests.compatibility.test_stored_formats import KEPT, finish_the_sample, restore
from tests.records import markers
from tests.support import postgres
from tests.support.keys import OLD
from tests.support.processes import PATIENCE, Gate, Script, in_flight, launch, register
from tests.support.sql import execute

WORK = {"act": {"run": "act", "next": "wait"}, "wait": {"on": {"go": "done"}}}
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture
def other_than(postgres_server, migrated_postgres, tmp_path_factory):
    """Makes an empty database of the other kind."""
    with ExitStack() as made:
        yield (
            lambda url, migrated=True: (
                made.enter_context(
                    postgres.empty_database(postgres_server, migrated_postgres if migrated else None)
                )
                if url.startswith("sqlite")
                else f"sqlite:///{tmp_path_factory.mktemp('copy')}/fsm.db"
            )
        )


@pytest.fixture
def copy(clock):
    def copy(url, to, progress=lambda *_: None):
        with closing(connect(url, clock, may_create=False, may_upgrade=False)) as source:
            copying.copy(source, to, progress)
        return to

    return copy


@pytest.mark.parametrize("format", KEPT)
def test_each_stored_sample_goes_there_and_back_and_finishes(url, make_engine, clock, copy, other_than, format):
    then = restore(url, FORMATS / format)
    clock.advance("1m")
    make_engine()
    there = copy(url, other_than(url, migrated=False))
    with Engine(copy(there, other_than(there)), clock=clock) as engine:
        finish_the_sample(engine, then)


def test_the_source_refuses_every_write_from_the_start_and_the_target_opens_only_at_the_end(
    engine, url, clock, copy, other_than
):
    act, to, told = Script(), other_than(url), []
    launch(engine, WORK, {"act": act})
    engine.cancel(engine.start("p", id="gone").id)
    engine.prune("0s")
    [(last_uid,)] = execute(engine, "SELECT max(uid) + 1 FROM fsm_instances")

    def joined():
        with engine._database.engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
            engine.start("p", connection=connection)

    def refuses_all():
        for write in lambda: engine.start("p"), lambda: engine.pause("i"), engine.run_until_idle, joined:
            with pytest.raises(StorageError, match="`fsm copy` has locked"):
                write()

    def progress(*news):
        if not told:
            refuses_all()
        if news[0] == "compared" and told[-1][0] == "copied":
            with pytest.raises(StorageError, match="target of a copy"):
                Engine(to)
        told.append(news)

    copy(url, to, progress)
    refuses_all()
    assert told[-1] == ("compared", *[told[-1][2]] * 2)
    with Engine(to, clock=clock) as target:
        assert as_shown(target) == as_shown(engine)
        register(target, WORK, {"act": act})
        target.start("p", id="new")
        target.run_until_idle()
        assert (act.count, target.verify()) == (2, [])
        assert execute(target, "SELECT uid FROM fsm_instances WHERE id = 'new'")[0][0] > last_uid
    with pytest.raises(InvalidTransition, match=r"has been copied to .* already"):
        copy(url, other_than(url))


def test_it_refuses_live_workers_and_a_target_that_is_not_empty(engine, url, clock, copy, other_than):
    gate, to = Gate(), other_than(url)
    launch(engine, WORK, {"act": Script(gate)})
    with in_flight(engine, gate), pytest.raises(InvalidTransition, match="steps are running"):
        copy(url, to)
    with engine.worker():
        engine.wait(engine.cancel("i").id)
        markers.wait_until(lambda: execute(engine, "SELECT 1 FROM fsm_workers WHERE stays = 1"))
        with pytest.raises(InvalidTransition, match="workers are live: worker:"):
            copy(url, to)
    with Engine(to) as target:
        register(target, WORK, {"act": Script()})
    for target in to, url:
        with pytest.raises(InvalidInput, match="is not empty"):
            copy(url, target)
    with pytest.raises(InvalidInput, match="in memory"):
        copy(url, "sqlite://")
    engine.start("p")


@pytest.mark.parametrize("fault", [KeyboardInterrupt, "a changed row"])
def test_a_failed_copy_unlocks_the_source_and_can_be_repeated(engine, url, copy, other_than, monkeypatch, fault):
    launch(engine, WORK, {"act": Script()})
    to, carry = other_than(url), rows.carry

    def faulty(source, target, table, progress):
        summary = carry(source, target, table, progress)
        if table.name == "fsm_audit" and fault is KeyboardInterrupt:
            raise fault
        target.run(sa.text("UPDATE fsm_audit SET actor = 'another'"))
        return summary

    with (
        monkeypatch.context() as patch,
        pytest.raises((KeyboardInterrupt, StorageError), match=r"^$|fsm_audit differs"),
    ):
        patch.setattr(rows, "carry", faulty)
        copy(url, to)
    with pytest.raises(StorageError, match="target of a copy"):
        Engine(to)
    engine.run_until_idle()
    with Engine(copy(url, to)) as target:
        assert target.get("i").state == "wait"


@pytest.mark.parametrize("marks", [3, 5, 6])
def test_after_a_kill_at_most_one_of_the_two_takes_writes_and_a_repeat_finishes(
    engine, url, copy, other_than, marks
):
    launch(engine, WORK, {"act": Script()})
    to, mark, made = other_than(url), moves.mark, []

    def doomed():
        def counted(*given):
            made.append(given)
            if len(made) == marks:
                os.kill(os.getpid(), signal.SIGKILL)
            mark(*given)

        moves.mark = counted
        copy(url, to)

    (process := multiprocessing.get_context("fork").Process(target=doomed)).start()
    process.join(PATIENCE)
    assert process.exitcode == -signal.SIGKILL
    with pytest.raises(StorageError, match="locked"):
        engine.start("p")
    with pytest.raises(StorageError, match="target of a copy"):
        Engine(to)
    with Engine(copy(url, to)) as target:
        assert (target.pause("i").version, target.verify()) == (2, [])


def test_a_source_can_be_unlocked(engine, url, copy, other_than):
    launch(engine, WORK, {"act": Script()})
    copy(url, other_than(url))
    copying.unlock(engine._database, copying.mark_of(engine._database))
    assert engine.pause("i").version == 2


def test_an_encrypted_database_is_copied_with_no_key_and_stays_encrypted(
    url, make_engine, clock, copy, other_than
):
    engine, to = make_engine(keys=[OLD]), other_than(url)
    markers.live(engine)
    with Engine(to) as too_early, Engine(copy(url, to), clock=clock, keys=[OLD]) as target:
        assert (as_shown(target), markers.in_tables(target)) == (as_shown(engine), {})
        with pytest.raises(StorageError, match="has no key"):
            too_early.start("called", {"text": "plain"})


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_feed_keeps_its_place_through_a_move_even_around_a_late_commit(engine, url, clock, copy, other_than):
    def read(engine, count):
        return [each.instance_id for each in engine.audit(limit=count).follow("search")]

    register(engine, WORK, {"act": Script()})
    with engine._database.engine.connect().execution_options(isolation_level="READ COMMITTED") as slow:
        engine.start("p", id="late", connection=slow)
        for id in "ab":
            engine.start("p", id=id)
        assert read(engine, 1) == ["a"]
        slow.commit()
    with Engine(url := copy(url, other_than(url)), clock=clock) as on_sqlite:
        on_sqlite.start("p", id="c")
        assert read(on_sqlite, 2) == ["b", "late"]
    with Engine(copy(url, other_than(url)), clock=clock) as back:
        back.start("p", id="d")
        assert (read(back, 2), back.feeds()[0].lag) == (["c", "d"], 0)


def test_a_source_that_has_moved_is_not_taken_for_its_own_copy(engine, url, copy, other_than):
    launch(engine, WORK, {"act": Script()})
    copy(url, other_than(url))
    with pytest.raises(InvalidTransition, match="has been copied to"):
        copy(url, url)
    with pytest.raises(StorageError, match="`fsm copy` has locked"):
        engine.pause("i")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_failed_copy_outwaits_a_reader_to_unlock_its_source(engine, url, copy, other_than):
    launch(engine, WORK, {"act": Script()})
    waiting = (
        "SELECT virtualtransaction FROM pg_locks JOIN pg_database d ON d.oid = database"
        " WHERE datname = current_database() AND NOT granted"
    )

    def leave_after_one_try():
        with reader:
            markers.wait_until(lambda: execute(engine, waiting))
            first_try = execute(engine, waiting)
            markers.wait_until(lambda: execute(engine, waiting) != first_try)

    def interrupt(*_):
        reader.execute("SELECT count(*) FROM fsm_audit_log")
        pool.submit(leave_after_one_try)
        raise KeyboardInterrupt

    reader = psycopg.connect(url)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        copy(url, other_than(url), interrupt)
    assert engine.pause("i").status == "paused"


def test_a_slow_autovacuum_does_not_hold_up_a_copy(own_server, clock):
    with ExitStack() as stack:
        url = stack.enter_context(postgres.empty_database(own_server.url))
        engine = stack.enter_context(Engine(url, clock=clock))
        admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        for undo in "SELECT pg_reload_conf()", "ALTER SYSTEM RESET autovacuum_naptime":
            stack.callback(admin.execute, undo)
        slowly = "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1"
        admin.execute(f"ALTER TABLE fsm_audit SET ({slowly}, autovacuum_vacuum_insert_threshold = 1)")
        # The server counts its rows at once only when a connection ends.
        with Engine(url, clock=clock) as other:
            register(other, WORK, {"act": Script()})
            other.start_many("p", [{}] * 500)
        admin.execute("ALTER SYSTEM SET autovacuum_naptime = 1")
        admin.execute("SELECT pg_reload_conf()")
        vacuums = "SELECT pid FROM pg_stat_progress_vacuum WHERE relid = 'fsm_audit'::regclass"
        markers.wait_until(lambda: admin.execute(vacuums).fetchone())
        [slow] = admin.execute(vacuums).fetchall()
        # One try, since later ones might only outlast it.
        with engine._database.write() as transaction:
            assert moves.hold(transaction) is None
        # Another may have begun since the lock was released.
        assert slow not in admin.execute(vacuums).fetchall()

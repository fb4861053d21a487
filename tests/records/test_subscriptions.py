import asyncio
import multiprocessing
import os
import queue
import signal
import threading
from collections import Counter
from contextlib import suppress

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, step
from fsm_engine.testing import run_for
from tests.records.markers import wait_until
from tests.records.test_feeds import WAIT, brief, start
from tests.support import postgres
from tests.support.processes import PATIENCE, Gate, Script, register
from tests.support.sql import execute

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def prepare(engine):
    register(engine, WAIT)
    # With no key, so that a record which is applied twice shows.
    execute(engine, "CREATE TABLE seen (id TEXT, version INTEGER)")
    return engine


@pytest.fixture
def app(engine):
    return prepare(engine)


def note(record, connection):
    connection.execute(sa.text("INSERT INTO seen VALUES (:instance_id, :version)"), dict(record))


def seen(engine):
    return " ".join(sorted(f"{id}{version}" for id, version in execute(engine, "SELECT * FROM seen")))


def test_a_run_until_idle_also_does_the_work_that_handlers_make(app):
    records = []

    def follow_up(record, connection):
        note(record, connection)
        app.fire(record.instance_id, "go", connection=connection)

    app.subscribe("all", records.append)
    app.subscribe("starts", follow_up, transactional=True, trigger="start")
    start(app, "ab")
    for _ in range(2):
        app.run_until_idle()
        assert (brief(records), seen(app)) == ("a1 b1 a2 b2", "a1 b1")


@pytest.mark.parametrize("transactional", [False, True])
def test_a_handler_that_raises_backs_off_holds_up_no_step_and_can_be_skipped(app, clock, transactional):
    calls = []

    def handler(record, connection=None):
        calls.append((brief([record]), (clock.now() - began).seconds))
        if connection:
            note(record, connection)
        if record.instance_id == "b":
            raise ValueError("no such order")

    register(app, {"act": {"run": "act", "next": "done"}}, {"act": Script()})
    app.subscribe("orders", handler, transactional=transactional, trigger="start")
    began = clock.now()
    start(app, "abc")
    run_for(app, "8s")
    # In a transaction, "a1" may be rolled back with "b1", and then it is handled again.
    assert [each for each in calls if each != ("a1", 0)] == [("b1", seconds) for seconds in (0, 1, 3, 7)]
    assert calls.count(("a1", 0)) in ((1, 2) if transactional else (1,))
    calls.clear()
    assert app.instances(status="completed").count() == 3
    [feed] = app.feeds()
    assert (feed.failures, feed.error.type, feed.error.message, feed.lag) == (4, "ValueError", "no such order", 2)
    clock.advance("15m")
    [alert] = app.run_watchdog()
    assert alert.message == "the handler of the feed 'orders' fails on version 1 of 'b' with ValueError"

    assert app.skip_record("orders") == ("b", 1)
    app.run_until_idle()
    assert (calls[-1][0], len(calls), app.feeds()[0].error) == ("c1", 1, None)
    assert seen(app) == ("a1 c1" if transactional else "")


@pytest.mark.parametrize("meddle", [sa.Connection.commit, sa.Connection.rollback, sa.Connection.close])
def test_a_transactional_handler_cannot_end_its_transaction(app, meddle):
    def handler(record, connection):
        note(record, connection)
        if record.instance_id == "b":
            meddle(connection)

    app.subscribe("orders", handler, transactional=True)
    start(app, "abc")
    app.run_until_idle()
    [feed] = app.feeds()
    assert (seen(app), feed.next_instance_id, feed.failures, feed.error.type) == ("a1", "b", 1, "TransactionEnded")


def test_a_write_that_fails_only_at_the_commit_is_blamed_on_its_own_record(app, url):
    execute(app, "CREATE TABLE known (id TEXT PRIMARY KEY)")
    execute(app, "CREATE TABLE orders (id TEXT REFERENCES known DEFERRABLE INITIALLY DEFERRED)")
    execute(app, "INSERT INTO known VALUES ('a'), ('c')")
    if url.startswith("sqlite"):
        sa.event.listen(
            app._database.engine, "checkout", lambda driver, *_: driver.execute("PRAGMA foreign_keys = ON")
        )
    insert = sa.text("INSERT INTO orders VALUES (:instance_id)")
    app.subscribe(
        "orders", lambda record, connection: connection.execute(insert, dict(record)), transactional=True
    )
    start(app, "abc")
    app.run_until_idle()
    [feed] = app.feeds()
    assert (execute(app, "SELECT * FROM orders"), feed.next_instance_id, feed.failures) == ([("a",)], "b", 1)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_transactional_handler_holds_sqlites_only_writer_for_a_sixth_of_the_lease(app):
    gate = Gate()
    app.subscribe("orders", lambda *given: (note(*given), gate(None)), transactional=True)
    start(app, "a")
    app.worker(lease="600ms").run(until_idle=True)
    gate.opened.set()
    assert (seen(app), app.feeds()[0].error.type) == ("", "StepTimeout")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_the_writes_of_a_handler_that_has_been_replaced_are_rolled_back(app, make_engine, clock):
    heir = make_engine()

    def frozen(record, connection):
        note(record, connection)
        clock.advance("1m")
        heir.run_until_idle()

    app.subscribe("orders", frozen, transactional=True)
    heir.subscribe("orders", note, transactional=True)
    start(app, "a")
    app.run_until_idle()
    assert seen(app) == "a1"


def test_a_running_worker_takes_up_a_subscription_and_a_slow_handler_holds_up_no_step(app):
    gate, records = Gate(), queue.SimpleQueue()
    register(app, {"act": {"run": "act", "next": "done"}}, {"act": Script()})
    with app.worker():
        app.subscribe("slow", gate)
        app.subscribe("quick", records.put, to_status="completed")
        start(app, "a")
        assert gate.reached.wait(PATIENCE)
        start(app, "b")
        assert {records.get(timeout=PATIENCE).instance_id for _ in "ab"} == {"a", "b"}
        gate.opened.set()
    assert {feed.reader for feed in app.feeds()} == {None}
    assert not [each for each in threading.enumerate() if each.name == "fsm-feed"]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_slow_transactional_handlers_leave_connections_for_transactional_steps(app):
    inside, may_leave, has_run = threading.Semaphore(0), threading.Event(), threading.Event()
    act = step(transactional=True)(lambda ctx: has_run.set())
    register(app, {"act": {"run": "act", "next": "done"}}, {"act": act}, name="q")
    for number in range(8):
        app.subscribe(f"f{number}", lambda *_: (inside.release(), may_leave.wait()), transactional=True)
    start(app, "a")
    with app.worker():
        try:
            assert all(inside.acquire(timeout=PATIENCE) for _ in range(4))
            wait_until(lambda: all(feed.reader for feed in app.feeds()))
            app.start("q")
            assert has_run.wait(PATIENCE)
        finally:
            may_leave.set()


def test_no_other_reader_takes_the_records_of_a_subscription(app):
    waiting = app.audit().follow("orders")
    app.subscribe("orders", note, transactional=True)
    start(app, "a")
    for read in lambda: next(waiting), lambda: app.audit().follow("orders"):
        with pytest.raises(InvalidInput, match="belongs to a subscription"):
            read()
    app.run_until_idle()
    assert seen(app) == "a1"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_an_error_of_the_database_that_a_handler_swallows_is_blamed_on_its_own_record(app):
    def handler(record, connection):
        note(record, connection)
        if record.instance_id == "b":
            with suppress(sa.exc.DBAPIError):
                connection.execute(sa.text("SELECT 1 / 0"))

    app.subscribe("orders", handler, transactional=True)
    start(app, "abc")
    app.run_until_idle()
    [feed] = app.feeds()
    assert (seen(app), feed.next_instance_id, feed.failures) == ("a1", "b", 1)


def test_an_async_handler_is_awaited_on_the_workers_loop(app):
    loops = []

    async def handler(record):
        loops.append(asyncio.get_running_loop())

    async def main():
        await app.aio.subscribe("search", handler)
        start(app, "a")
        await app.aio.run_until_idle()
        start(app, "b")
        app.run_until_idle()
        return asyncio.get_running_loop()

    own = asyncio.run(main())
    assert [each is own for each in loops] == [True, False]


async def coroutine(record, connection):
    pass


@pytest.mark.parametrize(
    ("handler", "options", "why"),
    [
        (None, {}, "must be a function"),
        (note, {}, r"called with \(record\)"),
        (lambda record: None, {"transactional": True}, r"called with \(record, connection\)"),
        (lambda record: (yield), {}, "generator"),
        (coroutine, {"transactional": True}, "plain function"),
        (print, {"limit": 5}, "no end"),
        (print, {"trigger": "strat"}, "did you mean"),
    ],
)
def test_a_subscription_that_cannot_work_is_refused(handler, options, why):
    with Engine("sqlite://") as engine:
        with pytest.raises(InvalidInput, match=why):
            engine.subscribe("search", handler, **options)
        assert engine.feeds() == []


def subscriber(url, dies, told):
    """At that moment of the transaction with its seventh record it is killed, or else waits at `told`."""
    handled = []

    def reach(moment):
        if moment == dies and len(handled) >= 7:
            if told is None:
                os.kill(os.getpid(), signal.SIGKILL)
            told.wait(PATIENCE)

    def handler(record, connection):
        handled.append(record)
        note(record, connection)
        reach("in the handler")

    commit = sa.Connection.commit
    sa.Connection.commit = lambda each: (reach("before the commit"), commit(each), reach("after the commit"))
    with Engine(url, notify=[]) as engine:
        engine.subscribe("orders", handler, transactional=True)
        engine.worker(lease=6).run()


def survive(url, between=lambda: None):
    with Engine(url, notify=[]) as engine:
        prepare(engine)
        for moment in "in the handler", "before the commit", "after the commit":
            start(engine, [f"{moment} {number}" for number in range(10)])
            (doomed := FORK.Process(target=subscriber, args=[url, moment, None], daemon=True)).start()
            doomed.join(PATIENCE)
            assert doomed.exitcode == -signal.SIGKILL
            # The feed would be free anyway, once its lease had lapsed.
            execute(engine, "UPDATE fsm_feeds SET leased_until = 0")

        start(engine, [*map(str, range(60))])
        (
            last := FORK.Process(
                target=subscriber, args=[url, "before the commit", meeting := Meeting()], daemon=True
            )
        ).start()
        try:
            with meeting:
                between()
            for number in range(60):
                engine.fire(str(number), "go")
            wait_until(lambda: engine.feeds()[0].lag == 0)
        finally:
            last.kill()
        applied = Counter(map(tuple, execute(engine, "SELECT * FROM seen")))
        assert applied == Counter((each.instance_id, each.version) for each in engine.audit())
        assert applied.total() == 150


class Meeting:
    """The block runs while another process waits."""

    def __init__(self):
        self._reached, self._over = FORK.Event(), FORK.Event()

    def wait(self, timeout):
        self._reached.set()
        self._over.wait(timeout)

    def __enter__(self):
        assert self._reached.wait(PATIENCE)

    def __exit__(self, *exception):
        self._over.set()


def test_each_record_is_applied_once_through_kills_on_sqlite(tmp_path):
    survive(f"sqlite:///{tmp_path}/fsm.db")


def test_each_record_is_applied_once_through_kills_and_a_restart_of_postgres(own_server):
    with postgres.empty_database(own_server.url) as url:
        survive(url, lambda: (own_server.crash(), own_server.start()))

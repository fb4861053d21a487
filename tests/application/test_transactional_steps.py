import asyncio
import threading
from contextlib import contextmanager, suppress

import pytest
import sqlalchemy as sa
from sqlmodel import Session

from fsm_engine import Engine, StepContext, step
from fsm_engine.testing import run_for
from tests.support.accounts import balances, open_account
from tests.support.processes import DONE, PATIENCE, Gate, Script, in_flight, launch, register, run, triggers, where

ONE = {"a": {"run": "work", "next": "done"}}
ONCE = {"a": {"run": "work", "retry": False, "next": "done"}}


def writing(*script):
    """A transactional step that opens an account, and then does as scripted."""
    then = Script(*script)

    @step(transactional=True)
    def work(ctx):
        open_account(ctx.connection, f"{ctx.instance_id} {ctx.attempt}")
        return then(ctx)

    return {"work": work}


def test_its_writes_appear_with_its_checkpoint_and_the_process_goes_on(engine, app):
    gate = Gate("opened")
    launch(
        engine,
        {"a": {"run": "work", "next": "b"}, "b": {"run": "plain", "next": "done"}},
        {**writing(gate), "plain": Script()},
    )
    with in_flight(engine, gate):
        assert (balances(app), engine.checkpoints("i")) == ({}, [])
    assert (list(balances(app)), engine.get("i").steps) == (["i 1"], {"a": "opened", "b": None})
    assert triggers(engine) == "start begin next begin next"


def test_a_failed_attempt_leaves_nothing(engine, app):
    launch(engine, ONE, writing(OSError(), None))
    run_for(engine, "1m")
    assert (where(engine), list(balances(app))) == ("completed done", ["i 2"])


def test_its_own_database_errors_keep_their_names(engine, app):
    states = {
        "a": {"run": "work", "catch": {"IntegrityError": "twice"}, "next": "done"},
        "twice": {"end": "completed"},
    }
    assert run(engine, states, writing(lambda ctx: open_account(ctx.connection, "i 1"))).state == "twice"
    assert balances(app) == {}


def test_a_result_that_cannot_be_stored_rolls_back_and_is_owed_no_undo(engine, app):
    undo = Script()
    failed = run(engine, {"a": {**ONE["a"], "undo": "undo"}}, {**writing(object()), "undo": undo})
    assert (failed.error.type, balances(app)) == ("InvalidResult", {})
    assert (engine.cancel("i").status, undo.count) == ("cancelled", 0)


@pytest.mark.parametrize("ending", ["commit", "rollback", "close", "commit close", "COMMIT"])
def test_it_cannot_end_the_transaction_even_if_it_hides_the_refusal(engine, app, ending):
    def meddle(ctx):
        for method in ending.split():
            with suppress(Exception):
                ctx.connection.exec_driver_sql(method) if method.isupper() else getattr(ctx.connection, method)()
        with suppress(Exception):
            open_account(ctx.connection, "after")

    failed = run(engine, ONE, writing(meddle))
    assert (failed.error.type, balances(app), engine.checkpoints("i")) == ("TransactionEnded", {}, [])


def test_a_session_and_the_engine_can_work_inside_it(engine, app):
    def nested(ctx):
        if ctx.instance_id == "i":
            with Session(ctx.connection) as session:
                with suppress(KeyError), session.begin_nested():
                    open_account(session.connection(), "dropped")
                    raise KeyError
                open_account(session.connection(), "committed")
                session.commit()
                open_account(session.connection(), "kept")
            engine.start("p", id="next", connection=ctx.connection)

    run(engine, ONE, writing(nested))
    assert (sorted(balances(app)), where(engine, "next")) == (
        ["committed", "i 1", "kept", "next 1"],
        "completed done",
    )


def test_a_command_that_would_wait_for_its_own_step_is_refused_at_once(tmp_path):
    with Engine(f"sqlite:///{tmp_path}/fsm.db") as engine:
        failed = run(engine, ONCE, {"work": step(transactional=True)(lambda: engine.start("p"))})
        assert ("connection=ctx.connection" in failed.error.message, engine.instances().count()) == (True, 1)


def test_an_undo_can_be_transactional(engine, app):
    @step(transactional=True)
    def close(ctx):
        ctx.connection.execute(sa.text("UPDATE accounts SET balance = balance - 1"))

    run(
        engine,
        {"a": {"run": "work", "undo": "close", "next": "no"}, "no": {"end": "cancelled"}},
        {**writing(), "close": close},
    )
    assert (where(engine), balances(app)) == ("cancelled no", {"i 1": -1})


def test_the_wait_for_a_turn_is_no_part_of_its_time(engine, app):
    turn = Gate()

    @contextmanager
    def slow_to_come(idle_timeout, lend=engine._database.lend):
        turn(None)
        with lend(idle_timeout) as loan:
            yield loan

    async def outlast():
        await asyncio.Event().wait()

    engine._database.lend = slow_to_come
    limited = {**ONCE["a"], "timeout": "1s"}
    launch(engine, {"a": limited}, writing())
    engine.register({"name": "q", "initial": "a", "states": {"a": limited, "done": DONE}}, {"work": outlast})
    with in_flight(engine, turn):
        assert engine.wait(engine.start("q").id, PATIENCE).error.type == "StepTimeout"
    assert where(engine) == "completed done"


def test_a_result_that_was_rolled_back_is_not_logged_as_late(engine, app):
    gate, threads = Gate("paid"), []
    steps = writing(lambda ctx: (threads.append(threading.current_thread()), gate(ctx)))
    run(engine, {"a": {**ONCE["a"], "timeout": "50ms"}}, steps)
    gate.opened.set()
    for thread in threads:
        thread.join(PATIENCE)
    for thread in (each for each in threading.enumerate() if each.name == "fsm-late"):
        thread.join(PATIENCE)
    assert (triggers(engine), balances(app)) == ("start begin fail", {})


def test_they_leave_the_worker_room_in_the_application_s_pool(app_url, app):
    most, host = [], sa.create_engine(app_url, pool_size=4, max_overflow=0, pool_timeout=PATIENCE)
    inside, together = set(), threading.Barrier(1 if app.name == "sqlite" else 2, timeout=PATIENCE)

    def crowd(ctx):
        inside.add(ctx)
        together.wait()
        most.append(len(inside))
        together.wait()
        inside.remove(ctx)

    with Engine(host) as engine:
        register(engine, ONE, writing(crowd))
        engine.start_many("p", [{}] * 12)
        engine.run_until_idle()
    host.dispose()
    assert (len(most), max(most)) == (12, together.parties)


def test_more_of_them_than_there_are_connections(engine, app):
    register(engine, ONE, writing())
    engine.start_many("p", [{}] * 60)
    engine.run_until_idle()
    assert (engine.instances(status="completed").count(), len(balances(app))) == (60, 60)


@pytest.mark.parametrize("is_in_sql", [False, True], ids=["in Python", "in SQL"])
def test_one_that_hangs_is_rolled_back_and_can_write_no_more(engine, app, is_in_sql):
    gate, ended, is_sqlite = Gate(), threading.Event(), app.name == "sqlite"
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n"

    def hang(ctx):
        try:
            # A result that is half read must not get in the way.
            half_read = ctx.connection.execute(sa.text("SELECT 1 UNION SELECT 2 UNION SELECT 3"))
            half_read.fetchone()
            if is_in_sql:
                half_read.close()
                ctx.connection.execute(sa.text(endless if is_sqlite else "SELECT pg_sleep(600)"))
            gate(ctx)
            open_account(ctx.connection, "late")
        finally:
            ended.set()

    launch(engine, {"a": {**ONCE["a"], "timeout": "1h" if is_sqlite else "300ms"}}, writing(hang))
    engine.worker(lease="2s").run(until_idle=True)
    error = engine.get("i").error
    assert (error.type, "a sixth of the lease" in error.message) == ("StepTimeout", is_sqlite)
    with app.begin() as connection:
        open_account(connection, "i 1", 7)
    gate.opened.set()
    assert ended.wait(PATIENCE)
    assert (balances(app), engine.checkpoints("i")) == ({"i 1": 7}, [])


def test_one_whose_lease_was_taken_over_commits_nothing(engine, app):
    def lose_the_lease(ctx):
        # As another worker would have, in a way that SQLite's one writer allows too.
        ctx.connection.execute(sa.text("UPDATE fsm_instances SET lease_token = 'another'"))

    failed = run(engine, ONCE, writing(lose_the_lease))
    assert (failed.reason, balances(app), engine.checkpoints("i")) == ("retrying", {}, [])


def test_on_an_in_memory_database():
    @step(transactional=True)
    def work(ctx):
        ctx.connection.execute(sa.text("CREATE TABLE made (x)"))
        assert ctx.attempt > 1

    with Engine("sqlite://") as engine:
        assert run(engine, {"a": {**ONE["a"], "retry": {"delay": 0}}}, {"work": work}).status == "completed"


def test_mistakes_are_named():
    async def work(): ...

    with pytest.raises(TypeError, match="cannot be async"):
        step(transactional=True)(work)
    with pytest.raises(AttributeError, match="transactional=True"):
        _ = StepContext().connection

"""One attempt cannot touch another."""

import asyncio
import decimal
import multiprocessing
import signal
import threading
import time
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import pytest

from fsm_engine import StepContext, harness, step
from fsm_engine.machine.triggers import Slot, Wake
from fsm_engine.runtime.commands import command
from fsm_engine.testing import run_for
from tests.effects.bank import eventually
from tests.support.processes import DONE, PATIENCE, Gate, Script, in_flight, launch, register, run, where

WORK = {"a": {"run": "work", "next": "done"}}
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.mark.parametrize("how", ["plain", "async", "transactional"])
def test_each_attempt_has_a_fresh_context(engine, how):
    tenant = ContextVar("tenant", default=None)

    def work(ctx):
        seen = [tenant.get(), decimal.getcontext().prec]
        tenant.set(ctx.instance_id)
        decimal.getcontext().prec = 2
        return seen

    async def awaited(ctx):
        return work(ctx)

    tenant.set("the caller's")
    second = awaited if how == "async" else step(lambda ctx: work(ctx), transactional=how == "transactional")
    register(engine, {"first": {"run": "first", "next": "a"}, **WORK}, {"first": work, "work": second})
    engine.start_many("p", [{}] * 3)
    engine.worker(concurrency=1).run(until_idle=True)
    assert [each.steps for each in engine.instances()] == [{"first": [None, 28], "a": [None, 28]}] * 3


def test_calls_that_one_async_step_hands_to_threads_hold_up_no_other(engine):
    gate = Gate()

    async def work(ctx):
        if ctx.instance_id == "i":
            return len(await asyncio.gather(*(asyncio.to_thread(gate, ctx) for _ in range(40))))
        return await asyncio.to_thread(int, "7")

    launch(engine, WORK, {"work": work})
    with in_flight(engine, gate):
        assert engine.wait(engine.start("p").id, PATIENCE).steps == {"a": 7}
    assert engine.get("i").steps == {"a": 40}


@pytest.mark.parametrize("error", ["StepTimeout", "TimeoutError"], ids=["our limit", "its own"])
def test_an_undo_waits_for_the_thread_of_an_async_step_that_timed_out(engine, clock, error):
    gate, undo = Gate(), Script()

    async def work(ctx):
        call = asyncio.create_task(asyncio.to_thread(gate, ctx))
        await asyncio.to_thread(gate.reached.wait, PATIENCE)
        clock.advance(1 if error == "StepTimeout" else 0)
        await asyncio.wait_for(call, None if error == "StepTimeout" else 0)

    charge = {"timeout": 1, "retry": False, "undo": {"run": "undo", "even_if_failed": True}}
    launch(engine, {"a": WORK["a"] | charge}, {"work": work, "undo": undo})
    with engine.worker(poll=0.01):
        assert engine.wait("i", PATIENCE).error.type == error
    engine.cancel("i")
    engine.run_until_idle()
    assert (where(engine), undo.count) == ("running/undoing a", 0)
    gate.opened.set()
    eventually(lambda: engine.run_until_idle() or where(engine) == "cancelled a", "the undo")
    assert undo.count == 1


def terminate_a_child():
    child = FORK.Process(target=time.sleep, args=[PATIENCE], daemon=True)
    child.start()
    child.terminate()
    child.join(PATIENCE / 2)
    code = child.exitcode
    child.kill()
    return code


def test_a_forked_child_can_be_terminated_even_at_once(engine):
    def work():
        with FORK.Pool(2) as pool:
            return [pool.map(abs, [-1, -2]), terminate_a_child()]

    assert run(engine, WORK, {"work": work}).steps == {"a": [[1, 2], -signal.SIGTERM]}


def test_nor_does_it_reach_the_handlers_of_a_host_with_an_event_loop(engine):
    launch(engine, WORK, {"work": terminate_a_child})
    heard = []

    async def host():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, heard.append, "SIGTERM")
        async with engine.worker():
            return await engine.aio.wait("i", PATIENCE)

    assert (asyncio.run(host()).steps, heard) == ({"a": -signal.SIGTERM}, [])


def test_a_step_reads_the_fake_clock(engine, clock):
    def work(ctx):
        before = ctx.now
        clock.advance(5)
        return [before, ctx.now]

    began = clock.now()
    assert run(engine, WORK, {"work": work}).steps["a"] == [began, began + timedelta(seconds=5)]


def test_or_else_the_database_s(make_engine):
    engine = make_engine(clock=None)
    finished = run(engine, WORK, {"work": lambda ctx: ctx.now})
    began = engine.checkpoints("i")[0].started_at
    assert began <= finished.steps["a"] < began + timedelta(seconds=PATIENCE)


def test_a_unit_test_gives_the_time_or_gets_the_real_one():
    before = datetime.now(UTC)
    assert StepContext(now=before).now == before <= StepContext().now


class Room:
    """Steps that stay until they are let go, each by its instance's id."""

    def __init__(self, engine, **top):
        self.inside, self._doors = set(), {}
        pool = {"pool": "api"} if top else {}
        for name, options in ("plain", {}), ("once", {"delivery": "at_most_once"}), ("crash", pool):
            states = {"a": WORK["a"] | options, "done": DONE}
            own = top if name == "crash" else {}
            engine.register({"name": name, "initial": "a", "states": states, **own}, {"work": self.work})

    def work(self, ctx):
        self.inside.add(ctx.instance_id)
        assert self._doors.setdefault(ctx.instance_id, threading.Event()).wait(PATIENCE)
        self.inside.remove(ctx.instance_id)

    def let_go(self, *ids):
        for id in ids:
            self._doors.setdefault(id, threading.Event()).set()

    def comes_to(self, *ids):
        eventually(lambda: self.inside == set(ids), ids)


def lose(engine, clock, id, times, pool=None):
    """As if so many workers had died with it. It is then due again."""
    for _ in range(times):
        slot = Slot(f"dead at {clock.now()} {id}", 0, lambda need: True, pool)
        for trigger in Wake(slot=slot, actor="dead"), Wake(actor="next"):
            command(engine._catalog, id, trigger)
        clock.advance("2m")


def executing(engine):
    return {each.id for each in engine.instances(reason="executing")}


def pass_by(engine, room, id):
    """A plain step that was queued last has run, so the worker has seen all that is before it."""
    # Two at once, since a start on its own may be handed a free slot, and never be queued.
    room.let_go(*(ids := [id, f"{id} too"]))
    for each in engine.start_many("plain", [{}] * 2, ids=ids):
        assert engine.wait(each.id, PATIENCE).status == "completed"


@pytest.mark.parametrize("pools", [{}, {"pools": {"api": {"concurrency": 5}}}], ids=["", "in a pool"])
def test_visits_that_were_lost_twice_run_one_at_a_time_and_beside_no_at_most_once_step(engine, clock, pools):
    room = Room(engine, **pools)
    for id, losses in ("x", 2), ("y", 2), ("lost once", 1):
        engine.start("crash", id=id)
        lose(engine, clock, id, losses, "api" if pools else None)
    with engine.worker(poll=0.01):
        room.comes_to("x", "lost once")
        engine.start("once", id="payout")
        pass_by(engine, room, "first")
        assert executing(engine) == {"x", "lost once"}
        room.let_go("x", "lost once")
        room.comes_to("payout")
        pass_by(engine, room, "second")
        assert executing(engine) == {"payout"}
        room.let_go("payout")
        room.comes_to("y")
        room.let_go("y")
    assert engine.instances(finished=False).count() == 0


def test_a_stream_of_at_most_once_steps_makes_way_for_it(engine, clock):
    room = Room(engine)
    engine.start("once", id="first")
    engine.start("crash", id="x")
    lose(engine, clock, "x", 2)
    with engine.worker(poll=0.01, lease="1h"):
        room.comes_to("first")
        pass_by(engine, room, "one")
        engine.start("once", id="second")
        pass_by(engine, room, "two")
        assert executing(engine) == {"first"}
        room.let_go("first")
        room.comes_to("x")
        room.let_go("x")
        room.comes_to("second")
        room.let_go("second")


def test_the_way_stays_open_until_its_pool_has_a_place(engine, clock):
    room = Room(engine, pools={"api": {"concurrency": 1}})
    engine.start("once", id="first")
    engine.start("crash", id="x")
    lose(engine, clock, "x", 2, "api")
    engine.pause("x")
    engine.start("crash", id="holds the place")
    with engine.worker(poll=0.01, lease="1h"):
        room.comes_to("first", "holds the place")
        engine.resume("x")
        clock.advance(20)
        pass_by(engine, room, "one")
        engine.start("once", id="second")
        room.let_go("first")
        engine.wait("first", PATIENCE)
        pass_by(engine, room, "two")
        assert executing(engine) == {"holds the place"}
        room.let_go("holds the place")
        room.comes_to("x")
        room.let_go("x", "second")


def test_but_not_for_one_that_waits_for_its_pool(engine, clock):
    room = Room(engine, pools={"api": {"concurrency": 1}})
    engine.start("crash", id="x")
    lose(engine, clock, "x", 2, "api")
    engine.start("crash", id="holds the place")
    command(engine._catalog, "holds the place", Wake(slot=Slot("t", 2**60, lambda _: True, "api"), actor="other"))
    engine.start_many("once", [{}] * 3, ids=["a", "b", "c"])
    room.let_go("a", "b", "c")
    engine.worker(concurrency=1).run(until_idle=True)
    assert {each.id for each in engine.instances(finished=False)} == {"x", "holds the place"}


def test_it_still_runs_apart_after_a_resume(engine, clock):
    room = Room(engine)
    engine.start("crash", id="x")
    lose(engine, clock, "x", 10)
    assert engine.get("x").error.type == "WorkerLost"
    engine.resume("x")
    clock.advance(1)
    engine.start("once", id="payout")
    with engine.worker(poll=0.01):
        room.comes_to("x")
        pass_by(engine, room, "first")
        assert executing(engine) == {"x"}
        room.let_go("x", "payout")


def test_one_call_works_them_all_off(engine, clock):
    register(engine, WORK, {"work": Script()})
    for id in "xyz":
        engine.start("p", id=id)
        lose(engine, clock, id, 2)
    run_for(engine, 0)
    assert ([where(engine, id) for id in "xyz"], harness.next_due(engine)) == (
        ["completed done"] * 3,
        float("inf"),
    )

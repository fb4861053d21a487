import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import Engine, admin
from fsm_engine.machine.triggers import Slot, Wake
from fsm_engine.runtime.commands import command
from fsm_engine.testing import run_for
from tests.support.processes import DONE, PATIENCE, Gate, Script, in_flight, register

POOLED = {"a": {"run": "work", "pool": "api", "next": "done"}}


def other(engine, name, work, **top):
    states = {"a": {"run": "work", "next": "done", **({"pool": "api"} if top else {})}, "done": DONE}
    engine.register({"name": name, "initial": "a", "states": states, **top}, {"work": work})


class Crowd:
    """A step that counts how many are in it at once. None leaves until `size` are in."""

    def __init__(self, size):
        self.inside = self.most = 0
        self._lock, self._together = threading.Lock(), threading.Barrier(size, timeout=PATIENCE)

    def __call__(self):
        with self._lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        self._together.wait()
        with self._lock:
            self.inside -= 1


def test_concurrency_is_reached_and_never_passed_across_workers_and_processes(engine, make_engine):
    crowd, pools = Crowd(3), {"api": {"concurrency": 3}}
    engines = [engine, make_engine(), make_engine()]
    for each in engines:
        register(each, POOLED, {"work": crowd}, pools=pools)
        other(each, "q", crowd, pools=pools)
    started = engine.start_many("p", [{}] * 15) + engine.start_many("q", [{}] * 15)
    with engines[0].worker(concurrency=2), engines[1].worker(concurrency=2), engines[2].worker(concurrency=2):
        assert {engine.wait(each.id, PATIENCE).status for each in started} == {"completed"}
    assert crowd.most == 3


def test_a_full_pool_starves_no_other_work(engine):
    gate = Gate()
    register(engine, POOLED, {"work": Script(gate)}, pools={"api": {"concurrency": 1}})
    other(engine, "free", Script())
    engine.start_many("p", [{}] * 120)
    with in_flight(engine, gate):
        assert engine.wait(engine.start("free").id, PATIENCE).status == "completed"
        assert Counter(each.reason for each in engine.instances(process="p")) == {"executing": 1, None: 119}
        assert [(each.name, each.in_flight, each.waiting) for each in engine.stats().pools] == [("api", 1, 119)]
    assert engine.instances(status="completed").count() == 121


def test_a_wide_pool_and_other_work_take_turns(engine):
    order = []
    register(engine, POOLED, {"work": lambda: order.append("p")}, pools={"api": {"concurrency": 100}})
    other(engine, "free", lambda: order.append("free"))
    for process in "p", "free":
        engine.start_many(process, [{}] * 20)
    engine.worker(concurrency=1).run(until_idle=True)
    assert 4 <= order[:12].count("p") <= 8


def test_the_place_of_a_dead_worker_is_freed_when_its_lease_lapses(engine, clock):
    work = Script()
    register(engine, POOLED, {"work": work}, pools={"api": {"concurrency": 1}})
    engine.start_many("p", [{}] * 2, ids=["held", "waiting"])
    with engine._database.read() as transaction:
        offer = Slot("dead", transaction.now + 30_000_000, engine._catalog.repertoire.meets, "api")
    command(engine._catalog, "held", Wake(slot=offer, actor="dead"))
    run_for(engine, "29s")
    assert work.count == 0
    run_for(engine, "3s")
    assert [ctx.instance_id for ctx in work.calls] == ["waiting", "held"]


@pytest.mark.parametrize(("rate", "count", "seconds"), [("2/s", 2, 1), ("40/s", 40, 1), ("30 per minute", 30, 60)])
def test_no_period_holds_more_than_the_rate_across_workers(engine, make_engine, clock, rate, count, seconds):
    times, engines = [], [engine, make_engine()]
    for each in engines:
        register(each, POOLED, {"work": lambda: times.append(clock.now())}, pools={"api": {"rate": rate}})
    engine.start_many("p", [{}] * (count + 6))
    with ThreadPoolExecutor(2) as pool:
        while len(times) < count + 6:
            list(pool.map(Engine.run_until_idle, engines))
            clock.advance(seconds / count / (1 if count == 2 else 0.7))
    spans = [(times[at + count] - times[at]).total_seconds() for at in range(6)]
    assert min(spans) >= seconds
    assert max(spans) < seconds * 1.5


def test_a_rate_is_used_in_full_and_counts_retries(engine, clock):
    times = []

    def work(ctx):
        times.append(clock.now().second)
        assert ctx.attempt > 1

    states = {"a": {**POOLED["a"], "retry": {"delay": 0}}}
    register(engine, states, {"work": work}, pools={"api": {"rate": "1/s"}})
    engine.start_many("p", [{}] * 3)
    run_for(engine, "1m")
    assert times == [0, 1, 2, 3, 4, 5]


def test_new_limits_hold_at_once_for_instances_of_every_revision(engine):
    work = Script()
    register(engine, POOLED, {"work": work}, pools={"api": {"rate": "1/d"}})
    engine.start_many("p", [{}] * 5)
    run_for(engine, "11m")
    assert work.count == 1
    assert "pool 'api'" in engine.run_watchdog()[0].message
    register(engine, POOLED, pools={"api": {"rate": "1/s"}})
    run_for(engine, "4s")
    assert work.count == 5


def test_branches_undos_and_consecutive_steps_each_take_their_place(engine, clock):
    times = []
    step = {"run": "work", "pool": "api", "undo": {"run": "work", "pool": "api"}}
    states = {
        "a": {**step, "next": "b"},
        "b": {**step, "next": "fan"},
        "fan": {"for_each": [1, 2], "do": step, "next": "no"},
        "no": {"end": "cancelled"},
    }
    register(engine, states, {"work": lambda: times.append(clock.now().second)}, pools={"api": {"rate": "1/s"}})
    engine.start("p", id="i")
    run_for(engine, "1m")
    assert (engine.get("i").status, times) == ("cancelled", list(range(8)))


def test_a_paused_or_cancelled_instance_holds_no_place(engine):
    work = Script()
    register(engine, POOLED, {"work": work}, pools={"api": {"concurrency": 1}})
    engine.start_many("p", [{}] * 3, ids=["paused", "cancelled", "free"])
    engine.pause("paused")
    engine.cancel("cancelled")
    engine.run_until_idle()
    engine.resume("paused")
    engine.run_until_idle()
    assert [ctx.instance_id for ctx in work.calls] == ["free", "paused"]


def test_a_step_that_waits_for_a_pool_counts_as_due_work(engine):
    register(engine, POOLED, {"work": Script()}, pools={"api": {"concurrency": 1}})
    started = engine.start("p")
    assert admin.figures.overview(engine).due_since == started.created_at
    engine.run_until_idle()
    assert admin.figures.overview(engine).due_since is None

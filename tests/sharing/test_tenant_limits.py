"""A pool's limits for each tenant."""

import math
from collections import Counter, defaultdict

from fsm_engine.store.queues import pools
from fsm_engine.testing import run_for
from fsm_engine.worker.periodic import periodic_jobs
from tests.effects.bank import eventually
from tests.sharing.test_fairness import RANKED, Rounds, define
from tests.support.processes import Gate, Script, register
from tests.support.sql import execute


def never(job):
    return False


def test_each_tenant_has_its_own_places_across_workers_and_processes(engine):
    pool = {"concurrency": 7, "per_tenant": {"concurrency": 2}}
    for name in "p", "q":
        define(engine, name, pool=pool, **RANKED)
        engine.start_many(name, [{"shop": shop, "priority": n % 2 + 4} for shop in "ab" for n in range(5)])
    workers = [Rounds(engine, slots=3) for _ in range(3)]
    assert sum((each.begun_in(2, "tenant", is_over=never) for each in workers), Counter()) == {"a": 2, "b": 2}
    assert workers[2].agenda.ready_at() == math.inf
    engine.start_many("p", [{"shop": shop} for shop in "ccdd"])
    workers[2].hear_news()
    assert workers[2].begun_in(2, "tenant", is_over=never).total() == 3
    assert engine.stats().pools[0].in_flight == 7


def test_a_freed_place_is_filled_in_the_same_round(engine):
    define(engine, "p", pool={"per_tenant": {"concurrency": 2}}, **RANKED)
    engine.start_many("p", [{}] * 10)
    worker = Rounds(engine, slots=8)
    assert [len(worker.next()) for _ in range(6)] == [2, 2, 2, 2, 2, 0]


def test_instances_with_no_tenant_count_as_one(engine):
    define(engine, "p", pool={"per_tenant": {"concurrency": 2}})
    engine.start_many("p", [{}] * 5)
    worker = Rounds(engine, slots=8)
    assert (worker.begun_in(2, "tenant", is_over=never), worker.agenda.ready_at()) == ({None: 2}, math.inf)


def test_each_tenant_has_its_own_rate_beside_the_pool_s(engine, clock):
    times = defaultdict(list)
    pool = {"rate": "2/s", "per_tenant": {"rate": "1/2s"}}
    define(
        engine, "p", lambda ctx: times[ctx.input["shop"]].append(clock.now().timestamp() % 60), pool=pool, **RANKED
    )
    engine.start_many("p", [{"shop": shop} for shop in "aaabbb"])
    run_for(engine, "10s")
    assert times == {"a": [0, 2, 4], "b": [0.5, 2.5, 4.5]}
    engine.start("p", {"shop": "c"})
    engine.run_until_idle()
    assert execute(engine, "SELECT tenant FROM fsm_pool_tenants") == [("c",)]


def test_the_clean_up_forgets_a_tenant_once_its_rate_lets_it_in_again(engine, clock):
    define(engine, "p", pool={"per_tenant": {"rate": "1/h"}}, **RANKED)
    for shop in "ab":
        engine.start("p", {"shop": shop})
        engine.run_until_idle()
        clock.advance("40m")
    with periodic_jobs(engine._watchdog):
        eventually(lambda: execute(engine, "SELECT tenant FROM fsm_pool_tenants") == [("b",)], "the clean-up")


def test_a_round_reads_the_rates_of_only_the_tenants_at_hand(engine, monkeypatch):
    define(engine, "p", pool={"per_tenant": {"rate": "1/h"}}, **RANKED)
    engine.start_many("p", [{"shop": n} for n in range(300)])
    engine.run_until_idle()
    engine.start_many("p", [{"shop": shop} for shop in (7, 8, "new", "new")])
    saved, save = [], pools.save
    monkeypatch.setattr(pools, "save", lambda *given: saved.append({*given[1].state.paced}) or save(*given))
    assert (Rounds(engine, slots=4).begun_in(2, "tenant"), saved[0]) == ({"new": 1}, {"new"})


def test_a_retry_of_another_tenant_is_on_time_while_one_is_full(engine, clock):
    times = []

    def work(ctx):
        times.append((ctx.input["shop"], clock.now().second))
        assert ctx.input["shop"] == "full" or ctx.attempt > 1

    states = {"a": {"run": "work", "pool": "api", "retry": {"delay": 30, "jitter": 0}, "next": "done"}}
    register(engine, states, {"work": work}, pools={"api": {"per_tenant": {"rate": "1/20s"}}}, **RANKED)
    engine.start_many("p", [{"shop": shop} for shop in ("full", "full", "full", "retries")])
    run_for(engine, "50s")
    assert sorted(times) == [("full", 0), ("full", 20), ("full", 40), ("retries", 0), ("retries", 30)]


def test_an_overdue_attempt_keeps_its_tenant_s_place(engine, clock):
    gate = Gate()
    states = {"a": {"run": "work", "pool": "api", "timeout": 5, "retry": False, "next": "done"}}
    register(
        engine, states, {"work": Script(gate, None)}, pools={"api": {"per_tenant": {"concurrency": 1}}}, **RANKED
    )
    engine.start("p", id="overdue")
    with engine.worker(poll=0.01):
        assert gate.reached.wait(60)
        clock.advance(5)
        assert engine.wait("overdue", 60).error.type == "StepTimeout"
        engine.start("p", id="same")
        assert engine.wait(engine.start("p", {"shop": "other"}).id, 60).status == "completed"
        assert engine.get("same").status == "started"
        gate.opened.set()
        assert engine.wait("same", 60).status == "completed"


def test_new_limits_hold_at_once(engine):
    define(engine, "p", work := Script(), pool={"per_tenant": {"rate": "1/d"}}, **RANKED)
    engine.start_many("p", [{}] * 3)
    run_for(engine, "1m")
    define(engine, "p", work, pool={"per_tenant": {"rate": "1/s"}}, **RANKED)
    assert work.count == 1
    run_for(engine, "3s")
    assert (work.count, engine.stats().pools[0].tenant_rate) == (3, "1/s")

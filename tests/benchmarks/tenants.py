"""What fairness costs: the rate with many tenants beside that with one, and a newcomer's wait behind a backlog."""

import itertools
import statistics
import threading
import time

from fsm_engine import Engine
from tests.benchmarks import ours
from tests.benchmarks.databases import afresh, on_each_database

TENANTS, INSTANCES, ROUNDS, LEAST_SHARE = 10_000, 20_000, 3, 0.8
BACKLOG, SLOTS, STEP_SECONDS = 50_000, 50, 0.02
RANKED = {"tenant": "=input.shop", "priority": "=get(input, 'priority', 5)"}
GATEWAY = {"concurrency": SLOTS, "per_tenant": {"concurrency": SLOTS}, "breaker": True}
SHAPES = {"1 step": (1, None), "5 steps": (5, None), "1 step in a pool with a breaker": (1, GATEWAY)}
NEWCOMERS = {
    "another process": ("refund", {"shop": 0}),
    "another tenant": ("billing", {"shop": 1}),
    "a higher priority": ("billing", {"shop": 0, "priority": 1}),
}


def definition(name, steps, pool):
    chain = ours.chain(steps, name) | RANKED
    if pool:
        chain["states"]["s0"]["pool"], chain["pools"] = "gateway", {"gateway": pool}
    return chain


def rate(url, tenants, steps, pool):
    with Engine(url, notify=[print]) as engine:
        engine.register(definition("billing", steps, pool), {"step": lambda: None})
        engine.start_many("billing", [{"shop": n % tenants} for n in range(INSTANCES)])
        began = time.perf_counter()
        engine.run_until_idle()
        seconds = time.perf_counter() - began
        assert engine.instances(status="completed").count() == INSTANCES
    return INSTANCES * steps / seconds


def waits(url, pool):
    """For each newcomer: how many steps of the backlog were called between its start and its own call."""
    counter, calls, has_begun, found = itertools.count(), {}, threading.Event(), {}

    def step(ctx):
        calls[ctx.instance_id] = calls["last"] = next(counter)
        if calls[ctx.instance_id] > 5 * SLOTS:
            has_begun.set()
        time.sleep(STEP_SECONDS)

    with Engine(url, notify=[print]) as engine:
        for name in "billing", "refund":
            engine.register(definition(name, 1, pool), {"step": step})
        engine.start_many("billing", [{"shop": 0}] * BACKLOG)
        with engine.worker(concurrency=SLOTS):
            assert has_begun.wait(60)
            for name, (process, input) in [*NEWCOMERS.items()] * 5:
                id, before = engine.start(process, input).id, calls["last"]
                engine.wait(id, 60)
                found[name] = max(found.get(name, 0), calls[id] - before - 1)
        assert calls["last"] < BACKLOG / 2
    return found


def compare(name, empty_database):
    print(f"\n{name}")
    met = {}
    for shape, given in SHAPES.items():
        rounds = [[afresh(empty_database, rate, each, *given) for each in (1, TENANTS)] for _ in range(ROUNDS)]
        one, many = map(statistics.median, zip(*rounds, strict=True))
        share = statistics.median(many / one for one, many in rounds)
        print(
            f"{shape}: {one:,.0f} steps/s with one tenant, {many:,.0f} with many, a share of {share:.0%}",
            flush=True,
        )
        met[f"{TENANTS:,} tenants keep {LEAST_SHARE:.0%} of the rate, with {shape}"] = share >= LEAST_SHARE
    for where, pool in ("outside a pool", None), ("in a pool", GATEWAY):
        for who, steps in afresh(empty_database, waits, pool).items():
            print(f"{who}, {where}: called after at most {steps} steps of {BACKLOG:,}", flush=True)
            met[f"{who} begins within two rounds of {SLOTS} slots, {where}"] = steps <= 2 * SLOTS
    return met


if __name__ == "__main__":
    print(f"{INSTANCES:,} instances of one tenant and of {TENANTS:,}; medians of {ROUNDS} rounds")
    on_each_database(compare)

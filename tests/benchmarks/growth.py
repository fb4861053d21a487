"""What more work costs: ten times the instances or the steps, a flood of timers, a large input and a long list.

One process starts the instances and a new one works them off, so the time and the memory are a worker's alone.
"""

import random
import statistics
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from fsm_engine import Engine
from fsm_engine.testing import FakeClock
from fsm_engine.values import size_of
from tests.benchmarks.databases import MOST_MEGABYTES, afresh, in_new_process, on_each_database, own_megabytes
from tests.benchmarks.ours import chain
from tests.benchmarks.sizes import rows
from tests.support.sql import record_statements

ROUNDS, MOST_RATIO, MOST_MORE_MEGABYTES = 3, 12, 5
TIMERS, INPUT_BYTES, INPUT_STEPS = 100_000, 1_000_000, 50
EARLY_TURN, LATE_TURN, MOST_APPEND_RATIO = 100, 1_000, 2
STEPS = {"step": lambda: None}
TIMER = {
    "name": "timer",
    "initial": "wait",
    "states": {"wait": {"after": {"delay": "1s", "to": "done"}}, "done": {"end": "completed"}},
}
LARGE_TIMERS, LARGE_ROWS, MOST_LARGE_MEGABYTES, LONGEST_WAIT = 200, 6_240, 200, 1.0
_GUARDED = {"delay": "1s", "when": "sum(row.price * row.count for row in input.rows) > 0", "to": "done"}
GUARDED_TIMER = TIMER | {"states": TIMER["states"] | {"wait": {"after": _GUARDED}}}


def loop(steps):
    again = [{"when": f"vars.turn < {steps}", "set": {"turn": "=vars.turn + 1"}, "to": "work"}, {"to": "done"}]
    states = {"work": {"run": "step", "next": again}, "done": {"end": "completed"}}
    return {"name": "loop", "vars": {"turn": 1}, "initial": "work", "states": states}


# The smaller and the larger of each: a definition, and how many instances.
TENFOLD = {
    "2,000 instances of 5 steps": [(chain(5), 2_000), (chain(5), 20_000)],
    "a chain of 199 steps": [(chain(199), 1), (chain(1_990), 1)],
    "a loop of 500 steps": [(loop(500), 1), (loop(5_000), 1)],
}


def start(url, definition, count, input=None):
    # A clock that stands still, so that all their timers fall due at one moment, which has just passed.
    with Engine(url, clock=FakeClock(datetime.now(UTC) - timedelta(seconds=1))) as engine:
        engine.register(definition, STEPS)
        engine.start_many(definition["name"], [input] * count)


def work_off(url, definition, count):
    with Engine(url) as engine:
        engine.register(definition, STEPS)
        began, table = time.perf_counter(), engine._catalog.registered[definition["name"]]
        # The work would compile them anyway. That takes its time, but the memory is the definition's.
        for state in table.nodes:
            table._compile(state)
        memory_before = own_megabytes()
        engine.worker().run(until_idle=True)
        seconds = time.perf_counter() - began
        assert engine.instances(status="completed").count() == count
        return seconds, memory_before, own_megabytes()


def measure(empty_database, definition, count):
    """Seconds, and the peak memory before and after the work."""
    with empty_database() as url:
        in_new_process(start, url, definition, count)
        return in_new_process(work_off, url, definition, count)


def medians(empty_database, *cases):
    rounds = [[measure(empty_database, *case) for case in cases] for _ in range(ROUNDS)]
    return [
        [statistics.median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    ]


def beside_large_timers(url, count):
    """The seconds that they take, the longest that a bystander of one step takes meanwhile, and the memory."""
    with Engine(url, notify=[print]) as engine:
        engine.register(GUARDED_TIMER)
        engine.register(chain(1), STEPS)
        began, waits = time.perf_counter(), []
        with engine.worker():
            while engine.instances(process="timer", status="completed").count() < count:
                asked = time.perf_counter()
                engine.wait(engine.start("chain").id, 60)
                waits.append(time.perf_counter() - asked)
                time.sleep(0.05)
        return time.perf_counter() - began, max(waits), own_megabytes()


def compare_large_timers(empty_database):
    """Each has a guard that adds up all the rows of an input of 267 KiB."""
    input, figures = {"rows": rows(LARGE_ROWS)}, []
    for count in LARGE_TIMERS // 10, LARGE_TIMERS:
        with empty_database() as url:
            in_new_process(start, url, GUARDED_TIMER, count, input)
            figures.append(in_new_process(beside_large_timers, url, count))
    (short, _, _), (long, wait, memory) = figures
    print(
        f"{LARGE_TIMERS} guarded timers of {size_of(input) // 1024} KiB: {long:.1f} s ({long / short:.1f}), "
        f"in {memory:.0f} MB; longest bystander {wait * 1e3:.0f} ms"
    )
    return {
        f"ten times the large timers take at most {MOST_RATIO} times as long": long / short <= MOST_RATIO,
        f"large timers drain in under {MOST_LARGE_MEGABYTES} MB": memory < MOST_LARGE_MEGABYTES,
        f"no bystander of large timers takes over {LONGEST_WAIT} s": wait <= LONGEST_WAIT,
    }


def bytes_sent(url):
    """In the parameters of every statement, from the start of an instance with a large input to its end."""
    with Engine(url) as engine, pytest.MonkeyPatch.context() as patch:
        engine.register(chain(INPUT_STEPS), {"step": lambda ctx: len(ctx.input["text"])})
        statements = record_statements(engine, patch)
        id = engine.start("chain", {"text": random.randbytes(INPUT_BYTES // 2).hex()}).id
        engine.run_until_idle()
        assert list(engine.get(id).steps.values()) == [INPUT_BYTES] * INPUT_STEPS
        return sum(len(str(parameters)) for _, parameters in statements)


def appends(url, driver):
    """The median seconds of the turns around the early one and the late one. Each appends 1 KB."""
    times, turns = [], LATE_TURN + 50

    def kilobyte():
        times.append(time.perf_counter())
        return random.randbytes(500).hex()

    with Engine(url) as engine:
        definition = loop(turns)
        work = definition["states"]["work"]
        work["next"][0]["append"] = {"log": "=steps.work"}
        if driver == "fire":
            work.clear()
            work["on"] = {"note": {"append": {"log": "=event.data.text"}}, "stop": "done"}
            definition["vars"] = {}
        engine.register(definition, {"step": kilobyte})
        id = engine.start("loop").id
        engine.run_until_idle()
        for _ in range(turns - len(times)):
            engine.fire(id, "note", {"text": kilobyte()})
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return [statistics.median(gaps[turn - 40 : turn + 40]) for turn in (EARLY_TURN, LATE_TURN)]


def compare(name, empty_database):
    print(f"\n{name:<28}{'seconds':>8}{'x 10':>8}{'ratio':>7}{'MB':>6}{'x 10':>6}")
    met, seconds_of = {}, {}
    for title, cases in TENFOLD.items():
        (short, idle, low), (long, loaded, high) = medians(empty_database, *cases)
        print(f"{title:<28}{short:>8.2f}{long:>8.2f}{long / short:>7.1f}{low:>6.0f}{high:>6.0f}", flush=True)
        met[f"ten times {title} takes at most {MOST_RATIO} times as long"] = long / short <= MOST_RATIO
        # A longer chain is also a larger definition, which is loaded before the work begins.
        met[f"ten times {title} takes no more memory"] = (high - loaded) - (low - idle) <= MOST_MORE_MEGABYTES
        seconds_of[title] = long
    step_rate = 20_000 * 5 / seconds_of["2,000 instances of 5 steps"]
    [(seconds, _, memory)] = medians(empty_database, (TIMER, TIMERS))
    print(
        f"{TIMERS:,} timers: {TIMERS / seconds:,.0f} a second, in {memory:.0f} MB; no-op steps: {step_rate:,.0f}"
    )
    sent = afresh(empty_database, bytes_sent)
    print(f"an input of {INPUT_BYTES:,} bytes through {INPUT_STEPS} steps: {sent:,} bytes sent", flush=True)
    for driver in "steps", "fire":
        early, late = afresh(empty_database, appends, driver)
        print(f"append by {driver}, turns {EARLY_TURN} and {LATE_TURN:,}: {early * 1e3:.1f}, {late * 1e3:.1f} ms")
        met[f"a late append by {driver} takes at most {MOST_APPEND_RATIO} times as long"] = (
            late <= MOST_APPEND_RATIO * early
        )
    return met | {
        **compare_large_timers(empty_database),
        "timers drain as fast as no-op steps": TIMERS / seconds >= step_rate,
        f"timers drain in under {MOST_MEGABYTES} MB": memory < MOST_MEGABYTES,
        "a large input is written once": INPUT_BYTES < sent < 2 * INPUT_BYTES,
    }


if __name__ == "__main__":
    print(f"Growth; medians of {ROUNDS} rounds")
    on_each_database(compare)

"""How soon a call has its effect: until an idle worker in another process begins the step, and `fire` itself."""

import random
import statistics
import time
from itertools import pairwise

from fsm_engine import Engine
from tests.benchmarks import floor
from tests.benchmarks.databases import afresh, on_each_database
from tests.benchmarks.workers import worker_processes

SAMPLES, ROUNDS, FIRED, MOST_FIRE_RATIO = 101, 9, 1_000, 2
MOST_MILLISECONDS = {"SQLite": 60, "PostgreSQL": 20}
TWO_STEPS = {
    "name": "two_steps",
    "initial": "first",
    "states": {
        "first": {"run": "step", "on": {"go": "second"}},
        "second": {"run": "step", "next": "done"},
        "done": {"end": "completed"},
    },
}
EVENTS_ONLY = {
    "name": "events_only",
    "initial": "draft",
    "states": {
        **{state: {"on": {"go": to}} for state, to in pairwise(["draft", "review", "done"])},
        "done": {"end": "completed"},
    },
}


def delays(url):
    """Milliseconds from just before the call until the step begins, for `start` and for `send`."""
    found = {"start": [], "send": []}
    with Engine(url) as engine, worker_processes(url, TWO_STEPS, 1) as began:
        for id in map(str, range(SAMPLES)):
            for call, *arguments in (("start", "two_steps"), ("send", id, "go")):
                # Until the worker is idle again, and at no fixed point in its polling.
                time.sleep(random.uniform(0.05, 0.1))
                called_at = time.time()
                getattr(engine, call)(*arguments, **({"id": id} if call == "start" else {}))
                found[call].append((began.get(timeout=10)[-1] - called_at) * 1000)
    return found


def seconds_a_fire(url):
    with Engine(url) as engine:
        engine.register(EVENTS_ONLY)
        ids = [instance.id for instance in engine.start_many("events_only", [{}] * FIRED)]
        began = time.perf_counter()
        for id in ids:
            engine.fire(id, "go")
        seconds = time.perf_counter() - began
        assert engine.instances(state="review").count() == FIRED
        return seconds / FIRED


def compare(name, empty_database):
    print(f"\n{name}")
    met, most = {}, MOST_MILLISECONDS[name]
    with empty_database() as url:
        for call, samples in delays(url).items():
            print(f"{call} to step: median {statistics.median(samples):.1f} ms, longest {max(samples):.1f} ms")
            met[f"{call} reaches the step in under {most} ms"] = statistics.median(samples) < most
    rounds = [
        (afresh(empty_database, seconds_a_fire), afresh(empty_database, floor.seconds_a_move, FIRED))
        for _ in range(ROUNDS)
    ]
    fire, bare = (statistics.median(seconds) * 1000 for seconds in zip(*rounds, strict=True))
    ratio = statistics.median(fire / bare for fire, bare in rounds)
    print(f"fire: {fire:.2f} ms; a bare update and insert: {bare:.2f} ms; median ratio {ratio:.2f}", flush=True)
    return met | {f"fire costs at most {MOST_FIRE_RATIO} times the bare writes": ratio <= MOST_FIRE_RATIO}


if __name__ == "__main__":
    print(f"Response; medians of {SAMPLES} calls, and of {ROUNDS} rounds of {FIRED:,} for fire")
    on_each_database(compare)

"""One, two and four worker processes on one PostgreSQL, with steps that wait as a call to a service would."""

import time
from collections import Counter
from contextlib import contextmanager

from fsm_engine import Engine
from tests.benchmarks.databases import PROCESSES, on_each_database
from tests.benchmarks.ours import chain
from tests.support.sql import execute

INSTANCES, STEPS, SLEEP, SLOTS, LEAST_GAIN = 800, 5, 0.1, 20, 3.4


def work(url, definition, sleep, options, ready, began, stopping):
    def step(ctx):
        began.put((ctx.instance_id, ctx.state, time.time()))
        time.sleep(sleep)

    with Engine(url, notify=[print]) as engine:
        engine.register(definition, {"step": step})
        with engine.worker(**options):
            ready.wait()
            stopping.wait()


@contextmanager
def worker_processes(url, definition, count, sleep=0, **options):
    """Yields a queue on which each step, as it begins, puts its instance, its state and the time."""
    signals = ready, began, stopping = PROCESSES.Barrier(count + 1), PROCESSES.Queue(), PROCESSES.Event()
    processes = [
        PROCESSES.Process(target=work, args=(url, definition, sleep, options, *signals)) for _ in range(count)
    ]
    for process in processes:
        process.start()
    try:
        ready.wait(60)
        yield began
    finally:
        stopping.set()
        for process in processes:
            process.join(60)
            process.kill()


def rate_and_deadlocks(url, count):
    with Engine(url) as engine:
        with worker_processes(url, chain(STEPS), count, SLEEP, concurrency=SLOTS) as began:
            began_at = time.time()
            engine.start_many("chain", [{}] * INSTANCES)
            calls = Counter(began.get(timeout=60)[:2] for _ in range(INSTANCES * STEPS))
        assert len(calls) == INSTANCES * STEPS and began.empty()
        ended = [instance.updated_at.timestamp() for instance in engine.instances(status="completed")]
        assert len(ended) == INSTANCES and engine.verify() == []
        # A session reports its counts when it ends, as the workers' have.
        [(deadlocks,)] = execute(
            engine, "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
        )
    return INSTANCES * STEPS / (max(ended) - began_at), deadlocks


def compare(name, empty_database):
    if name == "SQLite":
        return {}
    rates, deadlocks = {}, 0
    for count in (1, 2, 4):
        with empty_database() as url:
            rates[count], found = rate_and_deadlocks(url, count)
        deadlocks += found
        print(f"{count}: {rates[count]:,.0f} steps/s, {rates[count] / rates[1]:.2f} times one; {found} deadlocks")
    return {
        f"four workers do {LEAST_GAIN} times as much": rates[4] / rates[1] >= LEAST_GAIN,
        "no deadlock": not deadlocks,
    }


if __name__ == "__main__":
    print(f"Worker processes with {SLOTS} slots each, on {INSTANCES} instances of {STEPS} steps of {SLEEP} s")
    on_each_database(compare)

"""A worker beside a million waiting and a million finished instances: its rate, and what it costs when idle."""

import statistics
import time

from fsm_engine import Engine
from fsm_engine.worker.periodic import CLEAN_UP_SECONDS
from tests.benchmarks import ours
from tests.benchmarks.copies import multiply, vacuum
from tests.benchmarks.databases import afresh, in_new_process, on_each_database, own_megabytes
from tests.benchmarks.workloads import WORKLOADS

EACH, ORIGINALS, ROUNDS = 1_000_000, 5_000, 9
LEAST_SHARE, MOST_IDLE_LOAD, MOST_IDLE_MEGABYTES = 0.8, 0.01, 120
# With a timer, so that each is in the index that workers claim from.
WAITING = {
    "name": "waiting",
    "initial": "review",
    "states": {
        "review": {"on": {"approve": "done"}, "after": {"delay": "30d", "to": "done"}},
        "done": {"end": "completed"},
    },
}


def fill(url):
    with Engine(url) as engine:
        engine.register(WAITING)
        engine.register(ours.chain(1, "finished"), {"step": lambda: None})
        for process in ("waiting", "finished"):
            engine.start_many(process, [{}] * ORIGINALS)
        engine.run_until_idle()
        multiply(engine, 2 * ORIGINALS, EACH // ORIGINALS)
        assert [engine.instances(status=status).count() for status in ("paused", "completed")] == [EACH, EACH]
        vacuum(engine)


def rate(url):
    with Engine(url, notify=[print]) as engine:
        return ours.rate_on(engine, WORKLOADS[1])


def idle(url):
    """The share of a core, over a span in which each periodic job runs, and the peak memory."""
    with Engine(url, notify=[print]) as engine:
        engine.register(ours.chain(1, "finished"), {"step": lambda: None})
        with ours.settled_worker(engine):
            began = time.process_time()
            time.sleep(CLEAN_UP_SECONDS + 1)
            return (time.process_time() - began) / (CLEAN_UP_SECONDS + 1), own_megabytes()


def compare(name, empty_database):
    with empty_database() as url:
        in_new_process(fill, url)
        load, memory = in_new_process(idle, url)
        rounds = [(afresh(empty_database, rate), in_new_process(rate, url)) for _ in range(ROUNDS)]
    empty, crowded = map(statistics.median, zip(*rounds, strict=True))
    share = statistics.median(crowded / empty for empty, crowded in rounds)
    print(
        f"\n{name}\nsteps/s: {empty:,.0f} when empty, {crowded:,.0f} when crowded, a median share of {share:.0%}"
    )
    print(f"idle worker: {load:.2%} of a core, {memory:.0f} MB", flush=True)
    return {
        f"a crowded database keeps {LEAST_SHARE:.0%} of the rate": share >= LEAST_SHARE,
        f"an idle worker takes under {MOST_IDLE_LOAD:.0%} of a core": load < MOST_IDLE_LOAD,
        f"an idle worker stays under {MOST_IDLE_MEGABYTES} MB": memory < MOST_IDLE_MEGABYTES,
    }


if __name__ == "__main__":
    print(f"Beside {EACH:,} waiting and {EACH:,} finished instances; medians of {ROUNDS} rounds")
    on_each_database(compare)

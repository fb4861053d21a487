"""Many async steps at once in one worker, and how busy a saturated pool is kept."""

import asyncio
import statistics
import time

from fsm_engine import Engine
from tests.benchmarks.databases import afresh, on_each_database, own_megabytes

WAITING, MOST_MEGABYTES = 1_000, 200
PLACES, STEP_SECONDS, STEPS, ROUNDS, LEAST_BUSY = 3, 0.05, 600, 3, 0.9


def one_step(**options):
    states = {"a": {"run": "work", "next": "done", **options}, "done": {"end": "completed"}}
    return {"name": "p", "initial": "a", "states": states}


async def all_wait_at_once(engine):
    everyone = asyncio.Barrier(WAITING)

    async def work():
        await everyone.wait()

    engine.register(one_step(timeout="1m", retry=False), {"work": work})
    started = await engine.aio.start_many("p", [{}] * WAITING)
    async with engine.aio.worker(concurrency=WAITING):
        assert {(await engine.aio.wait(each.id)).status for each in started} == {"completed"}


def async_steps(url):
    """The peak memory. No step ends until all are waiting."""
    with Engine(url, notify=[print]) as engine:
        asyncio.run(all_wait_at_once(engine))
    return own_megabytes()


def busy_share(url):
    """The time spent inside steps, over the time that the pool's places had from the first step to the last."""
    spans = []

    def work():
        began = time.perf_counter()
        time.sleep(STEP_SECONDS)
        spans.append((began, time.perf_counter()))

    with Engine(url, notify=[print]) as engine:
        engine.register({**one_step(pool="api"), "pools": {"api": {"concurrency": PLACES}}}, {"work": work})
        engine.start_many("p", [{}] * STEPS)
        engine.run_until_idle()
    assert len(spans) == STEPS
    assert all(sum(began <= at < ended for began, ended in spans) <= PLACES for at, _ in spans)
    whole = max(ended for _, ended in spans) - min(began for began, _ in spans)
    return sum(ended - began for began, ended in spans) / whole / PLACES


def measure(name, empty_database):
    memory = afresh(empty_database, async_steps)
    share = statistics.median(afresh(empty_database, busy_share) for _ in range(ROUNDS))
    print(f"\n{name}\n{WAITING:,} async steps waiting at once: {memory:.0f} MB\nthe pool is {share:.1%} busy")
    return {
        f"{WAITING:,} async steps stay under {MOST_MEGABYTES} MB": memory < MOST_MEGABYTES,
        f"a saturated pool is {LEAST_BUSY:.0%} busy": share >= LEAST_BUSY,
    }


if __name__ == "__main__":
    print(f"A pool of {PLACES} with {STEPS} steps of {STEP_SECONDS * 1000:.0f} ms; the median of {ROUNDS} rounds")
    on_each_database(measure)

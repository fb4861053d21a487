"""Steps per second for 1,000 instances of five no-op steps, beside a bare commit loop.

Each measurement has a new process and a new database, with full durability. The engine is timed from
the first start to the last durable completion, with the default worker. Exits 1 if a target is missed.
"""

import multiprocessing
import resource
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.store.tables import AUDIT, INSTANCES
from tests.benchmarks.databases import MOST_MEGABYTES, megabytes, on_each_database

INSTANCE_COUNT, STEP_COUNT, ROUNDS = 1_000, 5, 5
STATES = {f"s{n}": {"run": "nothing", "next": f"s{n + 1}"} for n in range(STEP_COUNT)}
DEFINITION = {"name": "bench", "initial": "s0", "states": {**STATES, f"s{STEP_COUNT}": {"end": "completed"}}}


def bare_loop(url):
    """One version-checked update and one audit row for each commit, on one connection, in the engine's tables."""
    with Engine(url) as engine:
        engine.register(DEFINITION, {"nothing": lambda: None})
        engine.start_many("bench", [{}] * INSTANCE_COUNT)
    update = INSTANCES.update().where(
        INSTANCES.c.uid == sa.bindparam("found_uid"), INSTANCES.c.version == sa.bindparam("expected")
    )
    insert = AUDIT.insert()
    with sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:")).connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA synchronous = FULL")
        uids = connection.scalars(sa.select(INSTANCES.c.uid)).all()
        began = time.perf_counter()
        for uid in uids:
            for version in range(1, STEP_COUNT + 1):
                moved = {"found_uid": uid, "expected": version, "version": version + 1, "state": f"s{version}"}
                assert connection.execute(update, moved).rowcount == 1
                record = {"instance_uid": uid, "version": version + 1, "at": 0, "trigger": "next", "detail": "{}"}
                connection.execute(
                    insert, {**record, "to_state": f"s{version}", "to_status": "running", "actor": "-"}
                )
                connection.commit()
        return time.perf_counter() - began


def engine_run(start, url):
    calls = []
    with Engine(url) as engine:
        engine.register(DEFINITION, {"nothing": lambda ctx: calls.append((ctx.instance_id, ctx.state))})
        began = time.perf_counter()
        start(engine)
        engine.worker().run(until_idle=True)
        seconds = time.perf_counter() - began
        assert engine.instances(status="completed").count() == INSTANCE_COUNT
        assert list(Counter(calls).values()) == [1] * (INSTANCE_COUNT * STEP_COUNT)
        assert engine.verify() == []
    return seconds


def start_each(engine):
    for _ in range(INSTANCE_COUNT):
        engine.start("bench")


def start_many(engine):
    engine.start_many("bench", [{}] * INSTANCE_COUNT)


WORKLOADS = {
    "bare Core loop": bare_loop,
    "engine, start": partial(engine_run, start_each),
    "engine, start_many": partial(engine_run, start_many),
}


def measure(workload, url):
    """Steps per second, and the process's peak memory in MB."""
    rate = INSTANCE_COUNT * STEP_COUNT / WORKLOADS[workload](url)
    return rate, megabytes(resource.getrusage(resource.RUSAGE_SELF))


def compare(name, empty_database):
    rounds = {workload: [] for workload in WORKLOADS}
    for _ in range(ROUNDS):
        for workload, results in rounds.items():
            with empty_database() as url, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results.append(process.submit(measure, workload, url).result())
    print(f"\n{name:<20} {'steps/s':>8} {'(range)':>15} {'x loop':>7} {'peak MB':>8}")
    ratios, peaks = {}, {}
    for workload, results in rounds.items():
        rates = [rate for rate, _ in results]
        loop_rates = [rate for rate, _ in rounds["bare Core loop"]]
        ratios[workload] = statistics.median(rate / loop for rate, loop in zip(rates, loop_rates, strict=True))
        peaks[workload] = max(peak for _, peak in results)
        spread = f"({min(rates):,.0f}-{max(rates):,.0f})"
        figures = (
            f"{statistics.median(rates):>8,.0f} {spread:>15} {ratios[workload]:>7.2f} {peaks[workload]:>8.0f}"
        )
        print(f"{workload:<20} {figures}", flush=True)
    return {
        "start_many beats the loop": ratios["engine, start_many"] > 1,
        f"the worker stays under {MOST_MEGABYTES} MB": max(peaks.values()) < MOST_MEGABYTES,
    }


if __name__ == "__main__":
    print(f"{INSTANCE_COUNT:,} instances of {STEP_COUNT} no-op steps; medians of {ROUNDS} rounds")
    on_each_database(compare)

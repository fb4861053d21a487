"""DBOS Transact's side of the benchmark.

Threads call workflows directly, which spares DBOS its queue and its handles. That is also its fastest way to start
many: enqueuing them in one transaction is no faster.
"""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from tests.benchmarks.workloads import Work

NAME, PACKAGE, DATABASES = "DBOS", "dbos", ("SQLite", "PostgreSQL")


class Settings(NamedTuple):
    threads: int
    connections: int


def as_given(workload):
    return replace(workload, starts_at_once=False)


def choices(database, workload):
    if workload.one_by_one:
        return [Settings(1, 3)]
    if workload.at_a_time:
        # On PostgreSQL, DBOS cannot start with a single connection.
        return [
            Settings(workload.at_a_time, count) for count in ((1, 2, 8) if database == "SQLite" else (3, 4, 8))
        ]
    return [Settings(count, count + 2) for count in ((1, 2) if database == "SQLite" else (2, 4, 8))]


def rate(url, workload, settings):
    from dbos import DBOS

    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            # DBOS takes the default, which must be as durable as ours.
            assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "log_level": "ERROR",
            "sys_db_pool_size": settings.connections,
            "db_engine_kwargs": {"pool_pre_ping": False, "pool_use_lifo": True},
        }
    )
    work = Work(workload)
    steps = {name: DBOS.step(name=name)(step) for name, step in work.steps.items()}

    @DBOS.workflow()
    def workflow(input):
        return work.as_code(input, lambda name, *arguments: steps[name](*arguments))

    DBOS.launch()
    try:
        with ThreadPoolExecutor(settings.threads) as threads:
            began = time.perf_counter()
            list(threads.map(workflow, work.inputs))
            seconds = time.perf_counter() - began
        work.check([each.output for each in DBOS.list_workflows(status="SUCCESS", load_input=False)])
    finally:
        DBOS.destroy()
    return workload.calls / seconds

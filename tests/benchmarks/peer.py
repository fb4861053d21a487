"""DBOS Transact's side of the benchmark."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.benchmarks.workloads import Steps


def rate(url, workload, in_flight, connections):
    """Each of `in_flight` threads calls workflows directly, which spares DBOS its queue and its handles."""
    from dbos import DBOS

    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            # DBOS takes the default, which must be as durable as ours.
            assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
    steps = Steps(workload)
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "log_level": "ERROR",
            "sys_db_pool_size": connections,
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )

    @DBOS.step()
    def step(instance, number):
        steps.run(instance, number)

    @DBOS.workflow()
    def workflow(instance):
        for number in range(workload.steps):
            step(instance, number)

    DBOS.launch()
    try:
        with ThreadPoolExecutor(in_flight) as threads:
            began = time.perf_counter()
            list(threads.map(workflow, range(workload.instances)))
            seconds = time.perf_counter() - began
        assert (
            len(DBOS.list_workflows(status="SUCCESS", load_input=False, load_output=False)) == workload.instances
        )
    finally:
        DBOS.destroy()
    steps.check_each_ran_once()
    return workload.calls / seconds

"""Absurd's side of the benchmark.

Each worker thread has a client and a connection of its own, which is faster than the threads of one client or than
asyncio. Absurd has no call that starts many, but it can spawn them all in one transaction.
"""

import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from decimal import Decimal
from typing import NamedTuple

from tests.benchmarks.workloads import Work

NAME, PACKAGE, DATABASES = "Absurd", "absurd-sdk", ("PostgreSQL",)
POLL_SECONDS = 0.02


class Settings(NamedTuple):
    threads: int
    claims_at_once: int
    spawns_first: bool = True
    """Whether the workers wait for the last spawn, so as not to compete with it."""


def as_given(workload):
    return workload


def choices(database, workload):
    if workload.one_by_one:
        return [Settings(1, 1)]
    if workload.at_a_time:
        return [Settings(workload.at_a_time, 2), Settings(workload.at_a_time, 10)]
    waiting = [Settings(threads, 25) for threads in (2, 4, 8)]
    return waiting if workload.starts_at_once else [*waiting, Settings(2, 25, spawns_first=False)]


class Worker:
    def __init__(self, client, work):
        self.client, self.work, self.tasks = client, work, 0
        client.register_task("task")(self._task)

    def _task(self, input, ctx):
        def run(name, *arguments):
            return ctx.step(name, lambda: as_json(self.work.steps[name](*arguments)))

        self.tasks += 1
        return self.work.as_code(input, run)

    def drain(self, batch_size, all_spawned):
        """The loop of `start_worker`, but it ends with the work and not a poll later."""
        while True:
            is_last_look, before = all_spawned.is_set(), self.tasks
            self.client.work_batch(batch_size=batch_size)
            if self.tasks == before:
                if is_last_look:
                    return
                all_spawned.wait(POLL_SECONDS)


def as_json(result):
    return result and {key: str(value) if isinstance(value, Decimal) else value for key, value in result.items()}


def rate(url, workload, settings):
    import psycopg
    from absurd_sdk import Absurd
    from absurdctl import BUNDLED_SCHEMA_SQL

    work = Work(workload)
    inputs = json.loads(json.dumps(work.inputs, default=str))
    with psycopg.connect(url, autocommit=True) as connection, ExitStack() as clients:
        # What `absurdctl init` applies, without needing psql.
        connection.execute(BUNDLED_SCHEMA_SQL)
        caller = Worker(Absurd(connection), work).client
        caller.create_queue()
        workers = [Worker(clients.enter_context(closing(Absurd(url))), work) for _ in range(settings.threads)]
        began = time.perf_counter()
        if workload.one_by_one:
            for input in inputs:
                caller.spawn("task", input)
                caller.work_batch()
        else:
            together = connection.transaction() if workload.starts_at_once else nullcontext()
            spawn_and_drain(caller, together, inputs, workers, settings)
        seconds = time.perf_counter() - began
        completed = connection.execute("SELECT completed_payload FROM absurd.t_default WHERE state = 'completed'")
        work.check([output for (output,) in completed])
    return workload.calls / seconds


def spawn_and_drain(caller, together, inputs, workers, settings):
    all_spawned = threading.Event()
    # A larger claim would leave some threads with nothing.
    batch_size = min(settings.claims_at_once, math.ceil(len(inputs) / len(workers)))

    def drain(worker):
        if settings.spawns_first:
            all_spawned.wait()
        worker.drain(batch_size, all_spawned)

    with ThreadPoolExecutor(len(workers)) as threads:
        drained = threads.map(drain, workers)
        try:
            with together:
                for input in inputs:
                    caller.spawn("task", input)
        finally:
            all_spawned.set()
        list(drained)

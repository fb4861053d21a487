"""What the benchmarks share: empty databases of each kind, and the verdict."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import psycopg

from tests.support import postgres

DATABASES = ("SQLite", "PostgreSQL")
MOST_MEGABYTES = 150
PROCESSES = multiprocessing.get_context("spawn")


def megabytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def empty_sqlite():
    # Not the temporary folder, which is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        yield f"sqlite:///{folder}/fsm.db"


def own_megabytes():
    return megabytes(resource.getrusage(resource.RUSAGE_SELF))


def in_new_process(measure, *arguments):
    with ProcessPoolExecutor(1, PROCESSES) as process:
        return process.submit(measure, *arguments).result()


def afresh(empty_database, measure, *arguments):
    """`measure(url, *arguments)`, with a process and a database of its own."""
    with empty_database() as url:
        return in_new_process(measure, url, *arguments)


def each_database(names=DATABASES):
    """The name of each kind that can be had, and what makes an empty database of it."""
    if "SQLite" in names:
        yield "SQLite", empty_sqlite
    if "PostgreSQL" not in names:
        return
    if not postgres.is_available():
        print(f"\nSkipped: {postgres.MISSING}")
        return
    with postgres.server_url() as server:
        with postgres.empty_database(server) as url, psycopg.connect(url) as connection:
            for setting in ("fsync", "synchronous_commit"):
                assert connection.execute(f"SHOW {setting}").fetchone() != ("off",), f"{setting} is off"
        yield "PostgreSQL", partial(postgres.empty_database, server)


def on_each_database(benchmark):
    """`benchmark(name, empty_database)` returns whether each of its targets is met. Exits 1 if one is not."""
    verdicts = {name: benchmark(name, empty_database) for name, empty_database in each_database()}
    conclude([f"{name}: {target}" for name, met in verdicts.items() for target in met if not met[target]])


def conclude(missed):
    print("".join(f"\nMISSED {target}" for target in missed) or "\nEvery target measured is met.")
    sys.exit(1 if missed else 0)

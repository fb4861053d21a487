"""What the benchmarks share: empty databases of each kind, and the verdict."""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from tests.support import postgres

MOST_MEGABYTES = 150


def megabytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def empty_sqlite():
    # Not the temporary folder, which is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        yield f"sqlite:///{folder}/fsm.db"


def in_new_process(empty_database, measure, *arguments):
    """`measure(url, *arguments)`, with a process and a database of its own."""
    with empty_database() as url, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, url, *arguments).result()


def on_each_database(benchmark):
    """`benchmark(name, empty_database)` returns whether each of its targets is met. Exits 1 if one is not."""
    verdicts = {"SQLite": benchmark("SQLite", empty_sqlite)}
    if postgres.is_available():
        with postgres.server_url() as server:
            verdicts["PostgreSQL"] = benchmark("PostgreSQL", partial(postgres.empty_database, server))
    else:
        print(f"\nSkipped: {postgres.MISSING}")
    missed = [f"{name}: {target}" for name, met in verdicts.items() for target in met if not met[target]]
    print("".join(f"\nMISSED {target}" for target in missed) or "\nEvery target measured is met.")
    sys.exit(1 if missed else 0)

"""The jobs that run by the clock beside a worker, or alone: the watchdog and the clean-up."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from queue import SimpleQueue

from fsm_engine.errors import StorageError
from fsm_engine.runtime.pruning import prune
from fsm_engine.store.alerts import stamps
from fsm_engine.store.db.database import Database
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.worker.signals import stop_on_signal

log = logging.getLogger("fsm_engine.watchdog")

WATCHDOG_SECONDS = 30.0
CLEAN_UP_SECONDS = 60.0


@contextmanager
def periodic_jobs(watchdog: Watchdog, *, in_worker: bool = False) -> Iterator[None]:
    """Each runs at once, and then at its interval. The scheduler stores nothing: due times are in our tables."""
    from apscheduler.schedulers.background import BackgroundScheduler

    if watchdog.only_logs:
        log.warning("no notification sink is set, so alerts are only logged; see FSM_NOTIFY")
    stopping = threading.Event()

    def clean_up() -> None:
        if deleted := prune(watchdog.catalog.database, stopping=stopping):
            log.info("deleted %d instances that were past their `keep_for`", deleted)

    jobs = {
        "the watchdog": (WATCHDOG_SECONDS, lambda: watchdog.run_in_background(stopping)),
        "the clean-up": (CLEAN_UP_SECONDS, clean_up),
    }
    if in_worker:
        jobs["the worker's sign of life"] = (WATCHDOG_SECONDS, lambda: note_worker(watchdog.catalog.database))
    # By default a job that is more than a second late is dropped.
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    for name, (seconds, job) in jobs.items():
        scheduler.add_job(
            _run, "interval", [name, job], name=name, seconds=seconds, next_run_time=datetime.now(UTC)
        )
    scheduler.start()
    try:
        yield
    finally:
        stopping.set()
        scheduler.shutdown()
        # What a slow sink has not confirmed by then is delivered again later.
        watchdog.await_deliveries(2)


def note_worker(database: Database) -> None:
    """Apart from the rounds, or all workers would wait for this one row."""
    with database.write() as transaction:
        stamps.put(transaction, "worker")


def _run(name: str, job: Callable[[], None]) -> None:
    try:
        job()
    except StorageError as error:
        log.warning("%s must wait for the database: %s", name, error)


def run_until_signalled(watchdog: Watchdog) -> None:
    stop: SimpleQueue[None] = SimpleQueue()
    with stop_on_signal(lambda: stop.put(None)), periodic_jobs(watchdog):
        log.info("watchdog started")
        stop.get()

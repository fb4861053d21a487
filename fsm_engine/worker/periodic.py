"""The jobs that run by the clock beside a worker, or alone: the watchdog and the clean-up."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

# Not on first use: once the main thread has returned, it can no longer be imported.
from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from fsm_engine.clock import SECOND
from fsm_engine.errors import StorageError
from fsm_engine.runtime.maintenance.erasing import Scrubber, erase_due
from fsm_engine.runtime.maintenance.pruning import (
    forget_erased_members_of_feeds,
    forget_idle_tenants,
    forget_old_receipts,
    forget_what_send_to_is_done_with,
    prune,
)
from fsm_engine.support.polling import polls
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.worker.signals import stop_on_signal

log = logging.getLogger("fsm_engine.watchdog")

WATCHDOG_SECONDS = 30.0
CLEAN_UP_SECONDS = 60.0


@contextmanager
def periodic_jobs(watchdog: Watchdog) -> Iterator[None]:
    """Each runs at once, and then at its interval. The scheduler stores nothing: due times are in our tables."""
    if watchdog.only_logs:
        log.warning("no notification sink is set, so alerts are only logged; see FSM_NOTIFY")
    stopping = threading.Event()

    scrubber = Scrubber(watchdog.catalog.backend)

    def clean_up() -> None:
        erase_due(watchdog.catalog, stopping=stopping)
        if deleted := prune(watchdog.catalog.database, stopping=stopping):
            log.info("deleted %d instances that were past their `keep_for`", deleted)
        forget_old_receipts(watchdog.catalog.database, stopping)
        forget_what_send_to_is_done_with(watchdog.catalog.database, stopping)
        forget_erased_members_of_feeds(watchdog.catalog.database)
        forget_idle_tenants(watchdog.catalog.database)
        scrubber.run_if_affordable()

    jobs = {
        "the watchdog": (WATCHDOG_SECONDS, lambda: watchdog.run_in_background(stopping)),
        "the clean-up": (CLEAN_UP_SECONDS, clean_up),
    }
    with ExitStack() as ending:
        # What a slow sink has not confirmed by then is delivered again later.
        ending.callback(watchdog.await_deliveries, 2 * SECOND)
        for name, (seconds, job) in jobs.items():
            ending.callback(_repeat(name, seconds, job).shutdown)
        ending.callback(stopping.set)
        yield


def _repeat(name: str, seconds: float, job: Callable[[], None]) -> BackgroundScheduler:
    """On its scheduler's own thread, since a thread pool takes no work once the main thread has returned."""
    # By default a job that is more than a second late is dropped.
    scheduler = BackgroundScheduler(
        timezone=UTC, executors={"default": DebugExecutor()}, job_defaults={"misfire_grace_time": None}
    )
    scheduler.add_job(_run, "interval", [name, job], name=name, seconds=seconds, next_run_time=datetime.now(UTC))
    scheduler.start()
    return scheduler


def _run(name: str, job: Callable[[], None]) -> None:
    try:
        job()
    except StorageError as error:
        log.warning("%s must wait for the database: %s", name, error)


def run_until_signalled(watchdog: Watchdog, meanwhile: Callable[[], None] = lambda: None) -> None:
    with stop_on_signal(lambda: None) as caught, periodic_jobs(watchdog):
        log.info("watchdog started")
        # On Windows, Ctrl-C does not end a wait for a lock or a queue.
        for _ in polls(None):
            if caught:
                return
            meanwhile()

"""The worker as its owner sees it."""

import logging
import signal
import threading
from contextlib import nullcontext
from typing import Self

from fsm_engine.runtime.catalog import Catalog
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.worker.loop import Loop, Settings
from fsm_engine.worker.periodic import note_worker, periodic_jobs
from fsm_engine.worker.signals import stop_on_signal

log = logging.getLogger("fsm_engine.worker")


class Worker:
    """Runs steps, timers, the watchdog and the clean-up: in `run()`, or in the background of a `with` block."""

    def __init__(self, catalog: Catalog, settings: Settings, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._catalog = catalog
        self._settings = settings
        self._loop = Loop(catalog, settings, until_idle=False)
        self._thread: threading.Thread | None = None

    def run(self, *, until_idle: bool = False) -> None:
        """Work until `stop()`, SIGTERM or Ctrl-C; with `until_idle`, also until nothing is due or in flight."""
        if until_idle:
            self._loop = Loop(self._catalog, self._settings, until_idle=True)
            note_worker(self._catalog.database)
        jobs = nullcontext() if until_idle else periodic_jobs(self._watchdog, in_worker=True)
        try:
            with stop_on_signal(self.stop), jobs:
                log.info("worker started, with %d slots", self._settings.concurrency)
                self._loop.run()
        finally:
            self._loop = Loop(self._catalog, self._settings, until_idle=False)
        log.info("worker stopped")

    def stop(self) -> None:
        """Begin nothing more. The attempts in flight end and are checkpointed, and then `run` returns."""
        self._loop.stop()

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.run, name="fsm-worker", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._thread and self._thread.is_alive():
            self.stop()
            self._thread.join()


def run_until_idle(catalog: Catalog, settings: Settings) -> None:
    loop = Loop(catalog, settings, until_idle=True)
    with stop_on_signal(loop.stop) as caught:
        loop.run()
    # The caller's code goes on after this, so the signal is still owed its effect.
    for number in caught:
        signal.raise_signal(number)

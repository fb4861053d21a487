"""What a server does for external workers, which only run steps: timers, lapsed leases, branches and schedules."""

import logging
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Self

from fsm_engine.definition.branches import steps_of
from fsm_engine.errors import StorageError
from fsm_engine.machine.table import Table
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import revisions
from fsm_engine.support.threads import in_a_thread
from fsm_engine.worker.external.processes import ExternalProcesses
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.presence import Presence
from fsm_engine.worker.settings import Settings

log = logging.getLogger("fsm_engine.worker")

_BETWEEN_LOOKS = 0.5


class Minder:
    """A worker with no step functions. It starts only once some process has an external step.

    Of each such process that needs no function at all, it puts a revision in force, as any worker does.
    """

    def __init__(self, engines: Catalog, settings: Settings) -> None:
        self._engines = engines
        self._catalog = catalog = Catalog(engines.backend, engines.limits)
        self._processes = processes = ExternalProcesses(catalog)
        own = replace(settings, presence=Presence(catalog), minds=lambda: processes.names)
        self._loop = Loop(catalog, own, until_idle=False)
        self._running: Future[None] | None = None
        self._look_at = 0.0
        self._must_adopt = False
        """It outlasts a look that the database has cut short."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._running:
            self._loop.stop()
            self._running.result()

    def look(self) -> None:
        """To be called often. It raises what the worker has failed with."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _BETWEEN_LOOKS
        # The watchdog tells of an outage.
        with suppress(StorageError), self._catalog.database.read() as transaction:
            self._must_adopt |= self._processes.refresh(transaction)
            if self._must_adopt:
                self._catalog.adopt(self._without_functions(transaction))
                self._must_adopt = False
        if self._running and self._running.done():
            self._running.result()
        elif self._processes.names and not self._running:
            log.info("firing the timers of the processes that have external steps")
            self._running = in_a_thread(self._loop.run, Future())

    def _without_functions(self, transaction: Transaction) -> dict[str, Table]:
        """The revision that this program has loaded, or else the newest."""
        tables = {}
        for name in self._processes.names:
            loaded = self._engines.registered.get(name)
            if revision := loaded.revision if loaded else revisions.newest(transaction, name):
                with suppress(StorageError):
                    tables[name] = self._catalog.table(transaction, name, revision)
        return {name: each for name, each in tables.items() if not steps_of(each.definition, external=False)}

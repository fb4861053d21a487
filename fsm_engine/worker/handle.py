"""The worker as its owner sees it."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import Self

from fsm_engine.runtime.catalog import Catalog
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.worker.loop import Loop, Settings
from fsm_engine.worker.periodic import note_worker, periodic_jobs
from fsm_engine.worker.signals import stop_on_signal

log = logging.getLogger("fsm_engine.worker")


class Worker:
    """Runs steps, timers, schedules, the watchdog and the clean-up: in `run()`, or behind a `with` block.

    Behind `async with`, async steps run on the caller's event loop, and so can use its clients.
    """

    def __init__(self, catalog: Catalog, settings: Settings, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._catalog = catalog
        self._settings = settings
        self._ready_loop(settings)
        self._background: Future[None] | None = None

    def _ready_loop(self, settings: Settings, *, until_idle: bool = False) -> None:
        """Ahead of `run`, so that a `stop` which comes first is not lost."""
        self._loop, self._pid = Loop(self._catalog, settings, until_idle=until_idle), os.getpid()

    def run(self, *, until_idle: bool = False) -> None:
        """Work until `stop()`, SIGTERM or Ctrl-C; with `until_idle`, also until nothing is due or in flight."""
        # A loop made before a fork has the parent's name and tokens.
        if until_idle or self._pid != os.getpid():
            self._ready_loop(self._settings, until_idle=until_idle)
        if until_idle:
            note_worker(self._catalog.database)
        jobs = nullcontext() if until_idle else periodic_jobs(self._watchdog, in_worker=True)
        try:
            with stop_on_signal(self.stop), jobs:
                log.info("worker started, with %d slots", self._settings.concurrency)
                self._loop.run()
        finally:
            self._ready_loop(self._settings)
        log.info("worker stopped")

    def stop(self) -> None:
        """Begin nothing more. The attempts in flight end and are checkpointed, and then `run` returns."""
        self._loop.stop()

    def __enter__(self) -> Self:
        self._ready_loop(self._settings)
        self._background = _in_a_thread(self._run_and_tell)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._background and not self._background.done():
            self.stop()
            self._background.result()

    async def __aenter__(self) -> Self:
        self._ready_loop(replace(self._settings, event_loop=asyncio.get_running_loop()))
        self._background = _in_a_thread(self._run_and_tell)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._background and not self._background.done():
            self.stop()
            await asyncio.wrap_future(self._background)

    def _run_and_tell(self) -> None:
        try:
            self.run()
        except Exception:
            log.exception("the worker has ended; others take over its attempts when their leases lapse")


def _in_a_thread(work: Callable[[], None]) -> Future[None]:
    """Not a pool's: those hold up the exit of the process."""
    future = Future[None]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="fsm-worker", daemon=True).start()
    return future


def run_until_idle(catalog: Catalog, settings: Settings) -> None:
    loop = Loop(catalog, settings, until_idle=True)
    with stop_on_signal(loop.stop) as caught:
        loop.run()
    # The caller's code goes on after this, so the signal is still owed its effect.
    for number in caught:
        signal.raise_signal(number)


async def run_until_idle_on_this_loop(catalog: Catalog, settings: Settings) -> None:
    """If it is cancelled, the attempts in flight still end and are checkpointed, while the event loop lasts."""
    loop = Loop(catalog, replace(settings, event_loop=asyncio.get_running_loop()), until_idle=True)
    try:
        await asyncio.wrap_future(_in_a_thread(loop.run))
    finally:
        loop.stop()

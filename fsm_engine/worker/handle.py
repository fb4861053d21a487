"""The worker as its owner sees it."""

import asyncio
import logging
import signal
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Self

from fsm_engine.runtime.catalog import Catalog
from fsm_engine.support.threads import in_a_thread
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.periodic import periodic_jobs
from fsm_engine.worker.settings import Settings
from fsm_engine.worker.signals import interrupt_main_thread, is_main_thread, sigterm_put_off, stop_on_signal

log = logging.getLogger("fsm_engine.worker")


class Worker:
    """Runs steps, timers, schedules, feeds, the watchdog and the clean-up: in `run()`, or behind `with`.

    Behind `async with`, async steps run on the caller's event loop, and so can use its clients. If a worker fails
    behind a block on the main thread, it interrupts that as Ctrl-C would. Any block then raises the failure.
    """

    def __init__(self, catalog: Catalog, settings: Settings, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._catalog = catalog
        self._settings = settings
        self._loop: Loop | None = None
        self._is_asked_to_stop = False
        self._background: Future[None] | None = None
        self._may_interrupt = False
        self._block = ExitStack()

    def run(self, *, until_idle: bool = False) -> None:
        """Work until `stop()`, SIGTERM or Ctrl-C; with `until_idle`, also until nothing is due or in flight."""
        self._run(self._settings, until_idle=until_idle)

    def _run(self, settings: Settings, *, until_idle: bool = False) -> None:
        self._loop = loop = Loop(self._catalog, settings, until_idle=until_idle)
        if self._is_asked_to_stop:
            loop.stop()
        try:
            with stop_on_signal(self.stop), ExitStack() as beside:
                if not until_idle:
                    beside.enter_context(periodic_jobs(self._watchdog))
                    beside.enter_context(
                        settings.subscriptions.running(settings.lease, loop.actor, settings.event_loop)
                    )
                log.info("worker started, with %d slots", settings.concurrency)
                loop.run()
        finally:
            self._loop, self._is_asked_to_stop = None, False
        log.info("worker stopped")

    def stop(self) -> None:
        """Begin nothing more. The attempts in flight end and are checkpointed, and then `run` returns.

        If the worker is not running, this stops its next run.
        """
        self._is_asked_to_stop = True
        if loop := self._loop:
            loop.stop()

    def __enter__(self) -> Self:
        return self._begin_block(self._settings)

    def __exit__(self, *exception: object) -> None:
        with self._block:
            self._end_block().result()

    async def __aenter__(self) -> Self:
        return self._begin_block(replace(self._settings, event_loop=asyncio.get_running_loop()))

    async def __aexit__(self, *exception: object) -> None:
        with self._block:
            await asyncio.wrap_future(self._end_block())

    def _begin_block(self, settings: Settings) -> Self:
        self._may_interrupt = is_main_thread()
        self._background = ended = Future[None]()
        self._block.enter_context(sigterm_put_off(self.stop, ended))
        in_a_thread(partial(self._run_behind_block, settings), ended)
        return self

    def _end_block(self) -> Future[None]:
        assert self._background is not None
        self._may_interrupt = False
        if not self._background.done():
            self.stop()
            # It may have ended by itself just now, and then this stop is not for its next run.
            self._background.add_done_callback(lambda _: setattr(self, "_is_asked_to_stop", False))
        return self._background

    def _run_behind_block(self, settings: Settings) -> None:
        try:
            self._run(settings)
        except BaseException:
            log.critical("the worker has failed; others take over any attempts that it left", exc_info=True)
            # Or the program would live on, with nobody to run its steps.
            if self._may_interrupt:
                interrupt_main_thread()
            raise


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
        await asyncio.wrap_future(in_a_thread(loop.run, Future()))
    finally:
        loop.stop()

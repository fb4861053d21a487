"""Running jobs: plain steps on threads, async steps on one event loop."""

import asyncio
import inspect
import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from fsm_engine.machine.triggers import Outcome
from fsm_engine.worker.jobs import Job


class Executor:
    """Not a ThreadPoolExecutor: there, a step that hangs keeps its slot and blocks the process's exit."""

    def __init__(
        self,
        on_end: Callable[[Job], None],
        on_late: Callable[[Job, Outcome], None],
        transact: Callable[["Executor", Job], Outcome | None],
        hosts_loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._transact = transact
        self._hosts_loop = hosts_loop
        self._on_end = on_end
        self._on_late = on_late
        self._waiting: SimpleQueue[Job | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._idle_threads = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing = asyncio.Event()

    def submit(self, job: Job) -> None:
        with self._lock:
            needs_thread = self._idle_threads == 0
            if needs_thread:
                self._threads += 1
            else:
                self._idle_threads -= 1
        self._waiting.put(job)
        if needs_thread:
            threading.Thread(target=self._serve, name="fsm-step", daemon=True).start()

    def abandon(self, job: Job) -> bool:
        """Stop waiting for a job. False if it has just ended."""
        with self._lock:
            if job.outcome is not None or job.is_abandoned or job.is_committing:
                return False
            job.is_abandoned = job.context.cancelled = True
            interrupt = job.interrupt
        if interrupt:
            interrupt()
        return True

    def give_up(self, job: Job, outcome: Outcome) -> None:
        if self.abandon(job):
            job.end(outcome)
            self._on_end(job)

    def on_abandon(self, job: Job, interrupt: Callable[[], object]) -> bool:
        """False if it is abandoned already."""
        with self._lock:
            job.interrupt = interrupt
            return not job.is_abandoned

    def begin_commit(self, job: Job) -> bool:
        """From now on the job cannot be abandoned. False if it already is."""
        with self._lock:
            job.is_committing, job.give_up_at = not job.is_abandoned, math.inf
            return job.is_committing

    def close(self) -> None:
        with self._lock:
            for _ in range(self._threads):
                self._waiting.put(None)
            if self._loop:
                self._loop.call_soon_threadsafe(self._closing.set)

    def _serve(self) -> None:
        while job := self._waiting.get():
            outcome = self._call(job)
            # Idle before it reports, or the job that follows would start a thread for nothing.
            with self._lock:
                self._idle_threads += 1
            self._report(job, outcome)
            del job, outcome

    def _call(self, job: Job) -> Outcome | None:
        """None if the job goes on elsewhere, or was abandoned between its lookup and its step."""
        outcome = None
        while outcome is None and not job.is_abandoned:
            try:
                if job.stages[0].is_transactional:
                    outcome = self._transact(self, job)
                    continue
                value = job.prepare()()
                if inspect.isawaitable(value):
                    self._hand_to_loop(job, value)
                    return None
                outcome = job.returned(value)
            except BaseException as error:
                outcome = job.raised(error)
        return outcome

    def _hand_to_loop(self, job: Job, awaitable: Awaitable[Any]) -> None:
        with self._lock:
            loop = self._hosts_loop or self._loop
            if loop is None:
                loop = self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._run_loop, args=[loop], name="fsm-async", daemon=True).start()
            job.interrupt = asyncio.run_coroutine_threadsafe(self._await(job, awaitable), loop).cancel
            if job.is_abandoned:
                job.interrupt()

    def _run_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            while not self._closing.is_set():
                # asyncio lets these two out of any task, and they are that one step's failure alone.
                with suppress(SystemExit, KeyboardInterrupt):
                    runner.run(self._closing.wait())

    async def _await(self, job: Job, awaitable: Awaitable[Any]) -> None:
        try:
            outcome = job.returned(await awaitable)
        except BaseException as error:
            if job.is_abandoned and isinstance(error, asyncio.CancelledError):
                return
            outcome = job.raised(error)
        if outcome is None:
            self.submit(job)
        else:
            self._report(job, outcome)

    def _report(self, job: Job, outcome: Outcome | None) -> None:
        if outcome is None:
            return
        with self._lock:
            is_late = job.is_abandoned
            if not is_late:
                job.end(outcome)
        if is_late:
            # It writes to the database, which neither the event loop nor a waiting job should wait for.
            threading.Thread(target=self._on_late, args=[job, outcome], name="fsm-late", daemon=True).start()
        else:
            self._on_end(job)

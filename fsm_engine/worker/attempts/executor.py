"""Running jobs: plain steps on threads, async steps on one event loop."""

import asyncio
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from queue import SimpleQueue
from typing import Any

from fsm_engine.clock import Clock, to_micros
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.values.kinds import KINDS
from fsm_engine.worker.attempts import side_threads
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.attempts.stragglers import Stragglers

_NO_THREAD = "its worker could start no thread"


class _NotCalled(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Executor:
    """Not a ThreadPoolExecutor: there, a step that hangs keeps its slot and blocks the process's exit."""

    def __init__(
        self,
        on_end: Callable[[Job], None],
        on_end_in_thread: Callable[[Job], None],
        stragglers: Stragglers,
        actor: str,
        transact: Callable[["Executor", Job], Outcome | None],
        hosts_loop: asyncio.AbstractEventLoop | None,
        clock: Clock | None,
    ) -> None:
        """`on_end_in_thread` may block. The first job that it submits runs next on that same thread."""
        self._on_end = on_end
        self._on_end_in_thread = on_end_in_thread
        self._follows: dict[int, Job | None] = {}
        """By the id of each thread that is in that call."""
        self._stragglers = stragglers
        self._actor = actor
        self._transact = transact
        self._hosts_loop = hosts_loop
        self._clock = clock
        self._waiting: SimpleQueue[Job | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._idle_threads = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing = asyncio.Event()
        self.is_out_of_threads = False
        self.is_shut = False
        """Nothing would store the outcome of a job that came now."""

    def submit(self, job: Job) -> None:
        if self.is_shut:
            return
        with self._lock:
            has_thread = self._idle_threads > 0
            self._idle_threads -= has_thread
            self._threads += not has_thread
        if has_thread and self._follows.get(threading.get_ident(), job) is None:
            self._follows[threading.get_ident()] = job
        elif has_thread or self._start_thread("fsm-step", self._serve):
            self._waiting.put(job)
        else:
            self._report(job, job.given_back(_NO_THREAD))

    def _start_thread(self, name: str, work: Callable[[], None]) -> bool:
        try:
            threading.Thread(target=work, name=name, daemon=True).start()
        except RuntimeError:
            self.is_out_of_threads = True
            return False
        return True

    def abandon(
        self, job: Job, outcome: Callable[[], Outcome] | None = None, *, if_uncalled: bool = False
    ) -> bool:
        """Stop waiting for a job, and end it with `outcome`. False if it has just ended by itself.

        If its step has not been called by now, it never is.
        """
        with self._lock:
            if job.outcome or job.is_abandoned or job.is_committing or (if_uncalled and job.is_timed):
                return False
            job.is_abandoned = job.context.cancelled = True
            if outcome:
                job.end(outcome())
                job.settled = threading.Event()
            if job.has_reached_out or (job.is_timed and job.call.policy.pool):
                job.is_straggler = True
                self._stragglers.add(job)
            if job.is_on_thread:
                self._stragglers.hung.add(job)
            interrupt = job.interrupt
        if interrupt:
            interrupt()
        return True

    def give_up(self, job: Job, outcome: Outcome) -> None:
        if self.abandon(job, lambda: outcome):
            self._on_end(job)

    def on_abandon(self, job: Job, interrupt: Callable[[], object]) -> bool:
        """False if it is abandoned already."""
        with self._lock:
            job.interrupt = interrupt
            return not job.is_abandoned

    def begin_call(self, job: Job, *, reaches_out: bool) -> None:
        """At the last moment before a lookup or a step is called. It raises if that must not happen any more."""
        fake_now = to_micros(self._clock.now()) if self._clock else None
        with self._lock:
            if job.is_abandoned:
                raise _NotCalled(job.interrupted())
            if reaches_out and time.monotonic() >= job.lease_ends_at:
                raise _NotCalled(job.not_called("its lease had run out first"))
            job.start_timing(fake_now)
            job.has_reached_out = reaches_out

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
        me = threading.get_ident()
        while job := self._follows.pop(me, None) or self._waiting.get():
            job.is_on_thread = True
            # An empty context, so that no attempt sees the variables that another has set.
            outcome = Context().run(self._call, job)
            # Idle before it reports, or the job that follows would start a thread for nothing.
            with self._lock:
                self._idle_threads += 1
                if outcome:
                    self._leave_thread(job)
            if outcome:
                self._follows[me] = None
                self._report(job, outcome, self._on_end_in_thread)
            del job, outcome

    def _leave_thread(self, job: Job) -> None:
        job.is_on_thread = False
        self._stragglers.hung.discard(job)

    def _call(self, job: Job) -> Outcome | None:
        """None if the job goes on elsewhere."""
        outcome = None
        while outcome is None and not job.is_abandoned:
            try:
                function = job.stages[0]
                if function.is_transactional:
                    outcome = self._transact(self, job)
                    continue
                call = job.prepare()
                if function.is_async:
                    return self._hand_to_loop(job, call)
                self.begin_call(job, reaches_out=not job.is_looking_up)
                value = call()
                if type(value) not in KINDS and inspect.isawaitable(value):
                    return self._hand_to_loop(job, value)
                outcome = job.returned(value)
            except _NotCalled as refusal:
                return refusal.outcome
            except BaseException as error:
                outcome = job.raised(error)
        return outcome or job.interrupted()

    def _hand_to_loop(self, job: Job, work: Callable[[], Any] | Awaitable[Any]) -> Outcome | None:
        with self._lock:
            loop = self._hosts_loop or self._loop
            if loop is None:
                loop = asyncio.new_event_loop()
                if not self._start_thread("fsm-async", partial(self._run_loop, loop)):
                    loop.close()
                    return job.interrupted() if job.has_reached_out else job.given_back(_NO_THREAD)
                self._loop = loop
            self._leave_thread(job)
            job.is_on_event_loop = True
            task = asyncio.run_coroutine_threadsafe(self._await(job, work), loop)
            # A task that is cancelled before it starts would never report.
            job.interrupt = lambda: job.is_awaited and task.cancel()
        return None

    def _run_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.set_default_executor(side_threads.ToEachItsOwn(self._start_thread))
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            while not self._closing.is_set():
                # asyncio lets these two out of any task, and they are that one step's failure alone.
                with suppress(SystemExit, KeyboardInterrupt):
                    runner.run(self._closing.wait())

    async def _await(self, job: Job, work: Callable[[], Any] | Awaitable[Any]) -> None:
        """`work` is an async function, or what a plain one has returned."""
        outcome: Outcome | None
        job.is_awaited = True
        side_threads.of_this_attempt.set(threads := side_threads.SideThreads(self._start_thread))
        try:
            self.begin_call(job, reaches_out=not job.is_looking_up)
            value = work if inspect.isawaitable(work) else work()
            # A step that forgets its last `await` means it all the same.
            while inspect.isawaitable(value):
                value = await value
            outcome = job.returned(value)
        except _NotCalled as refusal:
            if inspect.iscoroutine(work):
                work.close()
            outcome = job.interrupted() if job.has_reached_out else refusal.outcome
        except BaseException as error:
            is_stopped = job.is_abandoned and issubclass(type(error), asyncio.CancelledError)
            outcome = job.interrupted() if is_stopped else job.raised(error)
        if outcome is None and not job.is_abandoned:
            job.is_on_event_loop = job.is_awaited = False
            self.submit(job)
        else:
            self._end_beside(list(threads.unfinished), job, outcome or job.interrupted())

    def _end_beside(self, calls: list[Future[Any]], job: Job, outcome: Outcome) -> None:
        """Its task has ended, but those calls of its threads run on. If it raised, it is overdue meanwhile."""
        if calls and outcome.ending is Ending.RAISED and self.abandon(job, lambda: outcome):
            self._on_end(job)
            self._after(calls, job, partial(self._report, job, job.interrupted()))
        elif job.is_abandoned:
            self._after(calls, job, partial(self._report, job, outcome))
        else:
            self._after(calls, job, lambda: None)
            self._report(job, outcome)

    def _after(self, calls: list[Future[Any]], job: Job, then: Callable[[], None]) -> None:
        """Not on the event loop, which may be gone by then."""
        while calls and calls[-1].done():
            calls.pop()
        if calls:
            self._stragglers.hung.add(job)
            calls[-1].add_done_callback(lambda _: self._after(calls, job, then))
        else:
            self._stragglers.hung.discard(job)
            then()

    def _report(self, job: Job, outcome: Outcome, on_end: Callable[[Job], None] | None = None) -> None:
        with self._lock:
            is_late = job.is_abandoned
            if not is_late:
                job.end(outcome)
        if not is_late:
            (on_end or self._on_end)(job)
        elif job.is_straggler:
            self._stragglers.report(job, outcome if job.has_reached_out else job.interrupted(), self._actor)

"""The faults that `crash_test` plants in a worker. Each strikes one attempt, and then sees the engine through it.

They are simulated in this process, so that the test's own fakes outlive them, as real services would.
"""

import asyncio
import inspect
import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from typing import Any

from fsm_engine import admin, harness
from fsm_engine.engine import Engine
from fsm_engine.machine.steps.retries import LONGEST_FIRST_LOSS_DELAY
from fsm_engine.models import WaitKind
from fsm_engine.testing.fake_time import run_for
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.hooks import Hooks
from fsm_engine.worker.rounds.round import Round


class Died(BaseException):
    pass


class Fault(Hooks):
    point: str
    """With a place for the attempt's description."""
    article = ""

    def __init__(self, number: int) -> None:
        """`number` attempts begin before the one that it strikes."""
        self._attempts_left = number
        self.job: Job | None = None
        self.has_happened = False

    def after_round(self, round: Round) -> None:
        for job in round.begun:
            if self._attempts_left == 0:
                self.job = job
                self.strike(job)
            self._attempts_left -= 1

    def strike(self, job: Job) -> None:
        """The attempt has begun, and is about to be called."""

    def recover(self, engine: Engine, job: Job) -> None:
        raise NotImplementedError

    def described(self) -> str:
        assert self.job is not None
        call, snapshot = self.job.call, self.job.snapshot
        place = [f"{call.process} at {call.work.state}"]
        place += [f"branch {snapshot.link.name or snapshot.link.index}"] if snapshot.link and snapshot.path else []
        place += [f"attempt {call.work.attempt}"] if call.work.attempt > 1 else []
        name = f"{'the undo ' if call.work.kind == 'undo' else ''}{call.step or call.lookup}"
        return self.point.format(f"{name} ({', '.join(place)})")


class _Crash(Fault):
    article = "a crash "

    def die(self) -> None:
        self.has_happened = True
        raise Died

    def recover(self, engine: Engine, job: Job) -> None:
        """The lease lapses at once, so that the scenario's own timers are hardly disturbed."""
        run_for(engine, LONGEST_FIRST_LOSS_DELAY if harness.lapse_lease(engine, job) else 0)


class CrashBefore(_Crash):
    point = "before {}"

    def strike(self, job: Job) -> None:
        self.die()


class CrashAfterEffect(_Crash):
    point = "after the effect of {}, before its checkpoint"

    def strike(self, job: Job) -> None:
        def die_before_the_commit(call: Callable[[], Any]) -> None:
            call()
            raise Died

        if job.stages[-1].is_transactional:
            _wrap_step(job, die_before_the_commit)

    def before_round(self, round: Round) -> None:
        if self.job in round.ended:
            self.die()


class CrashAfterCheckpoint(_Crash):
    point = "after the checkpoint of {}"

    def before_round(self, round: Round) -> None:
        if self.job and self.job.committed:
            self.die()
        if self.job in round.ended:
            # Or the commit of the checkpoint would begin the next step, which is a point of its own.
            round.free_slots = 0

    def after_round(self, round: Round) -> None:
        if self.job in round.settled and any(each.checkpoints for each in round.decisions):
            self.die()
        super().after_round(round)


class _Doubt(Fault):
    """A lookup has no effect to be in doubt about, and a transactional step is rolled back."""

    def strike(self, job: Job) -> None:
        if job.call.step and not job.stages[-1].is_transactional:
            _wrap_step(job, self.call)

    def call(self, step: Callable[[], Any]) -> Any:
        raise NotImplementedError

    def recover(self, engine: Engine, job: Job) -> None:
        """Skips the backoff, if the attempt is to be retried."""
        waits = engine.next_actions(job.snapshot.id).waits_for
        due = next((each.at for each in waits if each.kind is WaitKind.RETRY), None)
        if due:
            run_for(engine, due - admin.context.now(engine))


class LostReply(_Doubt):
    point = "a lost reply from {}"

    def call(self, step: Callable[[], Any]) -> Any:
        self.has_happened = True
        with suppress(Exception):
            step()
        raise TimeoutError("crash_test lost the reply")


class LateSuccess(_Doubt):
    point = "a late success of {}"

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self._may_run = threading.Event()

    def call(self, step: Callable[[], Any]) -> Any:
        assert self.job is not None
        self.has_happened, self.job.give_up_at = True, -math.inf
        self._may_run.wait()
        return step()

    def recover(self, engine: Engine, job: Job) -> None:
        """The engine goes as far as it can without the attempt, and only then does the step run."""
        try:
            super().recover(engine, job)
        finally:
            self._may_run.set()
        harness.await_late_outcome(engine, job)
        engine.run_until_idle()


def _wrap_step(job: Job, wrapper: Callable[[Callable[[], Any]], Any]) -> None:
    """For this attempt only. An async step runs on its thread too, where no timeout can cancel it."""
    real, stand_in = job.stages[-1].function, copy(job.stages[-1])

    def to_its_end(keywords: dict[str, Any]) -> Any:
        value = real(**keywords)
        return asyncio.run(_awaited(value)) if inspect.isawaitable(value) else value

    stand_in.function, stand_in.is_async = lambda **keywords: wrapper(lambda: to_its_end(keywords)), False
    job.stages[-1] = stand_in


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work

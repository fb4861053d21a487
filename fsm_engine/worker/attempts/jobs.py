"""One attempt in a worker's hands: calling the lookup and the step, and reading how they ended."""

import math
import threading
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any
from weakref import ref

from msgspec.structs import replace

from fsm_engine import tracing
from fsm_engine.clock import SECOND, Clock, Micros, span, to_datetime, to_micros
from fsm_engine.definition.signatures import InvalidArguments, InvalidStep
from fsm_engine.durations import show_duration
from fsm_engine.machine.decision import Call, Decision
from fsm_engine.machine.failures import WORKER_LOST, Failure
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.overdue import LONGEST_WAIT
from fsm_engine.machine.table import qualified
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.heartbeats import beat
from fsm_engine.steps import StepContext
from fsm_engine.values import admit
from fsm_engine.worker.attempts.exceptions import outcome_of


class Job:
    def __init__(
        self,
        catalog: Catalog,
        snapshot: Snapshot,
        call: Call,
        performer: Snapshot,
        resources: Any,
        lease: Micros,
        streak: int,
    ) -> None:
        """The step sees the context of `performer`."""
        assert snapshot.lease is not None
        self._catalog, self._lease = catalog, lease
        self.snapshot = snapshot
        self.uid, self.token = snapshot.uid, snapshot.lease
        self.call = call
        self.streak = streak
        """How many attempts in a row this worker has made for the instance."""
        functions = catalog.repertoire.functions
        self.stages = [functions[qualified(call.process, name)] for name in (call.lookup, call.step) if name]
        """What is still to be called: the lookup, if there is one, and then the step."""
        self._called = self.stages[0]
        self._newer_parameters = catalog.parameters_of_newer(call.process, call.revision)
        self.is_looking_up = call.lookup is not None
        seen = performer.context()
        self.context = StepContext(
            instance_id=performer.id,
            state=call.work.state,
            attempt=call.work.attempt,
            idempotency_key=call.work.key,
            input=seen.input,
            vars=seen.vars,
            steps=seen.steps,
            item=performer.item,
            index=performer.link.index if performer.link else None,
            result=call.undone_result,
            resources=resources,
            progress=call.progress,
        )
        # Weakly, or each job would wait for the collector.
        self.context._save = partial(_save_progress, ref(self))
        self.began_at = self.ended_at = time.monotonic()
        clock = catalog.database.clock
        self.context._read_clock = partial(_time_since, clock, snapshot.updated_at, self.began_at)
        self.give_up_at = self.began_at + LONGEST_WAIT / SECOND
        """A call's timeout runs from the call. Until then, this bounds the wait for a blocked event loop."""
        self.times_out_at: float = snapshot.updated_at + LONGEST_WAIT
        """The same by the engine's clock, which a test may move."""
        self.timeout = call.policy.timeout.total_seconds()
        self.is_timed = False
        self.lease_ends_at = math.inf
        """By this host's clock. After it, another worker may have given the attempt up."""
        self.has_reached_out = False
        """The step itself has been called, and not in a transaction."""
        self.is_on_thread = self.is_on_event_loop = self.is_awaited = False
        self.outcome: Outcome | None = None
        self.is_abandoned = False
        """It timed out or was taken over, so no round commits what it returns."""
        self.is_straggler = False
        """It was abandoned in a call that others must wait for, or whose place in a pool they need."""
        self.settled: threading.Event | None = None
        """If it was given up with an outcome: set once a round has committed that."""
        self.interrupt: Callable[[], object] | None = None
        self.is_committing = False
        """A transactional step has returned, and it is too late to give it up."""
        self.committed: Decision | None = None
        self.has_missed = False
        """A round could not write its outcome, since the instance had changed or was locked."""
        self.write_faults: tuple[Exception, ...] = ()
        """Why each decision on its outcome so far could not be written."""
        self.unconfirmed: tuple[Decision, Job | None] | None = None
        """Its outcome was sent in a statement that got no reply: the decision, and the attempt that it begins."""

    def start_timing(self, fake_now: Micros | None) -> None:
        now = time.monotonic()
        self.began_at, self.is_timed = self.began_at if self.is_timed else now, True
        self.give_up_at = now + self.timeout
        self.times_out_at = math.inf if fake_now is None else fake_now + span(self.call.policy.timeout)

    def end(self, outcome: Outcome) -> None:
        self.outcome, self.ended_at = outcome, time.monotonic()

    def await_settled(self) -> None:
        if self.settled:
            self.settled.wait()

    def prepare(self) -> Callable[[], Any]:
        """The next stage, bound to its arguments. Raises InvalidArguments."""
        function, work = self.stages.pop(0), self.call.work
        self._called = function
        if self._newer_parameters:
            function.require_it_reads(self.call.args, self._newer_parameters.get(function.name, ()))
        keywords = function.bind(self.call.args, takes_all=work.kind == "run" and not self.is_looking_up)
        if function.takes_context:
            keywords["ctx"] = self.context
        call = partial(function.function, **keywords)
        if not tracing.is_on():
            return call
        about = {"instance_id": self.snapshot.id, "process": self.call.process, "state": work.state}
        return tracing.traced(call, f"step {function.name}", self.snapshot.trace, **about, attempt=work.attempt)

    def save_progress(self, value: object) -> bool:
        """It renews the lease too, since a round cannot while this holds the lock."""
        if self._called.is_transactional:
            raise InvalidStep(
                "a transactional step cannot save progress: a failed attempt's writes are all rolled back"
            )
        saved = (admit(value, "the progress", self._catalog.limits),)
        if self.is_abandoned or self.outcome:
            return False
        work = partial(beat, uid=self.uid, token=self.token, lease=self._lease, saved=saved)
        standing = self._catalog.backend.retry_until_done(work)
        self.context.cancelled |= standing != "wanted"
        return standing != "over"

    def returned(self, value: object) -> Outcome | None:
        """None if the lookup found nothing, and the step comes next."""
        try:
            self._called.require_it_ran(value)
        except InvalidStep as error:
            return self.raised(error)
        if self.is_looking_up and value is None:
            self.is_looking_up = False
            return None if self.stages else Outcome(Ending.NOT_FOUND)
        try:
            result = admit(value, "the result", self._catalog.limits)
        except Exception as error:
            failure = Failure.named("InvalidResult", str(error))
            return Outcome(Ending.UNSTORABLE, failure=failure, found_by_lookup=self.is_looking_up)
        return Outcome(Ending.RETURNED, result, found_by_lookup=self.is_looking_up)

    def raised(self, error: BaseException) -> Outcome:
        outcome = outcome_of(error, self.call.policy, has_reached_out=self.has_reached_out)
        if type(error) is InvalidArguments and self._newer_parameters is not None:
            # They may well fit a worker that has the revision's own code.
            return replace(outcome, ending=Ending.GIVEN_BACK)
        return outcome

    def failed(self, ending: Ending, failure: Failure) -> Outcome:
        return Outcome(ending, failure=failure, has_reached_out=self.has_reached_out)

    def timed_out(self) -> Outcome:
        policy = self.call.policy
        message = f"{policy.step} did not end within {show_duration(policy.timeout)}"
        if not self.is_timed:
            message = f"{policy.step} was never called: its event loop has been blocked for ten minutes"
        return self.failed(Ending.TIMED_OUT, Failure.named("StepTimeout", message))

    def interrupted(self) -> Outcome:
        return self.failed(Ending.INTERRUPTED, Failure.named(WORKER_LOST, "its task was cancelled"))

    def given_back(self, why: str) -> Outcome:
        return replace(self.not_called(why), ending=Ending.GIVEN_BACK)

    def not_called(self, why: str) -> Outcome:
        failure = Failure.named(WORKER_LOST, f"{self.call.policy.step} was not called: {why}")
        return Outcome(Ending.LOST, failure=failure, has_reached_out=False)


def _save_progress(job: "ref[Job]", value: object) -> bool:
    return bool((its := job()) and its.save_progress(value))


def _time_since(clock: Clock | None, began_at: Micros, began_here_at: float) -> datetime:
    """The database's time when the attempt began, carried on by this host's stopwatch."""
    elapsed = round((time.monotonic() - began_here_at) * SECOND)
    return to_datetime(to_micros(clock.now()) if clock else began_at + elapsed)

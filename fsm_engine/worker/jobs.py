"""One attempt in a worker's hands: calling the lookup and the step, and reading how they ended."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from fsm_engine import tracing
from fsm_engine.clock import Micros, span
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Decision, Snapshot
from fsm_engine.machine.steps.attempts import call_of, qualified
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Ended, Ending, Outcome, Slot
from fsm_engine.steps import RetryAfter, StepContext
from fsm_engine.values import admit_with_size


class Job:
    def __init__(
        self,
        table: Table,
        snapshot: Snapshot,
        performer: Snapshot,
        functions: Mapping[str, StepFunction],
        resources: Any,
        streak: int,
    ) -> None:
        """The step sees the context of `performer`."""
        self.table = table
        self.snapshot = snapshot
        self.uid = snapshot.uid
        self.call = call = call_of(table, snapshot)
        self.streak = streak
        """How many attempts in a row this worker has made for the instance."""
        self.stages = [functions[qualified(call.process, name)] for name in (call.lookup, call.step) if name]
        """What is still to be called: the lookup, if there is one, and then the step."""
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
            index=performer.kin.index if performer.kin else None,
            result=call.work.undone_result,
            resources=resources,
        )
        self.began_at = self.ended_at = self.give_up_at = math.inf
        self.times_out_at: Micros = snapshot.updated_at + span(call.policy.timeout)
        """The same by the engine's clock, which a test may move."""
        self.outcome: Outcome | None = None
        self.is_abandoned = False
        """It timed out or was taken over, so whatever it returns comes too late."""
        self.interrupt: Callable[[], object] | None = None
        self.is_committing = False
        """A transactional step has returned, and it is too late to give it up."""
        self.committed: Decision | None = None
        self._was_called = False

    def start_timing(self) -> None:
        """Not sooner: the commit that began the attempt may have been slow."""
        self.began_at = time.monotonic()
        self.give_up_at = self.began_at + self.call.policy.timeout.total_seconds()

    def end(self, outcome: Outcome) -> None:
        self.outcome, self.ended_at = outcome, time.monotonic()

    def prepare(self) -> Callable[[], Any]:
        """The next stage, bound to its arguments. Raises InvalidArguments."""
        function, work = self.stages.pop(0), self.call.work
        keywords = function.bind(work.args, takes_all=work.kind == "run" and not self.is_looking_up)
        if function.takes_context:
            keywords["ctx"] = self.context
        self._was_called = not self.is_looking_up
        call = partial(function.function, **keywords)
        if not tracing.is_on():
            return call
        about = {"instance_id": self.snapshot.id, "process": self.call.process, "state": work.state}
        return tracing.traced(call, f"step {function.name}", self.snapshot.trace, **about, attempt=work.attempt)

    def returned(self, value: object) -> Outcome | None:
        """None if the lookup found nothing, and the step comes next."""
        if self.is_looking_up and value is None:
            self.is_looking_up = False
            return None if self.stages else Outcome(Ending.NOT_FOUND)
        try:
            result, size = admit_with_size(value, "the result", self.table.limits)
        except Exception as error:
            return Outcome(Ending.UNSTORABLE, failure=Failure.named("InvalidResult", str(error)))
        return Outcome(Ending.RETURNED, result, size, found_by_lookup=self.is_looking_up)

    def raised(self, error: BaseException) -> Outcome:
        # The first frame is the worker's own.
        failure = Failure.of(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        if isinstance(error, RetryAfter):
            # A subclass may have no usable delay, and is then an error like any other.
            with suppress(AttributeError, ValueError):
                return Outcome(
                    Ending.ASKED_TO_RETRY, failure=failure, retry_after=span(parse_duration(error.delay))
                )
        return Outcome(Ending.RAISED if self._was_called else Ending.NOT_CALLED, failure=failure)

    def timed_out(self) -> Outcome:
        policy = self.call.policy
        message = f"{policy.step} did not end within {show_duration(policy.timeout)}"
        return Outcome(Ending.TIMED_OUT, failure=Failure.named("StepTimeout", message))

    def ended(self, actor: str, outcome: Outcome, *, is_late: bool = False, slot: Slot | None = None) -> Ended:
        lease = None if is_late else self.snapshot.lease
        return Ended(lease, self.call.policy.step, self.context.attempt, outcome, slot, actor=actor)

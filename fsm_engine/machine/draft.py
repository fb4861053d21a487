"""A decision in the making: a private copy of the instance, and the few ways to change it."""

from typing import TypeVar

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.errors import InvalidTransition
from fsm_engine.machine import lifecycle
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import SHOWN_AS, Phase
from fsm_engine.machine.snapshot import Decision, Record, Snapshot
from fsm_engine.machine.triggers import Cause
from fsm_engine.models import Trigger
from fsm_engine.text import listing
from fsm_engine.values import Value

Copied = TypeVar("Copied")

ENGINE = "engine"
"""The actor of what time alone causes."""

_NO_SIGN_OF_LIFE = frozenset({Trigger.KEEP, Trigger.LAPSE, Trigger.LATE, Trigger.REPAIR})


class Draft:
    def __init__(self, snapshot: Snapshot, cause: Cause, now: Micros) -> None:
        self.cause = cause
        # A clock that is set back must not reorder one instance's log.
        self.now = max(now, snapshot.updated_at)
        self.instance = _copy(snapshot)
        self.progress = self.instance.progress = _copy(snapshot.progress)
        self.progress.work = self.progress.work and _copy(self.progress.work)
        self.decision = Decision(snapshot, self.instance)
        self.as_of = self.progress.as_of or self.now
        """When it would be where it is, had every timer been seen on time."""
        self.earliest_attempt: Micros = 0
        """How a resume in bulk spreads its load."""
        self.unrecorded: dict[str, Value] = {}
        """Detail that the next record will carry, whatever its trigger."""

    @property
    def phase(self) -> Phase:
        return self.instance.phase

    def scope(self, **names: Value) -> dict[str, Value]:
        instance = self.instance
        return {
            "input": instance.input,
            "vars": instance.vars,
            "steps": instance.steps,
            "instance_id": instance.id,
            "now": to_datetime(self.now),
            "started_at": to_datetime(instance.created_at),
            **names,
        }

    def record(
        self, trigger: Trigger, *, actor: str | None = None, note: str | None = None, **detail: Value
    ) -> Record:
        """Open the next version. Moves made until the next record are part of this one."""
        instance, status = self.instance, SHOWN_AS[self.phase][0]
        is_first = instance.version == 0
        instance.version += 1
        instance.updated_at = self.now
        record = Record(
            version=instance.version,
            at=self.now,
            trigger=trigger,
            from_state=None if is_first else instance.state,
            to_state=instance.state,
            from_status=None if is_first else status,
            to_status=status,
            actor=actor or self.cause.actor,
            note=note,
            detail=self.unrecorded | detail,
        )
        self.unrecorded = {}
        if trigger not in _NO_SIGN_OF_LIFE:
            self.progress.moved_at, self.progress.moved_version = self.now, instance.version
        self.decision.records.append(record)
        return record

    @property
    def open_record(self) -> Record:
        return self.decision.records[-1]

    def check(self, move: str) -> Phase:
        """The phase that the lifecycle table gives for `move`, or InvalidTransition."""
        target = lifecycle.after(self.phase, move)
        if target is None:
            allowed = lifecycle.allowed_commands(self.phase)
            instead = f"allowed now: {listing(allowed)}" if allowed else "nothing more is allowed"
            action = {"fire": "fire an event at", "send": "send an event to"}.get(move, move)
            raise InvalidTransition(f"cannot {action} {self.described()}; {instead}", allowed)
        return target

    def move(self, move: str) -> None:
        """Change the status, as part of the open record."""
        target = self.check(move)
        if target is not self.phase:
            if not self.decision.records:
                self.record(Trigger.CONTINUE)
            self.instance.phase = target
            self.open_record.to_status = SHOWN_AS[target][0]

    def fail(self, failure: Failure) -> None:
        self.record(Trigger.FAIL, error=failure.shown())
        self.progress.error = failure
        self.instance.ready_at = self.instance.step = self.instance.lookup = self.instance.awaited_until = None
        self.move("fail")

    def described(self) -> str:
        status, reason = SHOWN_AS[self.phase]
        why = reason or (self.phase is Phase.UNDO_FAILED and "an undo failed")
        condition = ("in error" if self.phase in lifecycle.FAILED else status) + (f" ({why})" if why else "")
        return f"the instance {self.instance.id!r}, which is {condition} at {self.instance.state!r}"


def _copy(original: Copied) -> Copied:
    # Several times faster than copy.copy, and every decision makes up to three.
    copy = object.__new__(type(original))
    copy.__dict__ = original.__dict__.copy()
    return copy

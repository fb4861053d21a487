"""A decision in the making: a private copy of the instance, and the few ways to change it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar, cast

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.errors import InvalidTransition
from fsm_engine.machine import lifecycle
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.failures import Failure, Halt
from fsm_engine.machine.instance import Context, Decision, Record, Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS, Phase
from fsm_engine.machine.reader import Known, NotLoaded, Stored
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger
from fsm_engine.models import Trigger
from fsm_engine.support.text import listing
from fsm_engine.values import Value

Copied = TypeVar("Copied")
Answer = TypeVar("Answer")
Asked = ParamSpec("Asked")

ENGINE = "engine"
"""The actor of what time alone causes."""

_NO_SIGN_OF_LIFE = frozenset(
    {Trigger.KEEP, Trigger.LAPSE, Trigger.LATE, Trigger.REPAIR, Trigger.REVISE, Trigger.BRANCH, Trigger.FORWARD}
)


class Draft:
    def __init__(self, snapshot: Snapshot, cause: BaseTrigger, now: Micros, known: Known) -> None:
        self.trigger = cause
        self.known = known
        # A clock that is set back must not reorder one instance's log.
        self.now = max(now, snapshot.updated_at)
        self.instance = _copy(snapshot)
        self.progress = self.instance.progress = _copy(snapshot.progress)
        self.progress.work = self.progress.work and _copy(self.progress.work)
        if self.progress.fan:
            self.progress.fan = _copy(self.progress.fan)
            # Its branches may have taken from it.
            self.instance.mailbox = None
        self.decision = Decision(snapshot, self.instance)
        self.as_of = self.progress.as_of or self.now
        """When it would be where it is, had every timer been seen on time."""
        self.earliest_attempt: Micros = 0
        """How a resume in bulk spreads its load."""
        self.unrecorded: dict[str, Value] = {}
        """Detail that the next record will carry, whatever its trigger."""
        self.unborn: list[tuple[Table, Snapshot]] = []
        """The branches to start, once all else is decided."""

    @property
    def phase(self) -> Phase:
        return self.instance.phase

    def read(
        self, question: Callable[Concatenate[Stored, Asked], Answer], /, *about: Asked.args, **_: Asked.kwargs
    ) -> Answer:
        key = (question.__name__, *about)
        if key not in self.known.answers:
            raise NotLoaded(key)
        return cast(Answer, self.known.answers[key])

    def frame(self, uid: int, digest: str) -> Value:
        just_frozen = self.decision.frames.get(digest)
        return just_frozen[1] if just_frozen else self.read(Stored.frame, uid, digest)

    def need_values(self) -> None:
        if self.instance.is_bare:
            values = self.read(Stored.values, self.instance.uid)
            self.decision.before = replace(self.decision.before, **values)
            vars(self.instance).update(values)
            if self.instance.damage and not self.progress.is_cancelling:
                raise Halt(Failure.named("DamagedInstance", self.instance.damage))

    def context(self) -> Context:
        instance = self.instance
        self.need_values()
        if instance.kin and instance.kin.frames and instance.inherited is None:
            instance.inherited = inherited.inherited(instance.kin.frames, self.frame)
        return instance.context()

    def thaw(self, part: str) -> None:
        """This part of the context has changed, so later branches need a new frame of it."""
        if part in self.progress.frozen:
            self.progress.frozen = {each: digest for each, digest in self.progress.frozen.items() if each != part}

    def rest(self) -> None:
        """A step or a wait, its own or a branch's, ends a run of transitions."""
        self.progress.moves_in_a_row, self.progress.has_rested = 0, self.instance.kin is not None

    def scope(self, **names: Value) -> dict[str, Value]:
        instance, context = self.instance, self.context()
        if instance.kin and instance.kin.index is not None:
            names = {"item": instance.item, "index": instance.kin.index, **names}
        return {
            "input": context.input,
            "vars": context.vars,
            "steps": context.steps,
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
            actor=actor or self.trigger.actor,
            note=note,
            detail=self.unrecorded | detail,
        )
        self.unrecorded = {}
        if trigger not in _NO_SIGN_OF_LIFE:
            self.progress.moved_at, self.progress.moved_version = self.now, instance.version
        self.decision.records.append(record)
        return record

    def count_branches(self, news: str, count: int = 1) -> None:
        """One record for all that a decision hears of its branches, or does to them, in a row."""
        if not self.decision.records or "branches" not in self.open_record.detail or self.unrecorded:
            self.record(Trigger.BRANCH, actor=None if self.unrecorded else ENGINE, branches={})
        counts = self.open_record.detail["branches"]
        counts[news] = counts.get(news, 0) + count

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

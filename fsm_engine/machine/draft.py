"""A decision in the making: a private copy of the instance, and the few ways to change it."""

from msgspec.structs import replace

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.errors import InvalidInput, InvalidTransition
from fsm_engine.limits import show_size
from fsm_engine.machine import lifecycle
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.decision import Decision, Record
from fsm_engine.machine.failures import Failure, Halt, Unstorable
from fsm_engine.machine.instance import Context, Failing, Mark, Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS, Phase
from fsm_engine.machine.reader import Arrivals, Reader
from fsm_engine.machine.steps.attempts import GivenUp, Work
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.table import Node, Table
from fsm_engine.machine.triggers import BaseTrigger
from fsm_engine.models import Trigger
from fsm_engine.support.text import listing
from fsm_engine.values import Value, admit, size_of

ENGINE = "engine"
"""The actor of what time alone causes."""

_NO_SIGN_OF_LIFE = frozenset(
    {Trigger.KEEP, Trigger.LAPSE, Trigger.LATE, Trigger.REPAIR, Trigger.REVISE, Trigger.BRANCH, Trigger.FORWARD}
)


class Draft:
    def __init__(
        self,
        table: Table,
        snapshot: Snapshot,
        trigger: BaseTrigger,
        now: Micros,
        reader: Reader,
        arrivals: Arrivals,
    ) -> None:
        self.table = table
        self.trigger = trigger
        self.reader = reader
        self.arrivals = arrivals
        # A clock that is set back must not reorder one instance's log.
        self.now = now if now > snapshot.updated_at else snapshot.updated_at
        self.instance = instance = _copy(snapshot)
        self.progress = instance.progress
        self.decision = Decision(snapshot, instance)
        self.as_of = self.progress.cut_short or self.now
        """When it would be where it is, had every timer been seen on time."""
        self.earliest_attempt: Micros = 0
        """How a resume in bulk spreads its load."""
        self.unrecorded: dict[str, Value] = {}
        """Detail that the next record will carry, whatever its trigger."""
        self.unborn: list[tuple[Table, Snapshot]] = []
        """The branches to start, once all else is decided."""
        self.has_recovered = False
        """A late success has ended its error, or that of a branch."""
        self.is_indexed = snapshot.version > 0
        """Its labels and identifiers are those of its values as they stand."""

    @property
    def phase(self) -> Phase:
        return self.instance.phase

    @property
    def node(self) -> Node:
        return self.table.nodes[self.instance.state]

    def frame(self, uid: int, digest: str) -> Value:
        just_frozen = self.decision.frames.get(digest)
        return just_frozen[1] if just_frozen else self.reader.frame(uid, digest)

    def arguments(self, visit: int) -> dict[str, Value]:
        just_fixed = self.decision.arguments.get(visit)
        return self.reader.arguments(self.instance.uid, visit) if just_fixed is None else just_fixed

    def result_of(self, uid: int, visit: int) -> Value:
        for finished in self.decision.checkpoints if uid == self.instance.uid else ():
            if (finished.work.kind, finished.work.visit) == ("run", visit):
                return finished.result
        for debt in self.decision.debts_added:
            if (debt.origin, debt.visit) == (uid, visit) and debt.result is not None:
                return debt.result
        return self.reader.result(uid, visit)

    def unheard(self, uid: int) -> list[GivenUp]:
        found = [*self.reader.given_up(uid), self.decision.given_up]
        return [each for each in found if each and each.instance_uid == uid and each.token != self.decision.heard]

    def visit_of(self, work: Work) -> tuple[int, int]:
        """Whose visit the work is about, and its number there."""
        return (work.origin.uid, work.origin.visit) if work.origin else (self.instance.uid, work.visit)

    def table_at(self, uid: int) -> Table:
        return self.table if uid == self.instance.uid else self.reader.relative(uid)[1]

    def table_for(self, work: Work) -> Table:
        return self.table_at(work.origin.uid) if work.origin else self.table

    def policy(self, work: Work) -> Policy:
        return (self.table_at(work.origin.uid) if work.origin else self.table).policy(work)

    def need_values(self) -> None:
        if self.instance.is_bare:
            values = self.reader.values(self.instance.uid)
            self.decision.before = replace(self.decision.before, **values)
            for name, value in values.items():
                setattr(self.instance, name, value)
            if self.instance.damage and not self.progress.is_cancelling:
                raise Halt.named("DamagedInstance", self.instance.damage)

    def context(self) -> Context:
        instance = self.instance
        self.need_values()
        if instance.link and instance.link.frames and instance.inherited is None:
            instance.inherited = inherited.inherited(instance.link.frames, self.frame)
        return instance.context()

    def storable(self, value: Value, what: str) -> Value:
        try:
            return admit(value, what, self.table.limits)
        except InvalidInput as error:
            raise Unstorable(str(error)) from None

    def check_context_size(self, part: str = "", size: int = 0) -> None:
        """As it is, or as it would be if `part` had this size."""
        sizes, limit = self.instance.sizes, self.table.limits.context_bytes
        if sum(sizes.values()) - sizes.get(part, 0) + size > limit:
            cause = f"input, vars and steps together pass the limit of {show_size(limit)}"
            raise Halt.named("ContextTooLarge", cause)

    def changed(self, part: str, sizes: dict[str, int]) -> None:
        """This part of the context has new sizes, and later branches need a new frame of it."""
        self.instance.sizes, self.is_indexed = self.instance.sizes | sizes, False
        if part in self.progress.frozen:
            self.progress.frozen = {each: digest for each, digest in self.progress.frozen.items() if each != part}

    def size_of_steps_with(self, state: str, size: int) -> int:
        """Of all its results, if that of `state` had this size."""
        instance = self.instance
        replaced = size_of(instance.steps[state]) if state in instance.steps else 0
        return instance.sizes.get("steps", 0) - replaced + size

    def set_input(self, input: dict[str, Value]) -> None:
        instance = self.instance
        instance.first_input, instance.input = instance.original_input, input
        self.changed("input", {"input": size_of(input)})

    def rest(self) -> None:
        """A step or a wait, its own or a branch's, ends a run of transitions."""
        self.progress.moves_in_a_row, self.progress.has_rested = 0, self.instance.link is not None

    def scope(self, **names: Value) -> dict[str, Value]:
        instance, context = self.instance, self.context()
        if instance.link and instance.link.index is not None:
            names = {"item": instance.item, "index": instance.link.index, **names}
        return {
            "input": context.input,
            "vars": context.vars,
            "steps": context.steps,
            "instance_id": instance.id,
            "now": to_datetime(self.now),
            "started_at": to_datetime(instance.created_at),
            **self.table.calendar,
            **names,
        }

    def record(
        self, trigger: Trigger, *, actor: str | None = None, note: str | None = None, **detail: Value
    ) -> Record:
        """Open the next version. Moves made until the next record are part of this one."""
        instance, now = self.instance, self.now
        state, status = instance.state, SHOWN_AS[instance.phase][0]
        version = instance.version = instance.version + 1
        instance.updated_at = now
        if self.unrecorded:
            detail, self.unrecorded = self.unrecorded | detail, {}
        record = Record(
            version, now, trigger, state, state, status, status, actor or self.trigger.actor, note, detail
        )
        if version == 1:
            record.from_state = record.from_status = None
        if trigger not in _NO_SIGN_OF_LIFE:
            self.progress.moved = Mark(now, version)
        self.decision.records.append(record)
        return record

    def show_life(self) -> None:
        self.progress.moved = Mark(self.now, self.instance.version)

    def record_attempt(self) -> None:
        """Give an attempt's end a record of its own, if no row was taken to carry it."""
        if checkpoint := self.unrecorded.get("checkpoint"):
            self.record(Trigger.UNDO if checkpoint["kind"] == "undo" else Trigger.CHECKPOINT)
        elif self.unrecorded:
            self.record(Trigger.CONTINUE if self.unrecorded.keys() & {"not_found", "result"} else Trigger.FAIL)

    def stop_at(self, move: str) -> None:
        """Nothing more can be done for now, so no later record would carry the attempt's end."""
        self.record_attempt()
        self.move(move)

    def annotate(self, **detail: Value) -> None:
        (self.open_record if self.decision.records else self.record(Trigger.CONTINUE)).detail.update(detail)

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
        target = lifecycle.LEADS_TO.get((self.instance.phase, move))
        if target is None:
            allowed = lifecycle.allowed_commands(self.phase)
            instead = f"allowed now: {listing(allowed)}" if allowed else "nothing more is allowed"
            action = {"fire": "fire an event at", "send": "send an event to"}.get(move, move)
            raise InvalidTransition(f"cannot {action} {self.described()}; {instead}", allowed)
        return target

    def move(self, move: str) -> None:
        """Change the status, as part of the open record."""
        target = self.check(move)
        if target is not self.instance.phase:
            if not self.decision.records:
                self.record(Trigger.CONTINUE)
            self.instance.phase = target
            self.decision.records[-1].to_status = SHOWN_AS[target][0]

    def fail(self, failure: Failure) -> None:
        self.record(Trigger.FAIL, error=failure.shown())
        self.progress.error, last = failure, self.progress.failing
        if last is None or (last.visit, last.type) != (self.progress.visit, failure.type):
            self.progress.failing = Failing(self.progress.visit, failure.type, self.now)
        if (work := self.progress.work) and work.failure is failure:
            work.move("stop")
        self.instance.leave_queue()
        self.instance.awaited_until = None
        self.move("fail")

    def refusal(self, action: str, why: str, *, but_for: str = "") -> InvalidTransition:
        allowed = [each for each in lifecycle.allowed_commands(self.phase) if each != but_for]
        return InvalidTransition(f"cannot {action} {self.described()}: {why}", allowed)

    def described(self) -> str:
        status, reason = SHOWN_AS[self.phase]
        why = reason or (self.phase is Phase.UNDO_FAILED and "an undo failed")
        condition = ("in error" if self.phase in lifecycle.FAILED else status) + (f" ({why})" if why else "")
        return f"the instance {self.instance.id!r}, which is {condition} at {self.instance.state!r}"


def _copy(snapshot: Snapshot) -> Snapshot:
    """Of all that rules change in place."""
    copy = replace(snapshot)
    progress = copy.progress = replace(snapshot.progress)
    if progress.step:
        progress.step = replace(progress.step)
    if progress.undo:
        progress.undo = replace(progress.undo)
    if progress.task:
        progress.task = replace(progress.task)
    if progress.join:
        progress.join = replace(progress.join)
        # Its branches may have taken from it.
        copy.mailbox = None
    return copy

"""Commands on one instance: lock it, decide, apply."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from fsm_engine import tracing
from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import InvalidTransition, NotFound, VersionConflict
from fsm_engine.machine.commands.erase import with_their_digests
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events.fire_and_send import Busy, NotTaken, repeated_keys
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.triggers import BaseTrigger, Fire, Send, Wake
from fsm_engine.models import Trigger
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.follow_up import carry_on
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import mailbox
from fsm_engine.store.writes import audit, instances
from fsm_engine.support.polling import polls

# How long an instance waits for a caller of `fire` to look again, should that caller have died.
_AWAITED_FOR = 2 * SECOND
_ONLY_WORK = (Trigger.BEGIN, Trigger.RETRY, Trigger.CHECKPOINT, Trigger.BRANCH)


def command(
    catalog: Catalog, id: str, trigger: BaseTrigger, expected_version: int | None = None, wait: Micros = 0
) -> Decision:
    """A decision with no records changed nothing. It shows where the instance ended, after what it set off."""
    with _traced(catalog, id, trigger):
        decision = _Command(catalog, id, trigger, expected_version).within(wait)
        moved_on = carry_on(catalog, [decision], trigger.actor) if decision.records or decision.heard else {}
    return replace(decision, after=moved_on[decision.after.uid]) if moved_on else decision


def _traced(catalog: Catalog, id: str, trigger: BaseTrigger) -> AbstractContextManager[object]:
    if not tracing.is_on():
        return nullcontext()
    with catalog.database.read() as transaction:
        found = instances.bare_by_id(transaction, id)
    event = {"event": trigger.event} if isinstance(trigger, Fire | Send) else {}
    return tracing.span(f"fsm {trigger.name}", found.trace if found else None, instance_id=id, **event)


@dataclass
class _Command:
    """A `fire` may have to wait for the instance's step.

    A worker goes from one step straight into the next, so the caller marks the instance as awaited.
    The worker then stops at the checkpoint, and the event is tried ahead of `next`.
    """

    catalog: Catalog
    id: str
    trigger: BaseTrigger
    expected_version: int | None
    awaited: set[int] = field(default_factory=set)
    """The instance itself, or branches of it."""

    def within(self, wait: Micros) -> Decision:
        write = self.catalog.database.retry_until_done
        try:
            for is_last in polls(wait):
                answer = write(partial(self._try, will_wait=not is_last))
                if isinstance(answer, Decision):
                    return answer
                refusal: NotTaken = answer
        except NotTaken as final:
            refusal = final
        finally:
            if self.awaited:
                carry_on(self.catalog, write(self._stop_waiting), self.trigger.actor)
        raise InvalidTransition(str(refusal), refusal.allowed).or_discreetly(refusal.discreet)

    def _try(self, transaction: Transaction, will_wait: bool) -> Decision | Busy:
        snapshot, trigger = instances.lock_by_id(transaction, self.id), self.trigger
        if snapshot is None:
            raise no_such_instance(self.id)
        if isinstance(trigger, Fire | Send) and mailbox.has_key(
            transaction, snapshot.uid, trigger.event, *with_their_digests(snapshot, repeated_keys(trigger))
        ):
            return Decision(snapshot, snapshot)
        expected = self.expected_version
        if isinstance(expected, Sighting):
            marks = Sighting.of(transaction, snapshot).branches
            if expected.outdated(transaction, snapshot, [trigger.name], marks):
                raise VersionConflict(f"{snapshot.id!r} has changed since you saw it")
        elif expected not in (None, snapshot.version) and not self._has_only_worked(transaction, snapshot):
            raise VersionConflict(f"{snapshot.id!r} is at version {snapshot.version}, not {expected}")
        try:
            return self._carry_out(transaction, snapshot, trigger)
        except Busy as refusal:
            if will_wait and refusal.awaited:
                instances.mark_awaited(transaction, refusal.awaited, transaction.now + _AWAITED_FOR)
                self.awaited.add(refusal.awaited)
            return refusal

    def _carry_out(self, transaction: Transaction, snapshot: Snapshot, trigger: BaseTrigger) -> Decision:
        decision = UnitOfWork(self.catalog, transaction).decide(snapshot, trigger)
        if not (decision.records or decision.heard or isinstance(trigger, Wake)):
            return Decision(snapshot, snapshot)
        apply(transaction, [decision])
        return decision

    def _has_only_worked(self, transaction: Transaction, snapshot: Snapshot) -> bool:
        """The attempts that were waited for add versions of their own, and those are no conflict."""
        if not self.awaited:
            return False
        since = audit.between(transaction, snapshot.uid, (self.expected_version or 0) + 1, snapshot.version)
        return all(record.trigger in _ONLY_WORK for record in since)

    def _stop_waiting(self, transaction: Transaction) -> list[Decision]:
        decisions = []
        for snapshot in instances.lock(transaction, self.awaited):
            if snapshot.lease:
                instances.mark_awaited(transaction, snapshot.uid, None)
            elif snapshot.awaited_until is not None:
                decisions.append(self._carry_out(transaction, snapshot, Wake(actor=self.trigger.actor)))
        return decisions


def no_such_instance(id: str) -> NotFound:
    return NotFound(f"there is no instance {id!r}")

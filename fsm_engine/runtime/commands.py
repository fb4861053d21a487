"""Commands on one instance: lock it, decide, apply."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from fsm_engine import tracing
from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import InvalidTransition, NotFound, VersionConflict
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events.fire_and_send import Busy, NotTaken
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.triggers import BaseTrigger, Fire, Send, Wake
from fsm_engine.models import Trigger
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.follow_up import carry_on
from fsm_engine.runtime.unit_of_work import UnitOfWork, announce_if_sooner, apply
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import audit, inbox, instances
from fsm_engine.support.polling import polls

# How long an instance waits for a caller of `fire` to look again, should that caller have died.
_AWAITED_FOR = 2 * SECOND
_ONLY_WORK = (Trigger.BEGIN, Trigger.RETRY, Trigger.CHECKPOINT, Trigger.BRANCH)


def command(catalog: Catalog, id: str, trigger: BaseTrigger, expected_version: int | None = None) -> Decision:
    """A decision with no records changed nothing."""

    def work(transaction: Transaction) -> Decision:
        return _carry_out(catalog, transaction, _lock(transaction, id), trigger, expected_version)

    with _traced(catalog, id, trigger):
        return _followed_up(catalog, catalog.database.retry_until_done(work), trigger)


def _traced(catalog: Catalog, id: str, trigger: BaseTrigger) -> AbstractContextManager[object]:
    if not tracing.is_on():
        return nullcontext()
    with catalog.database.read() as transaction:
        found = instances.bare_by_id(transaction, id)
    event = {"event": trigger.event} if isinstance(trigger, Fire | Send) else {}
    return tracing.span(
        f"fsm {type(trigger).__name__.lower()}", found.trace if found else None, instance_id=id, **event
    )


def _followed_up(catalog: Catalog, decision: Decision, trigger: BaseTrigger) -> Decision:
    """The result shows where the instance ended."""
    moved_on = carry_on(catalog, [decision], trigger.actor) if decision.records or decision.heard else {}
    return replace(decision, after=moved_on[decision.after.uid]) if moved_on else decision


class Firing:
    """One call of `fire`, which may have to wait for the instance's step.

    A worker goes from one step straight into the next, so the caller marks the instance as awaited.
    The worker then stops at the checkpoint, and the event is tried ahead of `next`.
    """

    def __init__(self, catalog: Catalog, id: str, trigger: Fire, expected_version: int | None) -> None:
        self.catalog = catalog
        self.id = id
        self.trigger = trigger
        self.expected_version = expected_version
        self.awaited: set[int] = set()
        """The instance itself, or branches of it."""

    def within(self, wait: Micros) -> Decision:
        with _traced(self.catalog, self.id, self.trigger):
            return self._within(wait)

    def _within(self, wait: Micros) -> Decision:
        write = self.catalog.database.retry_until_done
        try:
            for is_last in polls(wait):
                answer = write(partial(self._try, will_wait=not is_last))
                if isinstance(answer, Decision):
                    return _followed_up(self.catalog, answer, self.trigger)
                refusal: NotTaken = answer
        except NotTaken as final:
            refusal = final
        finally:
            if self.awaited:
                carry_on(self.catalog, write(self._stop_waiting), self.trigger.actor)
        raise InvalidTransition(str(refusal), refusal.allowed)

    def _try(self, transaction: Transaction, will_wait: bool) -> Decision | Busy:
        snapshot = _lock(transaction, self.id)
        expected = None if self._has_only_worked(transaction, snapshot) else self.expected_version
        try:
            return _carry_out(self.catalog, transaction, snapshot, self.trigger, expected)
        except Busy as refusal:
            if will_wait and refusal.awaited:
                instances.mark_awaited(transaction, refusal.awaited, transaction.now + _AWAITED_FOR)
                self.awaited.add(refusal.awaited)
            return refusal

    def _has_only_worked(self, transaction: Transaction, snapshot: Snapshot) -> bool:
        """The attempts that were waited for add versions of their own, and those are no conflict."""
        if not self.awaited or self.expected_version in (None, snapshot.version):
            return False
        since = audit.between(transaction, snapshot.uid, (self.expected_version or 0) + 1, snapshot.version)
        return all(record.trigger in _ONLY_WORK for record in since)

    def _stop_waiting(self, transaction: Transaction) -> list[Decision]:
        decisions = []
        for snapshot in instances.lock(transaction, self.awaited):
            if snapshot.lease:
                instances.mark_awaited(transaction, snapshot.uid, None)
            elif snapshot.awaited_until is not None:
                decisions.append(
                    _carry_out(self.catalog, transaction, snapshot, Wake(actor=self.trigger.actor), None)
                )
        return decisions


def no_such_instance(id: str) -> NotFound:
    return NotFound(f"there is no instance {id!r}")


def _lock(transaction: Transaction, id: str) -> Snapshot:
    snapshot = instances.lock_by_id(transaction, id)
    if snapshot is None:
        raise no_such_instance(id)
    return snapshot


def _carry_out(
    catalog: Catalog,
    transaction: Transaction,
    snapshot: Snapshot,
    trigger: BaseTrigger,
    expected_version: int | None,
) -> Decision:
    if isinstance(trigger, Fire | Send) and trigger.key is not None:
        is_repeat = inbox.has_key(transaction, snapshot.uid, trigger.event, trigger.key)
        if is_repeat:
            return Decision(snapshot, snapshot)
    if expected_version not in (None, snapshot.version):
        raise VersionConflict(f"{snapshot.id!r} is at version {snapshot.version}, not {expected_version}")
    decision = UnitOfWork(catalog, transaction).decide(snapshot, trigger)
    if not (decision.records or decision.heard or isinstance(trigger, Wake)):
        return Decision(snapshot, snapshot)
    apply(transaction, [decision])
    announce_if_sooner(transaction, [decision])
    return decision

"""Commands on one instance: lock it, decide, apply."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import InvalidTransition, StorageError, VersionConflict
from fsm_engine.machine.events import Busy
from fsm_engine.machine.snapshot import Decision, Snapshot
from fsm_engine.machine.triggers import Cancel, Cause, Fire, Send, Wake
from fsm_engine.models import Trigger
from fsm_engine.runtime.apply import apply, decide_locked
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.views import history, no_such_instance, polls
from fsm_engine.store import inbox, instances
from fsm_engine.store.database import Transaction

# How long an instance waits for a caller of `fire` to look again, should that caller have died.
_PATIENCE = 2 * SECOND


def command(catalog: Catalog, id: str, trigger: Cause, expected_version: int | None = None) -> Decision:
    """A decision with no records changed nothing."""

    def work(transaction: Transaction) -> Decision:
        return _carry_out(catalog, transaction, _lock(transaction, id), trigger, expected_version)

    return carry_on(catalog, catalog.database.write_until_through(work), trigger)


def carry_on(catalog: Catalog, decision: Decision, trigger: Cause) -> Decision:
    """Take a long run of transitions to its end, a commit at a time. The result shows where it ended."""

    def work(transaction: Transaction) -> Snapshot:
        snapshot = _lock(transaction, decision.after.id)
        if not snapshot.progress.is_unfinished:
            return snapshot
        return _carry_out(catalog, transaction, snapshot, Wake(actor=trigger.actor), None).after

    while decision.records and decision.after.progress.is_unfinished:
        decision = replace(decision, after=catalog.database.write_until_through(work))
    return decision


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
        self.has_waited = False

    def within(self, wait: Micros) -> Decision:
        write = self.catalog.database.write_until_through
        try:
            for left in polls(wait):
                answer = write(partial(self._try, will_wait=bool(left)))
                if isinstance(answer, Decision):
                    return carry_on(self.catalog, answer, self.trigger)
                refusal = answer
            raise InvalidTransition(str(refusal), refusal.allowed)
        finally:
            if self.has_waited:
                write(self._stop_waiting)

    def _try(self, transaction: Transaction, will_wait: bool) -> Decision | Busy:
        snapshot = _lock(transaction, self.id)
        expected = None if self._has_only_worked(transaction, snapshot) else self.expected_version
        try:
            return _carry_out(self.catalog, transaction, snapshot, self.trigger, expected)
        except Busy as refusal:
            if will_wait and self.trigger.event in refusal.allowed:
                instances.mark_awaited(transaction, snapshot.uid, transaction.now + _PATIENCE)
                self.has_waited = True
            return refusal

    def _has_only_worked(self, transaction: Transaction, snapshot: Snapshot) -> bool:
        """The attempts that were waited for add versions of their own, and those are no conflict."""
        if not self.has_waited or self.expected_version in (None, snapshot.version):
            return False
        since = history(transaction, snapshot)[self.expected_version :]
        return all(record.trigger in (Trigger.BEGIN, Trigger.RETRY, Trigger.CHECKPOINT) for record in since)

    def _stop_waiting(self, transaction: Transaction) -> None:
        snapshot = _lock(transaction, self.id)
        if snapshot.lease:
            instances.mark_awaited(transaction, snapshot.uid, None)
        elif snapshot.awaited_until is not None:
            _carry_out(self.catalog, transaction, snapshot, Wake(actor=self.trigger.actor), None)


def _lock(transaction: Transaction, id: str) -> Snapshot:
    snapshot = instances.lock_by_id(transaction, id)
    if snapshot is None:
        raise no_such_instance(id)
    return snapshot


def _carry_out(
    catalog: Catalog, transaction: Transaction, snapshot: Snapshot, trigger: Cause, expected_version: int | None
) -> Decision:
    if isinstance(trigger, Fire | Send) and trigger.key is not None:
        is_repeat = inbox.has_key(transaction, snapshot.uid, trigger.event, trigger.key)
        if is_repeat:
            return Decision(snapshot, snapshot)
    if expected_version not in (None, snapshot.version):
        raise VersionConflict(f"{snapshot.id!r} is at version {snapshot.version}, not {expected_version}")
    decision = decide_command(catalog, transaction, snapshot, trigger)
    if decision.records or isinstance(trigger, Wake):
        apply(transaction, [decision])
        announce_if_sooner(transaction, [decision])
    return decision


def decide_command(catalog: Catalog, transaction: Transaction, snapshot: Snapshot, trigger: Cause) -> Decision:
    if snapshot.damage and not isinstance(trigger, Cancel):
        raise StorageError(f"{snapshot.id!r} can only be cancelled: {snapshot.damage}")
    table = catalog.table(transaction, snapshot.process, snapshot.revision)
    return decide_locked(transaction, table, snapshot, trigger)


def announce_if_sooner(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """Wake the workers if there is a new time to keep, or an attempt in flight to tell of a cancel."""
    for decision in decisions:
        before, after = decision.before, decision.after
        has_new_time = after.ready_at not in (None, before.ready_at) or after.due_at not in (None, before.due_at)
        if has_new_time or (after.lease and after.progress.is_cancelling):
            return transaction.announce()

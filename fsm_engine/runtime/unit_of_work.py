"""Deciding on stored instances, and the one function that writes them."""

from collections.abc import Sequence

from fsm_engine.errors import StorageError
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.branches.tree import BranchMessage, Order, Search
from fsm_engine.machine.decide import decide
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.reader import Arrivals, Routing
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Fire, Send
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.runtime.routing import Router
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import (
    audit,
    branch_messages,
    branches,
    checkpoints,
    debts,
    given_up,
    inbox,
    instances,
)
from fsm_engine.store.writes.codec import WrittenByNewer

_MESSAGES_AT_ONCE = 1_000


class UnitOfWork(StoreReader):
    """For one transaction, which has locked every instance that it decides on, and decides on each once."""

    def __init__(self, catalog: Catalog, transaction: Transaction) -> None:
        super().__init__(catalog, transaction)
        self._messages: dict[int, tuple[list[BranchMessage], bool]] = {}
        self._taken: set[tuple[int, int]] = set()

    def expect(self, snapshots: Sequence[Snapshot], *, have_messages: bool = False) -> None:
        """These were just locked. Their messages are read in one go, and earlier reads may be out of date."""
        self.answers.clear()
        if uids := [each.uid for each in snapshots if have_messages or _may_have_messages(each)]:
            messages = branch_messages.addressed_to(self.transaction, uids, _MESSAGES_AT_ONCE)
            has_more = sum(map(len, messages.values())) == _MESSAGES_AT_ONCE
            self._messages |= {uid: (each, has_more) for uid, each in messages.items()}

    def decide(self, snapshot: Snapshot, trigger: BaseTrigger) -> Decision:
        if snapshot.uid not in self._messages and _may_have_messages(snapshot):
            self.expect([snapshot])
        messages, has_more = self._messages.get(snapshot.uid, ((), False))
        if snapshot.is_newer or (messages and any(each.body == "newer" for each in messages)):
            raise WrittenByNewer(f"{snapshot.id!r} was written by a newer fsm-engine; upgrade this one")
        table = self.catalog.table_of(self.transaction, snapshot)
        damage = snapshot.damage or (snapshot.state not in table.nodes and "its state is not in its definition")
        if messages and snapshot.phase not in FINAL and any(each.body is None for each in messages):
            damage = damage or "a message from its parent or a branch cannot be read"
        if damage and not _is_being_cancelled(snapshot, trigger, messages):
            raise StorageError(f"{snapshot.id!r} can only be cancelled: {damage}")
        arrivals = Arrivals(messages, has_more, self._taken)
        decision = decide(table, snapshot, trigger, self.transaction.now, self, arrivals)
        if decision.events_gone or decision.others:
            self._taken.update(key for each in decision.with_others() for key in each.events_taken())
        return decision

    def performer(self, snapshot: Snapshot) -> Snapshot:
        """Whose context the attempt in flight sees: for a branch's undo, that of the branch."""
        undo = snapshot.progress.undo
        if not (undo and undo.origin):
            return snapshot
        [origin] = instances.by_uids(self.transaction, [undo.origin.uid])
        origin.inherited = inherited.inherited(origin.link.frames if origin.link else (), self.frame)
        return origin

    def route(
        self, uid: int, visit: int, trigger: Fire | Send, search: Search | None, *, only_cancelled: bool
    ) -> Routing:
        return Router(self, uid, visit, trigger, only_cancelled).route(search)


def _is_being_cancelled(instance: Snapshot, trigger: BaseTrigger, messages: Sequence[BranchMessage]) -> bool:
    is_ordered = any(isinstance(each.body, Order) and each.body.verb == "cancel" for each in messages)
    return instance.progress.is_cancelling or isinstance(trigger, Cancel) or is_ordered


def _may_have_messages(snapshot: Snapshot) -> bool:
    return bool(snapshot.version and (snapshot.root_uid or snapshot.progress.join))


def apply(transaction: Transaction, decisions: Sequence[Decision], *, announces: bool = True) -> None:
    """Write a batch of decisions, at most one for each instance, with one statement for each table."""
    decisions = flattened(decisions)
    instances.insert_new(transaction, [each.after for each in decisions if each.before.version == 0])
    checkpoints.write(transaction, decisions)
    instances.update_if_unchanged(transaction, [each for each in decisions if each.before.version > 0])
    audit.append(transaction, decisions)
    instances.write_changed_values(transaction, decisions)
    debts.write(transaction, decisions)
    given_up.write(transaction, decisions)
    inbox.write(transaction, decisions)
    branches.write(transaction, decisions)
    branch_messages.write(transaction, decisions)
    alerts.write_notices(transaction, decisions)
    if announces and any(map(_is_news, decisions)):
        transaction.announce()


def flattened(decisions: Sequence[Decision]) -> Sequence[Decision]:
    return [each for decision in decisions for each in (decision.with_others() if decision.others else [decision])]


def _is_news(decision: Decision) -> bool:
    """Workers are woken for a message, a new time, a free place, or an attempt to tell of a cancel."""
    before, after = decision.before, decision.after
    has_new_time = after.ready_at not in (None, before.ready_at) or after.due_at not in (None, before.due_at)
    return bool(
        has_new_time or decision.messages or decision.heard or (after.lease and after.progress.is_cancelling)
    )

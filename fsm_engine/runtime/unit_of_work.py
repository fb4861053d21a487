"""Deciding on stored instances."""

from collections.abc import Container, Sequence
from typing import cast

from fsm_engine.errors import StorageError
from fsm_engine.machine.branches.tree import BranchMessage, Order, Search
from fsm_engine.machine.decide import decide
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.indexing import holders_after
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.reader import Arrivals, Reader, Routing
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Fire, Send
from fsm_engine.runtime import invariants
from fsm_engine.runtime.apply import is_usual
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.runtime.routing import Router
from fsm_engine.store.branches import branch_messages
from fsm_engine.store.db.database import Lock, Transaction
from fsm_engine.store.writes import instances
from fsm_engine.store.writes.codec import WrittenByNewer

_MESSAGES_AT_ONCE = 1_000
_NO_READER = cast(Reader, None)


class UnitOfWork(StoreReader):
    """For one transaction, which decides on each instance once, and has locked all that it reads about."""

    checked: Container[type[BaseTrigger]] = invariants.CHECKED
    """The triggers that must leave the invariants provable."""

    def __init__(self, catalog: Catalog, transaction: Transaction, locks: Lock = "wait") -> None:
        super().__init__(catalog, transaction, locks)
        self._holders: dict[str, str | None] = {}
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
        arrivals = Arrivals(messages, has_more, self._taken, holders=self._holders)
        decision = decide(table, snapshot, trigger, self.transaction.now, self, arrivals)
        if type(trigger) in self.checked and (snapshot.root_uid or table.definition.invariants):
            invariants.protect(self, decision, trigger)
        if decision.events_gone or decision.others:
            self._taken.update(key for each in decision.with_others() for key in each.events_taken() if key[0])
        for each in decision.with_others() if decision.holdings or decision.others else ():
            self._holders |= holders_after(each, with_freed=False)
        return decision

    def decide_unlocked(self, snapshot: Snapshot, trigger: BaseTrigger) -> Decision | None:
        """From a copy of the instance that may be out of date, which `apply` will find out.

        None if the decision needs more than the copy, or more than one statement to write.
        """
        if snapshot.root_uid or snapshot.progress.join or snapshot.pool or snapshot.damage:
            return None
        table = self.catalog.table_of(self.transaction, snapshot)
        try:
            decision = decide(table, snapshot, trigger, self.transaction.now, _NO_READER)
        except Exception:
            # If it was not for want of a reader, it comes again once the instance is locked.
            return None
        return decision if decision.records and is_usual(decision) else None

    def performer(self, snapshot: Snapshot) -> Snapshot:
        """Whose context the attempt in flight sees: for a branch's undo, that of the branch."""
        undo = snapshot.progress.undo
        if not (undo and undo.origin):
            return snapshot
        [origin] = instances.by_uids(self.transaction, [undo.origin.uid])
        return self.inherit(origin)

    def route(
        self, uid: int, visit: int, trigger: Fire | Send, search: Search | None, *, only_cancelled: bool
    ) -> Routing:
        return Router(self, uid, visit, trigger, only_cancelled).route(search)


def _is_being_cancelled(instance: Snapshot, trigger: BaseTrigger, messages: Sequence[BranchMessage]) -> bool:
    is_ordered = any(isinstance(each.body, Order) and each.body.verb == "cancel" for each in messages)
    return instance.progress.is_cancelling or isinstance(trigger, Cancel) or is_ordered


def _may_have_messages(snapshot: Snapshot) -> bool:
    return bool(snapshot.version and (snapshot.root_uid or snapshot.progress.join or snapshot.damage))

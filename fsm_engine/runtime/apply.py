"""Deciding on stored instances, and the one function that writes them."""

from collections.abc import Sequence

from fsm_engine.errors import StorageError
from fsm_engine.machine.decide import decide
from fsm_engine.machine.snapshot import Decision, NotLoaded, Snapshot
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Cause
from fsm_engine.store import alerts, audit, checkpoints, inbox, instances
from fsm_engine.store.database import Transaction


def decide_locked(transaction: Transaction, table: Table, snapshot: Snapshot, trigger: Cause) -> Decision:
    """`decide`, reading whichever parts of the locked instance it turns out to need."""
    while True:
        try:
            return decide(table, snapshot, trigger, transaction.now)
        except NotLoaded as need:
            if need.part == "mailbox":
                snapshot.mailbox = {event.version: event for event in inbox.kept(transaction, snapshot.uid)}
            else:
                snapshot.newest_undo = checkpoints.newest_undo(transaction, snapshot.uid)
                if snapshot.newest_undo is None:
                    raise StorageError(f"{snapshot.id!r} owes an undo that is not stored") from None


def apply(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """Write a batch of decisions, at most one for each instance, with one statement for each table."""
    instances.insert_new(transaction, [each.after for each in decisions if each.before.version == 0])
    checkpoints.insert(transaction, decisions)
    instances.update_if_unchanged(transaction, [each for each in decisions if each.before.version > 0])
    audit.append(transaction, decisions)
    instances.write_changed_values(transaction, decisions)
    checkpoints.write_undos(transaction, decisions)
    inbox.write(transaction, decisions)
    alerts.raise_doubts(transaction, decisions)

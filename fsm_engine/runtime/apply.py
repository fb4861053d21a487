"""The one function that writes instances."""

from collections.abc import Sequence

from fsm_engine.machine.instance import Decision
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import audit, branch_messages, branches, checkpoints, inbox, instances, renames, undos


def apply(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """Write a batch of decisions, at most one for each instance, with one statement for each table."""
    decisions = flattened(decisions)
    instances.insert_new(transaction, [each.after for each in decisions if each.before.version == 0])
    renames.write(transaction, decisions)
    checkpoints.insert(transaction, decisions)
    instances.update_if_unchanged(transaction, [each for each in decisions if each.before.version > 0])
    audit.append(transaction, decisions)
    instances.write_changed_values(transaction, decisions)
    undos.write(transaction, decisions)
    inbox.write(transaction, decisions)
    branches.write(transaction, decisions)
    branch_messages.write(transaction, decisions)
    alerts.raise_doubts(transaction, decisions)


def flattened(decisions: Sequence[Decision]) -> Sequence[Decision]:
    if not any(decision.others for decision in decisions):
        return decisions
    return [each for decision in decisions for each in decision.with_others()]


def announce_if_sooner(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """Wake the workers if there is mail, a new time to keep, or an attempt in flight to tell of a cancel."""
    for decision in flattened(decisions):
        before, after = decision.before, decision.after
        has_new_time = after.ready_at not in (None, before.ready_at) or after.due_at not in (None, before.due_at)
        if has_new_time or decision.letters or (after.lease and after.progress.is_cancelling):
            return transaction.announce()

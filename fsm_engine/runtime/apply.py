"""The one function that writes instances."""

from collections.abc import Sequence, Set
from operator import attrgetter

from fsm_engine.machine.decision import Decision
from fsm_engine.runtime.accounts import acting, note_account
from fsm_engine.store import erasure
from fsm_engine.store.alerts import alerts
from fsm_engine.store.branches import branch_addresses, branch_messages, branches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Collision, Query, Transaction
from fsm_engine.store.events import early_events, identifiers, mailbox, tasks
from fsm_engine.store.queues import pools
from fsm_engine.store.writes import audit, checkpoints, debts, given_up, instance_rows, list_pieces

# What most steps write goes into one statement, with the instance. Each of these gives rows for that.
_USUAL_WRITES = (audit.writes, checkpoints.writes, debts.writes, instance_rows.value_writes)
_USUAL_PARTS = {"before", "after", "records", "call", "arguments", "checkpoints", "debts_added", "debts_forgiven"}
# Any other part of a decision has statements of its own.
_OTHER_WRITERS = (
    checkpoints.amend,
    debts.amend,
    given_up.write,
    pools.write_verdicts,
    list_pieces.write,
    mailbox.write,
    identifiers.write,
    early_events.write,
    tasks.write,
    branches.write,
    branch_addresses.write,
    branch_messages.write,
    alerts.write_notices,
    erasure.write,
)
_ONLY_FOR_CALLERS = {"has_taken_event", "to_undo", "stays"}
_others = attrgetter("others")
_other_parts = attrgetter(*set(Decision.__struct_fields__) - _USUAL_PARTS - _ONLY_FOR_CALLERS)


def is_usual(decision: Decision) -> bool:
    """Whether one statement can write all of it."""
    return not any(_other_parts(decision))


def apply(
    transaction: Transaction,
    decisions: Sequence[Decision],
    *,
    announces: bool = True,
    unlocked: Set[int] = frozenset(),
    unless: Query | None = None,
) -> set[int]:
    """Write a batch of decisions, at most one for each instance.

    Those on the `unlocked` instances must be usual. If such an instance has changed, or is locked by another,
    its decision is left out and its uid is returned. If any other instance has, or if `unless` finds anything,
    this raises Collision.
    """
    if not decisions:
        return set()
    are_usual = not any(map(any, map(_other_parts, decisions)))
    decisions = decisions if are_usual else flattened(decisions)
    if who := acting.get():
        note_account(decisions, who)
    if announces and any(map(_is_news, decisions)):
        transaction.announce()
    new = [each.after for each in decisions if not each.before.version]
    is_one_start = are_usual and len(new) == len(decisions) == 1
    # Values are sealed for their instance's uid, which an insert would give it too late.
    if transaction.vault.encrypts and is_one_start:
        instance_rows.number_one(transaction, new[0])
    elif transaction.vault.encrypts and new:
        instance_rows.number_many(transaction, new)
    if is_one_start:
        instance_rows.insert_one(transaction, new[0], _usual_writes(decisions), unless)
        return set()
    if unless and transaction.fetch(unless.constant, **unless.parameters):
        raise Collision("something stands in the way")
    if new:
        instance_rows.insert_many(transaction, new)
    if not are_usual:
        transaction.begin()
        for write in _OTHER_WRITERS:
            write(transaction, decisions)
    missed = instance_rows.write_if_unchanged(transaction, decisions, _usual_writes(decisions))
    if not missed <= unlocked:
        raise Collision("an instance changed after it was read")
    return missed


def _usual_writes(decisions: Sequence[Decision]) -> list[Write]:
    return [write for writes in _USUAL_WRITES for write in writes(decisions) if write.rows]


def flattened(decisions: Sequence[Decision]) -> Sequence[Decision]:
    if not any(map(_others, decisions)):
        return decisions
    return [each for decision in decisions for each in decision.with_others()]


def _is_news(decision: Decision) -> bool:
    """Workers are woken for a message, a new time, a free place, or an attempt to tell of a cancel."""
    before, after = decision.before, decision.after
    has_new_time = after.ready_at not in (None, before.ready_at) or after.due_at not in (None, before.due_at)
    frees_a_place = decision.heard or (before.pool and decision.ends_lease)
    return bool(
        has_new_time or decision.messages or frees_a_place or (after.lease and after.progress.is_cancelling)
    )

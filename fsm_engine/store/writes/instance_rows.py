"""What a decision writes of the instance itself: its row, its values and its labels."""

from collections.abc import Sequence
from operator import attrgetter, is_not

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import EXECUTING, FINAL, SHOWN_AS
from fsm_engine.machine.pieces import unsealed
from fsm_engine.machine.steps.lanes import of_tenant
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Collision, Query, Row, Transaction
from fsm_engine.store.tables import INSTANCES, LABELS, VALUES
from fsm_engine.store.writes import codec
from fsm_engine.values import encode

VALUES_UNWRITTEN: Row = {
    "input": {},
    "first_input": None,
    "item": None,
    "labels": {},
    "identifiers": {},
    "vars": {},
    "output": None,
}
"""Each value with what it is while it has no row."""
_values_of = attrgetter(*VALUES_UNWRITTEN)
_place_of = attrgetter("revision", "tenant", "priority", "link")
_STORED_AS = {phase: (status.value, reason and reason.value) for phase, (status, reason) in SHOWN_AS.items()}


def number_one(transaction: Transaction, new: Snapshot) -> None:
    new.uid = transaction.draw_owners_number(INSTANCES)


def number_many(transaction: Transaction, new: Sequence[Snapshot]) -> None:
    for snapshot, uid in zip(new, transaction.draw_numbers(INSTANCES, len(new)), strict=True):
        snapshot.uid = uid


def insert_many(transaction: Transaction, snapshots: Sequence[Snapshot]) -> None:
    """Gives each its uid. Raises Collision if another transaction has just taken one of the ids."""
    uids = transaction.insert_absent(INSTANCES, [_new_row(transaction, each) for each in snapshots], "id", "uid")
    if len(uids) < len(snapshots):
        raise Collision("another caller took the id")
    for snapshot in snapshots:
        snapshot.uid = uids[snapshot.id]


def insert_one(
    transaction: Transaction, snapshot: Snapshot, writes: Sequence[Write], unless: Query | None
) -> None:
    """The same, together with the rows that belong to it."""
    uid = transaction.insert_owner(INSTANCES, _new_row(transaction, snapshot), writes, unless)
    if uid is None:
        raise Collision("something stands in the way of the new instance")
    snapshot.uid = uid


def write_if_unchanged(transaction: Transaction, decisions: Sequence[Decision], writes: list[Write]) -> set[int]:
    """The version check. Returns the uids of those that are locked, or no longer as their decisions found them."""
    expected, running_on, others = [], list[Row](), list[Row]()
    is_moved = any(_place_of(each.before) != _place_of(each.after) for each in decisions)
    for decision in decisions:
        before, after = decision.before, decision.after
        if not before.version:
            continue
        expected.append(
            {
                "uid": before.uid,
                "version": before.version,
                "lease_token": before.lease,
                "awaited_until": before.awaited_until,
            }
        )
        row = _with_progress({"where_uid": before.uid}, after)
        if _only_runs_on(before, after):
            running_on.append(row)
        else:
            others.append(_with_status(_with_place(row, after) if is_moved else row, after))
    updates = [Write(batches.update, INSTANCES, rows) for rows in (running_on, others) if rows]
    return transaction.write_if_unchanged(INSTANCES, expected, updates + writes)


def _only_runs_on(before: Snapshot, after: Snapshot) -> bool:
    """From one step into the next, with no change to any column that has an index."""
    return (
        before.phase is after.phase is EXECUTING
        and before.due_at == after.due_at
        and before.pool == after.pool
        and before.revision == after.revision
        and before.status_since == after.status_since
        # Once it has passed, the watchdog may have changed what is stored.
        and before.watch_at == after.watch_at
        and (after.watch_at is None or after.watch_at > after.updated_at)
    )


def _new_row(transaction: Transaction, snapshot: Snapshot) -> Row:
    snapshot.tenant_key = snapshot.tenant and transaction.vault.digest(snapshot.tenant)
    row = {
        "id": snapshot.id,
        "nonce": snapshot.nonce,
        "process": snapshot.process,
        "created_at": snapshot.created_at,
        "parent_uid": snapshot.parent_uid,
        "root_uid": snapshot.root_uid,
        "trace": snapshot.trace,
        "frees_id": 1 if snapshot.frees_id else None,
    }
    if snapshot.uid:
        row["uid"] = snapshot.uid
    return _with_status(_with_place(_with_progress(row, snapshot), snapshot), snapshot)


def _with_progress(row: Row, snapshot: Snapshot) -> Row:
    row["state"] = snapshot.state
    row["version"] = snapshot.version
    row["updated_at"] = snapshot.updated_at
    row["lease_token"] = snapshot.lease
    row["wake_at"] = snapshot.wake_at
    row["awaited_until"] = snapshot.awaited_until
    row["progress"] = codec.dump(snapshot.progress)
    return row


def _with_status(row: Row, snapshot: Snapshot) -> Row:
    row["status"], row["reason"] = _STORED_AS[snapshot.phase]
    row["final_state"] = snapshot.state if snapshot.phase in FINAL else None
    row["status_since"] = snapshot.status_since
    row["error_type"] = snapshot.progress.error and snapshot.progress.error.type
    row["due_at"] = snapshot.due_at
    row["watch_at"] = snapshot.watch_at
    row["expires_at"], row["erase_at"] = snapshot.expires_at, snapshot.erase_at
    row["ready_at"] = snapshot.ready_at
    row["lane"] = snapshot.lane
    row["tenant_lane"] = snapshot.lane and snapshot.tenant and of_tenant(snapshot.lane, snapshot.tenant)
    row["step"] = snapshot.step
    row["lookup"] = snapshot.lookup
    row["signature"] = snapshot.signature
    row["company"] = snapshot.company
    row["pool"] = snapshot.pool
    return row


def _with_place(row: Row, snapshot: Snapshot) -> Row:
    row["revision"] = snapshot.revision
    row["tenant"] = row["tenant_name"] = snapshot.tenant
    row["priority"] = snapshot.priority
    row["path"] = snapshot.path
    row["parent_link"] = snapshot.link and codec.dump(snapshot.link)
    return row


def value_writes(decisions: Sequence[Decision]) -> list[Write]:
    values, labels, unlabelled = list[Row](), list[Row](), list[Row]()
    for decision in decisions:
        before, after = decision.before, decision.after
        if before.version and not any(map(is_not, _values_of(before), _values_of(after))):
            continue
        for name, unwritten in VALUES_UNWRITTEN.items():
            new = getattr(after, name)
            if new is not getattr(before, name) if before.version else new != unwritten:
                stored = unsealed(new, after.sealed) if name == "vars" and after.sealed else new
                values.append({"instance_uid": after.uid, "name": name, "value": encode(stored)})
        old = before.labels if before.version else {}
        if after.labels != old:
            for name, text in after.labels.items() - old.items():
                labels.append({"instance_uid": after.uid, "name": name, "value": text})
            for name in old.keys() - after.labels.keys():
                unlabelled.append({"where_instance_uid": after.uid, "where_name": name})
    return [
        Write(batches.upsert, VALUES, values),
        Write(batches.upsert, LABELS, labels),
        Write(batches.delete, LABELS, unlabelled),
    ]

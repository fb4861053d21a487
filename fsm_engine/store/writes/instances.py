"""Instances: reading them as snapshots, and the rows that a decision writes."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import ParentLink
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import EXECUTING, SHOWN_AS, phase_of
from fsm_engine.store.db.database import Collision, Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import CHECKPOINTS, INSTANCES, LABELS, VALUES
from fsm_engine.store.writes import codec
from fsm_engine.store.writes.codec import UNREADABLE, WrittenByNewer
from fsm_engine.values import decode, encode, size_in

_COLUMNS = INSTANCES.c.keys()
_BY_IDS = sa.select(INSTANCES).where(among(INSTANCES.c.id, "ids"))
_BY_UIDS = sa.select(INSTANCES).where(among(INSTANCES.c.uid, "uids"))
_LOCK_BY_ID = sa.select(INSTANCES).where(INSTANCES.c.id == sa.bindparam("id")).with_for_update()
# In the order of their uids, as every transaction that waits for several instances must.
_LOCK = _BY_UIDS.order_by(INSTANCES.c.uid).with_for_update()
_CHILDREN = (
    sa.select(INSTANCES)
    .where(among(INSTANCES.c.parent_uid, "uids"), INSTANCES.c.root_uid.is_not(None))
    .where(INSTANCES.c.status.not_in(["completed", "cancelled"]))
    .order_by(INSTANCES.c.uid)
)
_STATUS = sa.select(INSTANCES.c.status).where(INSTANCES.c.id == sa.bindparam("id"))
_CONTEXT = sa.union_all(
    sa.select(VALUES.c.instance_uid, sa.literal_column("0").label("version"), VALUES.c.name, VALUES.c.value).where(
        among(VALUES.c.instance_uid, "uids")
    ),
    sa.select(
        CHECKPOINTS.c.instance_uid, CHECKPOINTS.c.version, CHECKPOINTS.c.read_as, CHECKPOINTS.c.result
    ).where(among(CHECKPOINTS.c.instance_uid, "uids"), CHECKPOINTS.c.read_as.is_not(None)),
)
_AWAIT = INSTANCES.update().where(INSTANCES.c.uid == sa.bindparam("found_uid"))
_VALUE_FIELDS = ("input", "first_input", "item", "labels", "vars", "steps", "output", "sizes", "damage", "is_bare")
_SIZE_OF_NO_INPUT = size_in("{}")
_VERSION_CHECK = {"uid": "found_uid", "version": "expected_version"}


def by_ids(transaction: Transaction, ids: Collection[str]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_BY_IDS, ids=ids))


def by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_BY_UIDS, uids=uids)) if uids else []


def bare_by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return [bare_snapshot(row) for row in transaction.fetch(_BY_UIDS, uids=uids)]


def lock(transaction: Transaction, uids: Collection[int], *, spare_values: bool = False) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_LOCK, uids=uids), spare_values=spare_values)


def lock_by_id(transaction: Transaction, id: str) -> Snapshot | None:
    return next(iter(load(transaction, transaction.fetch(_LOCK_BY_ID, id=id))), None)


def unfinished_children(transaction: Transaction, parents: Collection[int], *, locks: bool) -> list[Snapshot]:
    return load(transaction, transaction.run(_CHILDREN.with_for_update() if locks else _CHILDREN, uids=parents))


def status_of(transaction: Transaction, id: str) -> str | None:
    return transaction.run(_STATUS, id=id).scalar()


def trace_of(transaction: Transaction, id: str) -> str | None:
    return transaction.run(sa.select(INSTANCES.c.trace).where(INSTANCES.c.id == id)).scalar()


def load(transaction: Transaction, rows: Iterable[Sequence[Any]], *, spare_values: bool = False) -> list[Snapshot]:
    """Whole rows of the instance table, with their values.

    `spare_values` leaves bare each parent whose branches are under way. It is decided on again and again as
    they report, and its values may be as large as they are many.
    """
    found = [bare_snapshot(row) for row in rows]
    snapshots = {
        each.uid: each
        for each in found
        if not (spare_values and each.progress.join and each.progress.join.started)
    }
    for snapshot in snapshots.values():
        snapshot.is_bare, snapshot.sizes = False, {"input": _SIZE_OF_NO_INPUT}
    parts = transaction.fetch(_CONTEXT, uids=snapshots) if snapshots else []
    for uid, version, name, text in sorted(parts, key=lambda part: part[1]):
        snapshot, part = snapshots[uid], f"steps/{name}" if version else name
        try:
            value = decode(text)
        except UNREADABLE:
            snapshot.damage = f"its stored {part} cannot be read"
            continue
        if version:
            snapshot.steps[name] = value
        else:
            setattr(snapshot, name, value)
        if version or name in ("input", "vars"):
            snapshot.sizes[part] = size_in(text)
    return found


def values_of(transaction: Transaction, uid: int) -> dict[str, Any]:
    [whole] = by_uids(transaction, [uid])
    return {name: getattr(whole, name) for name in _VALUE_FIELDS}


def bare_snapshot(row: Sequence[Any]) -> Snapshot:
    stored = dict(zip(_COLUMNS, row, strict=True))
    del stored["error_type"]
    text, link = stored.pop("progress"), stored.pop("parent_link")
    stored |= {"lease": stored.pop("lease_token"), "is_newer": stored.pop("format") > codec.FORMAT}
    progress = _readable(Progress, text, stored) or Progress(unreadable=text)
    stored["link"] = link and _readable(ParentLink, link, stored)
    if not stored["is_newer"] and (progress.unreadable is not None or (link and not stored["link"])):
        part = "what is stored of its parent" if progress.unreadable is None else "its stored progress"
        stored["damage"] = f"{part} cannot be read"
    phase = phase_of(stored.pop("status"), stored.pop("reason"), progress.is_cancelling)
    return Snapshot(**stored, phase=phase, progress=progress, input={}, is_bare=True)


def _readable(kind: type[codec.Kind], text: str, stored: Row) -> codec.Kind | None:
    try:
        return codec.load(kind, text)
    except WrittenByNewer:
        stored["is_newer"] = True
    except UNREADABLE:
        pass
    return None


def insert_new(transaction: Transaction, snapshots: Sequence[Snapshot]) -> None:
    """Gives each its uid. Raises Collision if another transaction has just taken one of the ids."""
    if not snapshots:
        return
    rows = [
        {
            "id": each.id,
            "nonce": each.nonce,
            "process": each.process,
            "revision": each.revision,
            "created_at": each.created_at,
            "parent_uid": each.parent_uid,
            "root_uid": each.root_uid,
            "path": each.path,
            "parent_link": each.link and codec.dump(each.link),
            "trace": each.trace,
            **_moving_parts(each),
            **_status_parts(each),
        }
        for each in snapshots
    ]
    uids = transaction.insert_absent(INSTANCES, rows, unique="id", generated="uid")
    if len(uids) < len(rows):
        raise Collision("another caller took the id")
    for snapshot in snapshots:
        snapshot.uid = uids[snapshot.id]
    _insert_labels(transaction, snapshots)


def update_if_unchanged(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """The version lock: raises Collision unless every instance is still as its decision found it."""
    # From one step to the next the status stays, and naming its columns would rewrite their indexes.
    status_changes = any(
        each.before.phase is not EXECUTING
        or each.after.phase is not EXECUTING
        or each.before.pool != each.after.pool
        for each in decisions
    )
    rows = [
        {
            "found_uid": each.before.uid,
            "expected_version": each.before.version,
            **_moving_parts(each.after),
            **(_status_parts(each.after) if status_changes else {}),
        }
        for each in decisions
    ]
    transaction.update(INSTANCES, rows, _VERSION_CHECK)


def _moving_parts(snapshot: Snapshot) -> Row:
    return {
        "state": snapshot.state,
        "version": snapshot.version,
        "updated_at": snapshot.updated_at,
        "lease_token": snapshot.lease,
        "due_at": snapshot.due_at,
        "wake_at": snapshot.wake_at,
        "watch_at": snapshot.watch_at,
        "awaited_until": snapshot.awaited_until,
        "progress": codec.dump(snapshot.progress),
    }


def _status_parts(snapshot: Snapshot) -> Row:
    """Those that seldom differ between two attempts in flight."""
    status, reason = SHOWN_AS[snapshot.phase]
    return {
        "status": str(status),
        "reason": reason and str(reason),
        "status_since": snapshot.status_since,
        "ready_at": snapshot.ready_at,
        "step": snapshot.step,
        "lookup": snapshot.lookup,
        "pool": snapshot.pool,
        "expires_at": snapshot.expires_at,
        "error_type": snapshot.progress.error and snapshot.progress.error.type,
    }


def write_changed_values(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows = []
    for decision in decisions:
        before, after = decision.before, decision.after
        is_new = before.version == 0
        for name, is_changed in (
            ("input", after.input if is_new else after.input is not before.input),
            ("first_input", after.first_input is not before.first_input),
            ("item", after.item is not (None if is_new else before.item)),
            ("labels", is_new and after.labels),
            ("vars", after.vars is not before.vars),
            ("output", after.output is not before.output),
        ):
            if is_changed:
                rows.append({"instance_uid": after.uid, "name": name, "value": encode(getattr(after, name))})
    transaction.upsert(VALUES, rows)


def mark_awaited(transaction: Transaction, uid: int, until: int | None) -> None:
    """Like a heartbeat, this is a word between processes and no change to the instance."""
    transaction.run(_AWAIT, found_uid=uid, awaited_until=until)


def _insert_labels(transaction: Transaction, snapshots: Sequence[Snapshot]) -> None:
    rows = [
        {"instance_uid": snapshot.uid, "name": name, "value": value}
        for snapshot in snapshots
        for name, value in snapshot.labels.items()
    ]
    transaction.insert(LABELS, rows)

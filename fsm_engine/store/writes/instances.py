"""Instances: reading them as snapshots, and the rows that a decision writes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import ParentLink
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import EXECUTING, SHOWN_AS, phase_of
from fsm_engine.machine.pieces import unsealed
from fsm_engine.store.db.database import Collision, Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import CHECKPOINTS, INSTANCES, LABELS, VALUES
from fsm_engine.store.writes import codec, list_pieces
from fsm_engine.store.writes.codec import UNREADABLE, WrittenByNewer
from fsm_engine.values import decode, encode, size_in

_c, _v, _k = INSTANCES.c, VALUES.c, CHECKPOINTS.c
_COLUMNS = _c.keys()
BY_IDS = sa.select(INSTANCES).where(among(_c.id, "ids"))
_BY_UIDS = sa.select(INSTANCES).where(among(_c.uid, "uids"))
_LOCK_BY_ID = sa.select(INSTANCES).where(_c.id == sa.bindparam("id")).with_for_update()
# In the order of their uids, as every transaction that waits for several instances must.
_LOCK = _BY_UIDS.order_by(_c.uid).with_for_update()
_is_unfinished = _c.status.not_in(["completed", "cancelled"])
_CHILDREN = sa.select(INSTANCES).where(among(_c.parent_uid, "uids"), _c.root_uid.is_not(None), _is_unfinished)
_CONTEXT = sa.union_all(
    sa.select(_v.instance_uid, sa.literal_column("0"), _v.name, _v.value).where(among(_v.instance_uid, "uids")),
    sa.select(_k.instance_uid, _k.version, _k.read_as, _k.result).where(
        among(_k.instance_uid, "uids"), _k.read_as.is_not(None)
    ),
)
_SIZE_OF_NO_INPUT = size_in("{}")

# Naming a column in an update rewrites its indexes, so they are grouped by how often they change.
_FIXED = ("id", "nonce", "process", "created_at", "parent_uid", "root_uid", "trace", "frees_id")
_PLACE = ("revision", "path", "parent_link")
_QUEUE = ("ready_at", "step", "lookup", "signature", "company", "pool")
_STATUS = ("status", "reason", "status_since", "expires_at", "error_type", *_QUEUE)
_MOVING = (
    "state",
    "version",
    "updated_at",
    "lease_token",
    "due_at",
    "wake_at",
    "watch_at",
    "awaited_until",
    "progress",
)
_DERIVED: dict[str, Callable[[Snapshot], object]] = {
    "parent_link": lambda each: each.link and codec.dump(each.link),
    "status": lambda each: str(SHOWN_AS[each.phase][0]),
    "reason": lambda each: (reason := SHOWN_AS[each.phase][1]) and str(reason),
    "error_type": lambda each: each.progress.error and each.progress.error.type,
    "frees_id": lambda each: 1 if each.frees_id else None,
    "lease_token": lambda each: each.lease,
    "progress": lambda each: codec.dump(each.progress),
}
_VALUES: Row = {"input": {}, "first_input": None, "item": None, "labels": {}, "vars": {}, "output": None}
"""Each with what it is while it has no row."""


def by_ids(transaction: Transaction, ids: Collection[str]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(BY_IDS, ids=ids))


def by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_BY_UIDS, uids=uids)) if uids else []


def bare_by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return [bare_snapshot(row) for row in transaction.fetch(_BY_UIDS, uids=uids)]


def bare_by_id(transaction: Transaction, id: str) -> Snapshot | None:
    return next(map(bare_snapshot, transaction.fetch(BY_IDS, ids=[id])), None)


def lock(transaction: Transaction, uids: Collection[int], *, spare_values: bool = False) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_LOCK, uids=uids), spare_values=spare_values)


def lock_by_id(transaction: Transaction, id: str) -> Snapshot | None:
    return next(iter(load(transaction, transaction.fetch(_LOCK_BY_ID, id=id))), None)


def unfinished_children(transaction: Transaction, parents: Collection[int], *, locks: bool) -> list[Snapshot]:
    query = (_CHILDREN.with_for_update() if locks else _CHILDREN).order_by(_c.uid)
    return load(transaction, transaction.run(query, uids=parents))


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
    pieces: dict[int, list[tuple[str, str]]] = {}
    for uid, version, name, text in sorted(parts, key=lambda part: part[1]):
        if "/" in name:
            pieces.setdefault(uid, []).append((name, text))
            continue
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
    for uid in pieces:
        list_pieces.put_back(snapshots[uid], pieces[uid])
    return found


def values_of(transaction: Transaction, uid: int) -> dict[str, Any]:
    [whole] = by_uids(transaction, [uid])
    return {name: getattr(whole, name) for name in (*_VALUES, "steps", "sizes", "sealed", "damage", "is_bare")}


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
    rows = [_row(each, _FIXED + _PLACE + _STATUS + _MOVING) for each in snapshots]
    uids = transaction.insert_absent(INSTANCES, rows, unique="id", generated="uid")
    if len(uids) < len(rows):
        raise Collision("another caller took the id")
    for snapshot in snapshots:
        snapshot.uid = uids[snapshot.id]
    labels = [(each.uid, *label) for each in snapshots for label in each.labels.items()]
    transaction.insert(LABELS, [{"instance_uid": uid, "name": name, "value": text} for uid, name, text in labels])


def update_if_unchanged(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """The version lock: raises Collision unless every instance is still as its decision found it."""
    columns, pairs = [*_MOVING], [(each.before, each.after) for each in decisions]
    if not all(before.phase is after.phase is EXECUTING and before.pool == after.pool for before, after in pairs):
        columns += _STATUS
    if any(before.revision != after.revision for before, after in pairs):
        columns += _PLACE
    rows = [
        {"where_uid": before.uid, "where_version": before.version, **_row(after, columns)}
        for before, after in pairs
    ]
    transaction.update(INSTANCES, rows)


def _row(snapshot: Snapshot, columns: Iterable[str]) -> Row:
    return {name: _DERIVED[name](snapshot) if name in _DERIVED else getattr(snapshot, name) for name in columns}


def write_changed_values(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows = []
    for decision in decisions:
        for name, unwritten in _VALUES.items():
            old, new = getattr(decision.before, name), getattr(decision.after, name)
            is_changed = new is not old if decision.before.version else new != unwritten
            if is_changed:
                if name == "vars" and decision.after.sealed is not None:
                    new = unsealed(new, decision.after.sealed)
                    rows += list_pieces.changed_rows(transaction, decision)
                rows.append({"instance_uid": decision.after.uid, "name": name, "value": encode(new)})
    transaction.upsert(VALUES, rows)


def mark_awaited(transaction: Transaction, uid: int, until: int | None) -> None:
    """Like a heartbeat, this is a word between processes and no change to the instance."""
    transaction.run(INSTANCES.update().where(_c.uid == uid).values(awaited_until=until))

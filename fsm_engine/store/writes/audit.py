"""The audit log. Only an erasure changes what a record says."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.errors import StorageError
from fsm_engine.machine.decision import Decision, Record
from fsm_engine.models import AuditRecord, Status, Trigger, model_of
from fsm_engine.store.budget import each_row, first_rows
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.values import Undecodable, encode

WITH_OWNERS = sa.select(AUDIT, INSTANCES.c.id.label("instance_id"), INSTANCES.c.process).join_from(
    AUDIT, INSTANCES, INSTANCES.c.uid == AUDIT.c.instance_uid
)
_c = AUDIT.c
# SQLite's driver is several times slower to bind an enum than plain text.
_TEXT = {None: None} | {each: each.value for each in (*Trigger, *Status)}
TEXTS = ("detail", "note")
"""The columns that may be large."""
_OF_INSTANCES = WITH_OWNERS.where(among(_c.instance_uid, "uids"))
_OF_INSTANCE = WITH_OWNERS.where(_c.instance_uid == sa.bindparam("uid"))


class DamagedRecord(StorageError, ValueError):
    pass


def writes(decisions: Sequence[Decision]) -> list[Write]:
    rows = [_row(each.after.uid, record) for each in decisions for record in each.records]
    return [Write(batches.insert, AUDIT, rows)]


def holds(transaction: Transaction, uid: int, record: Record) -> bool:
    """Whether this very record was committed."""
    stored = transaction.run(sa.select(AUDIT).filter_by(instance_uid=uid, version=record.version)).first()
    if stored is None:
        return False
    opened = {"note": transaction.words(stored.note, uid), "detail": transaction.text(stored.detail, uid)}
    return _row(uid, record).items() <= (stored._asdict() | opened).items()


def _row(uid: int, record: Record) -> Row:
    detail = record.detail
    return {
        "instance_uid": uid,
        "version": record.version,
        "at": record.at,
        "trigger": _TEXT[record.trigger],
        "from_state": record.from_state,
        "to_state": record.to_state,
        "from_status": _TEXT[record.from_status],
        "to_status": _TEXT[record.to_status],
        "actor": record.actor,
        "note": record.note,
        "stayed": record.stayed,
        "detail": encode(detail),
        "event": detail["event"]["name"] if "event" in detail else None,
        "step": detail.get("step"),
    }


def rows_of(transaction: Transaction, uids: Collection[int]) -> Iterator[sa.Row[Any]]:
    """By uid, oldest first."""
    return each_row(transaction, _OF_INSTANCES, texts=TEXTS, key=["instance_uid", "version"], uids=uids)


def history(transaction: Transaction, uid: int) -> list[AuditRecord]:
    """Oldest first."""
    return [shown(transaction, row) for row in transaction.run(_OF_INSTANCE.order_by(_c.version), uid=uid)]


def between(transaction: Transaction, uid: int, first: int, last: int, **columns: str) -> Iterator[AuditRecord]:
    """Oldest first. They are read as they are asked for, so use them before the transaction ends."""
    wanted = _c.version.between(first, last), *(_c[name] == value for name, value in columns.items())
    rows = each_row(transaction, _OF_INSTANCE.where(*wanted), texts=TEXTS, key=["version"], uid=uid)
    return (shown(transaction, row) for row in rows)


def latest(transaction: Transaction, uid: int, last: int, most: int) -> list[AuditRecord]:
    """Those that lead up to the version `last`, oldest first. They are fewer than `most` if they are large."""
    query = _OF_INSTANCE.where(_c.version.between(last - most + 1, last)).order_by(_c.version.desc())
    rows, _ = first_rows(transaction, query, most, texts=TEXTS, key=["version"], descending=True, uid=uid)
    return [shown(transaction, row) for row in reversed(rows)]


def moves(transaction: Transaction, uid: int) -> list[tuple[str | None, str, str, bool]]:
    """Each different from-state, to-state and trigger, and whether a visit ended."""
    kinds = sa.select(AUDIT.c.from_state, AUDIT.c.to_state, AUDIT.c.trigger, AUDIT.c.stayed.is_not(None))
    return [tuple(row) for row in transaction.run(kinds.where(AUDIT.c.instance_uid == uid).distinct())]


def outline(transaction: Transaction, row: sa.Row[Any], details: Collection[str]) -> Record:
    """A row of `WITH_OWNERS`. Its detail may be large, so only these keys and its event's name are kept."""
    record = shown(transaction, row)
    detail = {key: value for key, value in record.detail.items() if key in details} | {
        "event": {"name": row.event}
    }
    moved = record.from_state, record.to_state, record.from_status, record.to_status
    return Record(row.version, row.at, record.trigger, *moved, row.actor, None, detail, row.stayed)


def shown(transaction: Transaction, row: sa.Row[Any]) -> AuditRecord:
    """A row of `WITH_OWNERS`."""
    fields = row._asdict()
    try:
        fields["detail"] = transaction.value(fields["detail"], fields["instance_uid"])
    except Undecodable:
        raise DamagedRecord(f"version {row.version} of {row.instance_id!r} is damaged in the log") from None
    fields["note"] = transaction.words(fields["note"], fields["instance_uid"])
    return model_of(AuditRecord, fields)

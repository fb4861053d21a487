"""The audit log. Nothing updates it."""

from collections.abc import Sequence

import sqlalchemy as sa

from fsm_engine.clock import to_datetime
from fsm_engine.machine.snapshot import Decision, Record, Snapshot
from fsm_engine.models import AuditRecord
from fsm_engine.store.among import among
from fsm_engine.store.database import Row, Transaction
from fsm_engine.store.tables import AUDIT
from fsm_engine.values import decode, encode

_OF_INSTANCES = (
    sa.select(AUDIT).where(among(AUDIT.c.instance_uid, "uids")).order_by(AUDIT.c.instance_uid, AUDIT.c.version)
)
_ONE = sa.select(AUDIT).where(
    AUDIT.c.instance_uid == sa.bindparam("uid"), AUDIT.c.version == sa.bindparam("version")
)


def append(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    transaction.insert(AUDIT, [_row(each.after.uid, record) for each in decisions for record in each.records])


def holds(transaction: Transaction, uid: int, record: Record) -> bool:
    """Whether this very record was committed."""
    stored = transaction.run(_ONE, uid=uid, version=record.version).first()
    return stored is not None and stored._asdict() == _row(uid, record)


def _row(uid: int, record: Record) -> Row:
    return {
        "instance_uid": uid,
        "version": record.version,
        "at": record.at,
        "trigger": record.trigger.value,
        "from_state": record.from_state,
        "to_state": record.to_state,
        "from_status": record.from_status and record.from_status.value,
        "to_status": record.to_status.value,
        "actor": record.actor,
        "note": record.note,
        "detail": encode(record.detail),
    }


def histories(transaction: Transaction, snapshots: Sequence[Snapshot]) -> dict[int, list[AuditRecord]]:
    """By uid, oldest first."""
    owners = {snapshot.uid: snapshot for snapshot in snapshots}
    found: dict[int, list[AuditRecord]] = {uid: [] for uid in owners}
    for row in transaction.run(_OF_INSTANCES, uids=owners):
        stored = row._asdict()
        owner = owners[stored.pop("instance_uid")]
        stored |= {"at": to_datetime(row.at), "detail": decode(row.detail)}
        found[owner.uid].append(AuditRecord(instance_id=owner.id, process=owner.process, **stored))
    return found

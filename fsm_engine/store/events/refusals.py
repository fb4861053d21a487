"""The events that a task or a row turned down. They are no part of the audit log, since nothing changed."""

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.models import Refusal, model_of
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import REFUSALS

_KEPT = 100
_c = REFUSALS.c


def add(transaction: Transaction, locked: Snapshot, event: str, actor: str, reason: str) -> None:
    its_own = _c.instance_uid == locked.uid
    seq = (transaction.run(sa.select(sa.func.max(_c.seq)).where(its_own)).scalar() or 0) + 1
    place = {"instance_uid": locked.uid, "seq": seq, "version": locked.version, "state": locked.state}
    transaction.insert(
        REFUSALS, [{**place, "at": transaction.now, "event": event, "actor": actor, "reason": reason}]
    )
    if seq > _KEPT:
        transaction.run(REFUSALS.delete().where(its_own, _c.seq <= seq - _KEPT))


def of_instance(transaction: Transaction, instance: Snapshot) -> list[Refusal]:
    """Oldest first."""
    rows = transaction.run(sa.select(REFUSALS).where(_c.instance_uid == instance.uid).order_by(_c.seq))
    return [
        model_of(
            Refusal,
            row._asdict() | {"instance_id": instance.id, "reason": transaction.words(row.reason, instance.uid)},
        )
        for row in rows
    ]

"""What steps save of their progress."""

import sqlalchemy as sa

from fsm_engine.clock import to_datetime
from fsm_engine.machine.steps.attempts import Work
from fsm_engine.models import SavedProgress
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import PROGRESS
from fsm_engine.values import Value, encode

_c = PROGRESS.c
_OF_WORK = sa.select(_c.value, _c.saved_at).where(
    *(_c[name] == sa.bindparam(name) for name in ("instance_uid", "visit", "is_undo"))
)


def read(transaction: Transaction, uid: int, visit: int, is_undo: bool) -> SavedProgress | None:
    rows = transaction.fetch(_OF_WORK, instance_uid=uid, visit=visit, is_undo=int(is_undo))
    return next((SavedProgress(value=transaction.value(text, uid), at=to_datetime(at)) for text, at in rows), None)


def save(transaction: Transaction, uid: int, work: Work, value: Value) -> None:
    """The caller has locked the instance, and seen that the lease is its own."""
    whose = {"instance_uid": uid, "visit": work.visit, "is_undo": int(work.kind == "undo")}
    transaction.upsert(PROGRESS, [{**whose, "saved_at": transaction.now, "value": encode(value)}])

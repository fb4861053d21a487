"""The audit records by which the branches of a tree have come to rest, or have been moved from there."""

import sqlalchemy as sa

from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.store.budget import first_rows
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes import audit

_i, _c = INSTANCES.c, AUDIT.c
_AT_REST = [Status.PAUSED.value, Status.ERROR.value]
_branches = sa.select(_i.uid).where(_i.root_uid + 0 > 0)
_first = _branches.where(_i.parent_uid == sa.bindparam("uid", type_=sa.BigInteger)).cte("tree", recursive=True)
_tree = _first.union_all(_branches.where(_i.parent_uid == _first.c.uid))
_MOVES = sa.select(_c.seq).where(
    _c.instance_uid.in_(sa.select(_tree.c.uid)),
    _c.from_status.in_(_AT_REST) | _c.to_status.in_(_AT_REST),
    _c.trigger != Trigger.BRANCH.value,
)


def count(transaction: Transaction, uid: int) -> int:
    return transaction.count(_MOVES.params(uid=uid))


def latest(transaction: Transaction, uid: int, most: int) -> list[AuditRecord]:
    """Oldest first."""
    seqs = transaction.run(_MOVES.order_by((_c.seq + 0).desc()).limit(most), uid=uid).scalars().all()
    query = audit.WITH_OWNERS.where(_c.seq.in_(seqs)).order_by(_c.seq.desc())
    rows, _ = first_rows(transaction, query, most, texts=audit.TEXTS, key=["seq"], descending=True)
    return [audit.shown(row) for row in reversed(rows)]

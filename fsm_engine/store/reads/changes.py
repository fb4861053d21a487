"""What has happened to an instance, and in its tree of branches, since someone looked."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.machine.staleness import BranchMarks, Change
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.store.budget import first_rows
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import AUDIT, CHECKPOINTS, DEBTS, INSTANCES
from fsm_engine.store.writes import audit

_i, _c, _k = INSTANCES.c, AUDIT.c, CHECKPOINTS.c
_AT_REST = [Status.PAUSED.value, Status.ERROR.value]
_is_branch = _i.root_uid + 0 > 0
_first = sa.select(_i.parent_uid.label("top"), _i.uid).where(among(_i.parent_uid, "uids"), _is_branch)
_upper = _first.cte("tree", recursive=True)
_tree = _upper.union_all(sa.select(_upper.c.top, _i.uid).where(_i.parent_uid == _upper.c.uid, _is_branch)).c
_is_move = sa.and_(_c.from_status.in_(_AT_REST) | _c.to_status.in_(_AT_REST), _c.trigger != Trigger.BRANCH.value)
_moves = sa.select(sa.func.count()).where(_c.instance_uid == _tree.uid, _is_move)
_is_owed = sa.exists().where(DEBTS.c.origin_uid == _k.instance_uid, DEBTS.c.visit == _k.visit)
_staying = sa.select(sa.func.count()).where(_k.instance_uid == _tree.uid, _k.kind == "run", ~_is_owed)
_MARKS = sa.select(_tree.top, *(each.scalar_subquery() for each in (_moves, _staying)))
# Users' data can pass for either key, which only makes a command stale sooner.
_has_result = _c.detail.like('%"checkpoint":%') | _c.detail.like('%"result":%')
_SINCE = (
    sa.select(_c.trigger, _c.from_status, _c.to_status, _has_result, _c.actor)
    .where(_c.instance_uid == sa.bindparam("uid"), _c.version > sa.bindparam("seen"))
    .distinct()
)


def since(transaction: Transaction, uid: int, version: int) -> list[Change]:
    """One of each kind."""
    return [Change(*row) for row in transaction.fetch(_SINCE, uid=uid, seen=version)]


def branch_marks(transaction: Transaction, uids: Collection[int]) -> dict[int, BranchMarks]:
    found = defaultdict[int, BranchMarks](BranchMarks)
    top, *counts = _MARKS.subquery().c
    for uid, *sums in (
        transaction.run(sa.select(top, *map(sa.func.sum, counts)).group_by(top), uids=uids) if uids else ()
    ):
        found[uid] = BranchMarks(*map(int, sums))
    return found


def latest_moves(transaction: Transaction, uid: int, most: int) -> list[AuditRecord]:
    """Of those that `BranchMarks.moves` counts, oldest first."""
    moves = sa.select(_c.seq).where(_c.instance_uid.in_(sa.select(_tree.uid)), _is_move)
    seqs = transaction.run(moves.order_by((_c.seq + 0).desc()).limit(most), uids=[uid]).scalars().all()
    query = audit.WITH_OWNERS.where(_c.seq.in_(seqs)).order_by(_c.seq.desc())
    rows, _ = first_rows(transaction, query, most, texts=audit.TEXTS, key=["seq"], descending=True)
    return [audit.shown(row) for row in reversed(rows)]

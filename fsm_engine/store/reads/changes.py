"""What has happened to an instance, and in its tree of branches, since someone looked."""

from collections import Counter, defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.machine.staleness import BranchMarks, Change
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.store.budget import each_row, first_rows
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import AUDIT, CHECKPOINTS, DEBTS, INSTANCES
from fsm_engine.store.writes import audit

_i, _c, _k = INSTANCES.c, AUDIT.c, CHECKPOINTS.c
_AT_REST = [Status.PAUSED.value, Status.ERROR.value]
_CHILDREN = sa.select(_i.uid, _i.parent_uid).where(among(_i.parent_uid, "uids"), _i.root_uid + 0 > 0)
_is_move = sa.and_(
    among(_c.instance_uid, "uids"),
    _c.from_status.in_(_AT_REST) | _c.to_status.in_(_AT_REST),
    _c.trigger != Trigger.BRANCH.value,
)
_is_owed = sa.exists().where(DEBTS.c.origin_uid == _k.instance_uid, DEBTS.c.visit == _k.visit)
_MOVES = sa.select(_c.instance_uid, sa.func.count()).where(_is_move).group_by(_c.instance_uid)
_STAYING = (
    sa.select(_k.instance_uid, sa.func.count())
    .where(among(_k.instance_uid, "uids"), _k.kind == "run", ~_is_owed)
    .group_by(_k.instance_uid)
)
_SINCE = sa.select(_c.version, _c.trigger, _c.from_status, _c.to_status, _c.actor, _c.detail).where(
    _c.instance_uid == sa.bindparam("uid"), _c.version > sa.bindparam("seen")
)


def since(transaction: Transaction, uid: int, version: int) -> list[Change]:
    """One of each kind."""
    found: dict[Change, None] = {}
    for _, *kind, actor, stored in each_row(
        transaction, _SINCE, texts=["detail"], key=["version"], uid=uid, seen=version
    ):
        # Not decoded, as it may be large or damaged. Users' data can pass for either of the first two keys, which
        # only makes a command stale sooner. The third comes at the very end, where no user's data can be.
        detail = transaction.words(stored, uid)
        has_result = '"checkpoint":' in detail or '"result":' in detail
        found[Change._make([*kind, has_result, detail.endswith('"awaits_more":true}'), actor])] = None
    return list(found)


def branch_marks(transaction: Transaction, uids: Collection[int]) -> dict[int, BranchMarks]:
    parents, sums = _parents_below(transaction, uids), [Counter[int](), Counter[int]()]
    for query, total in zip((_MOVES, _STAYING), sums, strict=True) if parents else ():
        for uid, count in transaction.run(query, uids=parents):
            while uid := parents.get(uid):
                total[uid] += count
    return defaultdict(BranchMarks, {uid: BranchMarks(*(each[uid] for each in sums)) for uid in parents.values()})


def _parents_below(transaction: Transaction, uids: Collection[int]) -> dict[int, int]:
    """The parent of each of their descendants. Asked recursively, PostgreSQL may read every instance."""
    parents: dict[int, int] = {}
    while uids:
        level = {uid: parent for uid, parent in transaction.run(_CHILDREN, uids=uids) if uid not in parents}
        parents, uids = parents | level, level
    return parents


def latest_moves(transaction: Transaction, uid: int, most: int) -> list[AuditRecord]:
    """Of those that `BranchMarks.moves` counts, oldest first."""
    moves = sa.select(_c.seq).where(_is_move).order_by((_c.seq + 0).desc()).limit(most)
    seqs = transaction.run(moves, uids=_parents_below(transaction, [uid])).scalars().all()
    query = audit.WITH_OWNERS.where(_c.seq.in_(seqs)).order_by(_c.seq.desc())
    rows, _ = first_rows(transaction, query, most, texts=audit.TEXTS, key=["seq"], descending=True)
    return [audit.shown(transaction, row) for row in reversed(rows)]

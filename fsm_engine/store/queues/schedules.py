"""Schedules: a row for each, with the time of its next tick."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from fsm_engine.clock import SECOND, Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import INSTANCES, SCHEDULES, row_of
from fsm_engine.store.tables.workers import StoredSchedule

# After an outage, or in a slow deploy, the old workers may be the first to be seen.
_PLACE_KEPT_FOR = 3600 * SECOND

_c = SCHEDULES.c
IS_IN_FORCE = _c.rolled_back_at.is_(None)
_is_readable = sa.not_(among(_c.process + "/" + sa.cast(_c.revision, sa.Text), "unreadable"))
_is_own = sa.and_(IS_IN_FORCE, among(_c.process + "/" + _c.key, "scheduled"), _is_readable)
_last_is_unfinished = sa.exists().where(
    INSTANCES.c.id == _c.last_id, INSTANCES.c.status != "completed", INSTANCES.c.status != "cancelled"
)
_due_at = sa.case((sa.or_(_c.owed_from.is_(None), _last_is_unfinished), _c.next_at), else_=_c.owed_from)
SOONEST = sa.select(sa.func.min(_due_at)).where(_is_own)
_DUE = sa.select(SCHEDULES).where(_due_at <= sa.bindparam("now"), _is_own)
_CLAIM = _DUE.order_by(_due_at).limit(1).with_for_update(skip_locked=True, of=SCHEDULES)


def put_in_force(
    transaction: Transaction, process: str, revision: int, first: Mapping[str, Micros | None]
) -> None:
    """`first` has the first tick of each schedule, for those that are new.

    A line that a higher revision drops is gone. One that only a rollback drops keeps its place for a while.
    """
    ours, is_dropped = _c.process == process, _c.key.not_in(first)
    is_forgotten = _c.rolled_back_at < transaction.now - _PLACE_KEPT_FOR
    transaction.run(SCHEDULES.delete().where(ours, is_forgotten | (is_dropped & (_c.revision < revision))))
    transaction.run(SCHEDULES.update().where(ours, is_dropped, IS_IN_FORCE).values(rolled_back_at=transaction.now))
    keep = SCHEDULES.update().where(ours, ~is_dropped).values(revision=revision, rolled_back_at=None)
    kept = set(transaction.run(keep.returning(_c.key)).scalars())
    new = [{"key": key, "next_at": at} for key, at in first.items() if key not in kept]
    transaction.insert(SCHEDULES, [{"process": process, "revision": revision, **row} for row in new])


def claim(
    transaction: Transaction, scheduled: Collection[str], unreadable: Collection[str]
) -> StoredSchedule | None:
    """Of those schedules, the one that has been due for longest."""
    row = transaction.run(_CLAIM, now=transaction.now, scheduled=scheduled, unreadable=unreadable).first()
    return StoredSchedule(**row._asdict()) if row else None


def save(transaction: Transaction, schedule: StoredSchedule) -> None:
    transaction.upsert(SCHEDULES, [row_of(SCHEDULES, schedule)])


def of(transaction: Transaction, process: str | None) -> list[StoredSchedule]:
    query = sa.select(SCHEDULES).where(IS_IN_FORCE, *([_c.process == process] if process else []))
    return [StoredSchedule(**row._asdict()) for row in transaction.run(query.order_by(_c.next_at, _c.process))]

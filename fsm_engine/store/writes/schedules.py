"""Schedules: a row for each, with the time of its next tick."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import SCHEDULES, StoredSchedule, row_of

_c = SCHEDULES.c
_is_readable = sa.not_(among(_c.process + "/" + sa.cast(_c.revision, sa.Text), "unreadable"))
SOONEST = sa.select(sa.func.min(_c.next_at)).where(_is_readable)
_DUE = sa.select(SCHEDULES).where(_c.next_at <= sa.bindparam("now"), _is_readable)
_CLAIM = _DUE.order_by(_c.next_at).limit(1).with_for_update(skip_locked=True)


def put_in_force(
    transaction: Transaction, process: str, revision: int, first: Mapping[str, Micros | None]
) -> None:
    """`first` has the first tick of each schedule, for those that are new."""
    ours = _c.process == process
    transaction.run(SCHEDULES.delete().where(ours, _c.key.not_in(first)))
    kept = set(
        transaction.run(SCHEDULES.update().where(ours).values(revision=revision).returning(_c.key)).scalars()
    )
    new = [{"key": key, "next_at": at} for key, at in first.items() if key not in kept]
    transaction.insert(SCHEDULES, [{"process": process, "revision": revision, **row} for row in new])


def claim(transaction: Transaction, unreadable: Collection[str]) -> StoredSchedule | None:
    """The one that has been due for longest."""
    row = transaction.run(_CLAIM, now=transaction.now, unreadable=unreadable).first()
    return StoredSchedule(**row._asdict()) if row else None


def save(transaction: Transaction, schedule: StoredSchedule) -> None:
    transaction.upsert(SCHEDULES, [row_of(SCHEDULES, schedule)])


def of(transaction: Transaction, process: str | None) -> list[StoredSchedule]:
    query = sa.select(SCHEDULES).where(*([_c.process == process] if process else []))
    return [StoredSchedule(**row._asdict()) for row in transaction.run(query.order_by(_c.next_at, _c.process))]

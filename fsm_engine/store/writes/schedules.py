"""Schedules: a row for each, with the time of its next tick."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import SCHEDULES

_c = SCHEDULES.c
_is_readable = sa.not_(among(_c.process + "/" + sa.cast(_c.revision, sa.Text), "unreadable"))
SOONEST = sa.select(sa.func.min(_c.next_at)).where(_is_readable)
_DUE = sa.select(SCHEDULES).where(_c.next_at <= sa.bindparam("now"), _is_readable)
_CLAIM = _DUE.order_by(_c.next_at).limit(1).with_for_update(skip_locked=True)


@dataclass
class Stored:
    process: str
    key: str
    revision: int
    next_at: Micros | None
    last_id: str | None


def put_in_force(
    transaction: Transaction, process: str, revision: int, first: Mapping[str, Micros | None]
) -> None:
    """`first` has the first tick of each schedule, for those that are new."""
    ours = _c.process == process
    transaction.run(SCHEDULES.delete().where(ours, _c.key.not_in(first)))
    kept = set(
        transaction.run(SCHEDULES.update().where(ours).values(revision=revision).returning(_c.key)).scalars()
    )
    rows = [vars(Stored(process, key, revision, at, None)) for key, at in first.items() if key not in kept]
    transaction.insert(SCHEDULES, rows)


def claim(transaction: Transaction, unreadable: Collection[str]) -> Stored | None:
    """The one that has been due for longest."""
    return next(
        (Stored(*row) for row in transaction.fetch(_CLAIM, now=transaction.now, unreadable=unreadable)), None
    )


def save(transaction: Transaction, schedule: Stored) -> None:
    transaction.upsert(SCHEDULES, [vars(schedule)])


def of(transaction: Transaction, process: str | None) -> list[Stored]:
    query = sa.select(SCHEDULES).where(*([_c.process == process] if process else []))
    return [Stored(*row) for row in transaction.run(query.order_by(_c.next_at, _c.process))]

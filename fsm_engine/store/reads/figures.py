"""Figures for the Monitor and the metrics. None of them reads more as finished instances pile up."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros, earliest
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads.filters import page_query
from fsm_engine.store.reads.narrowing import is_of
from fsm_engine.store.reads.search import Condition, Filter, Within
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.tables.audit import IS_ENDING

_i = INSTANCES.c
ENDINGS = (
    sa.select(AUDIT.c.at, AUDIT.c.to_status, AUDIT.c.instance_uid)
    .where(sa.text(IS_ENDING), AUDIT.c.at >= sa.bindparam("since"))
    .order_by(AUDIT.c.at.desc())
    .limit(sa.bindparam("most"))
)
_SOONEST = (
    sa.select(sa.func.min(_i.due_at)).where(_i.due_at.is_not(None)),
    sa.select(sa.func.min(_i.ready_at)).where(_i.lane.is_not(None)),
)


def latest_endings(transaction: Transaction, since: Micros, most: int, within: Within) -> Sequence[Any]:
    """The time, status and process of each ending or failure, newest first.

    A branch has None for its process, and so has an instance that is not `within`.
    """
    latest = ENDINGS.subquery()
    process = sa.select(_i.process).where(_i.uid == latest.c.instance_uid, _i.root_uid.is_(None), *_of(within))
    query = sa.select(latest.c.at, latest.c.to_status, process.scalar_subquery()).order_by(latest.c.at.desc())
    return transaction.run(query, since=since, most=most).all()


def oldest_of_the_latest(transaction: Transaction, whose: Filter, size: int) -> tuple[int, Micros] | None:
    """The uid and the start of the oldest among the latest finished roots. None if no older one has finished."""
    query = page_query({**whose, "finished": True, "only_roots": True}, None, 2, True).offset(size - 1)
    rows = transaction.run(query.with_only_columns(_i.uid, _i.created_at)).all()
    return (rows[0].uid, rows[0].created_at) if len(rows) == 2 else None


def earliest_due(transaction: Transaction, within: Within) -> Micros | None:
    query = sa.select(*(each.where(*_of(within)).scalar_subquery() for each in _SOONEST))
    soonest = earliest(*transaction.run(query).one())
    return soonest if soonest is not None and soonest <= transaction.now else None


def _of(within: Within) -> list[Condition]:
    return [] if within is None else [is_of(within)]

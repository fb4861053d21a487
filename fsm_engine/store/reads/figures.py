"""Figures for the Monitor and the metrics. None of them reads more as finished instances pile up."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.alerts.alerts import IS_OPEN
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads.filters import Filter, page_query
from fsm_engine.store.tables import ALERTS, AUDIT, INSTANCES, IS_ENDING

_i, _a = INSTANCES.c, ALERTS.c
ENDINGS = (
    sa.select(AUDIT.c.at, AUDIT.c.to_status, AUDIT.c.instance_uid)
    .where(sa.text(IS_ENDING), AUDIT.c.at >= sa.bindparam("since"))
    .order_by(AUDIT.c.at.desc())
    .limit(sa.bindparam("most"))
)
# One question for each partial index.
_SOONEST = sa.select(
    sa.select(sa.func.min(_i.due_at)).where(_i.due_at.is_not(None)).scalar_subquery(),
    sa.select(sa.func.min(_i.ready_at)).where(_i.ready_at.is_not(None), _i.pool.is_(None)).scalar_subquery(),
    sa.select(sa.func.min(_i.ready_at)).where(_i.pool.is_not(None)).scalar_subquery(),
)


class Ending(NamedTuple):
    at: Micros
    status: str
    process: str | None
    """None for a branch."""


class Occupancy(NamedTuple):
    revision: int
    path: str | None
    state: str
    status: str
    instances: int


def latest_endings(transaction: Transaction, since: Micros, most: int) -> list[Ending]:
    """Each time that an instance completed, was cancelled or failed, newest first."""
    latest = ENDINGS.subquery()
    process = sa.select(_i.process).where(_i.uid == latest.c.instance_uid, _i.root_uid.is_(None))
    query = sa.select(latest.c.at, latest.c.to_status, process.scalar_subquery()).order_by(latest.c.at.desc())
    return [Ending(*row) for row in transaction.run(query, since=since, most=most)]


def occupancy(transaction: Transaction, process: str) -> list[Occupancy]:
    """Where the unfinished instances of a process are, branches included."""
    alike, unfinished = (
        (_i.revision, _i.path, _i.state, _i.status),
        Filter({"process": process}, is_finished=False),
    )
    query = sa.select(*alike, sa.func.count()).where(*unfinished.conditions()).group_by(*alike)
    return [Occupancy(*row) for row in transaction.run(query)]


def sample(transaction: Transaction, process: str, size: int) -> set[int]:
    """The latest to start, and the latest of those that have finished, which have been through the long waits."""
    filters = [Filter({"process": process}, is_finished=each, newest_first=True) for each in (None, True)]
    queries = [page_query(filter, 0, size).with_only_columns(_i.uid) for filter in filters]
    return {uid for query in queries for uid in transaction.run(query).scalars()}


def earliest_due(transaction: Transaction) -> Micros | None:
    times = transaction.run(_SOONEST).one()
    return min((time for time in times if time is not None and time <= transaction.now), default=None)


def causes(transaction: Transaction) -> list[Any]:
    """The open alerts by cause: how many, how many are acknowledged, since when, and the newest's id."""
    alike = _a.process, _a.state, _a.kind, _a.error_type
    figures = sa.func.count(), sa.func.count(_a.acknowledged_at), sa.func.min(_a.since), sa.func.max(_a.id)
    return list(transaction.run(sa.select(*alike, *figures).where(IS_OPEN).group_by(*alike)))

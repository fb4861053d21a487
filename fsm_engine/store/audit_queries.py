"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import AuditRecord, StateTime
from fsm_engine.store.audit import WITH_OWNERS, shown
from fsm_engine.store.database import Horizon, Transaction
from fsm_engine.store.tables import AUDIT, INSTANCES

Place = tuple[Micros, int]
"""A record's time and `seq`."""

_c = AUDIT.c


@dataclass(frozen=True)
class Filter:
    columns: dict[str, str] = field(default_factory=dict)
    process: str | None = None
    instance: str | None = None
    since: Micros | None = None
    until: Micros | None = None
    seen: Horizon | None = None
    """Leave out what was committed by then."""
    horizon: Horizon | None = None
    """Leave out what was not committed by then."""

    def narrow(self, query: sa.Select[Any]) -> sa.Select[Any]:
        owners = INSTANCES.alias()
        # An instance has few records, so then no other index is to be used, which `|| ''` sees to.
        query = query.where(
            *((_c[name] + "" if self.instance else _c[name]) == value for name, value in self.columns.items())
        )
        if self.instance:
            query = query.where(
                _c.instance_uid == sa.select(owners.c.uid).where(owners.c.id == self.instance).scalar_subquery()
            )
        if self.process:
            process = sa.select(owners.c.process).where(owners.c.uid == _c.instance_uid).correlate(AUDIT)
            query = query.where(process.scalar_subquery() == self.process)
        if self.since is not None:
            query = query.where(self.time >= self.since)
        if self.until is not None:
            query = query.where(self.time < self.until)
        if self.seen:
            query = query.where(self.seen.beyond())
        return query.where(self.horizon.behind()) if self.horizon else query

    @property
    def time(self) -> sa.ColumnElement[Any]:
        return _c.at + 0 if self.instance else _c.at


def page_query(filter: Filter, after: Place | None, size: int) -> sa.Select[Any]:
    query = filter.narrow(WITH_OWNERS)
    if after:
        query = query.where(
            sa.tuple_(filter.time, _c.seq) > sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in after))
        )
    # Within one instance the version has the same order, and an index.
    return query.order_by(*([_c.version] if filter.instance else [_c.at, _c.seq])).limit(size)


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int
) -> list[tuple[Place, AuditRecord]]:
    return [((row.at, row.seq), shown(row)) for row in transaction.run(page_query(filter, after, size))]


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    matching = filter.narrow(sa.select(_c.seq)).limit(limit).subquery()
    return int(transaction.run(sa.select(sa.func.count()).select_from(matching)).scalar_one())


def horizon(transaction: Transaction) -> Horizon:
    return transaction.horizon(AUDIT)


def earliest_beyond(transaction: Transaction, seen: Horizon) -> Micros | None:
    """The time of the oldest record that was committed after `seen`."""
    # The sum keeps the planner from walking the index of times from its start.
    return transaction.run(sa.select(sa.func.min(_c.at + 0)).where(seen.beyond())).scalar()


def time_in_states(transaction: Transaction, process: str | None) -> list[StateTime]:
    query = (
        sa.select(
            INSTANCES.c.process, _c.from_state, sa.func.count(), sa.func.avg(_c.stayed), sa.func.max(_c.stayed)
        )
        .join_from(AUDIT, INSTANCES, INSTANCES.c.uid == _c.instance_uid)
        .where(_c.stayed.is_not(None), *([INSTANCES.c.process == process] if process else []))
        .group_by(INSTANCES.c.process, _c.from_state)
    )
    return [
        StateTime(
            process=process,
            state=state,
            visits=visits,
            mean=timedelta(microseconds=round(mean)),
            longest=timedelta(microseconds=longest),
        )
        for process, state, visits, mean, longest in sorted(transaction.run(query))
    ]

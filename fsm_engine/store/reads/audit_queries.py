"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import AuditRecord, StateTime
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes.audit import WITH_OWNERS, shown

Place = tuple[Micros, int]
"""A record's time and `seq`."""

_c = AUDIT.c
_MOST_SAMPLED = 50_000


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
    restored: int = 0
    """The records up to this `seq` count as committed long ago."""
    newest_first: bool = False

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
        return query.where(*self.committed())

    def committed(self) -> list[sa.ColumnElement[bool]]:
        if self.horizon is None:
            return []
        if self.seen is None:
            return [sa.or_(self.horizon.behind(), _c.seq + 0 <= self.restored)]
        between = self.seen.beyond(), self.horizon.column < self.horizon.end, self.horizon.behind()
        return [*between, _c.seq + 0 > self.restored]

    @property
    def time(self) -> sa.ColumnElement[Any]:
        return _c.at + 0 if self.instance else _c.at


def page_query(filter: Filter, after: Place | None, size: int) -> sa.Select[Any]:
    query = filter.narrow(WITH_OWNERS)
    if after:
        place, last = (
            sa.tuple_(filter.time, _c.seq),
            sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in after)),
        )
        query = query.where(place < last if filter.newest_first else place > last)
    # Within one instance the version has the same order, and an index.
    order = [_c.version] if filter.instance else [_c.at, _c.seq]
    return query.order_by(*(column.desc() if filter.newest_first else column for column in order)).limit(size)


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int
) -> list[tuple[Place, AuditRecord]]:
    return [((row.at, row.seq), shown(row)) for row in transaction.run(page_query(filter, after, size))]


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(filter.narrow(sa.select(_c.seq)).limit(limit))


def horizon(transaction: Transaction) -> Horizon:
    return transaction.horizon(AUDIT)


def last_restored(transaction: Transaction, horizon: Horizon) -> int:
    """A dump that is restored on another server brings transaction ids that lie in that server's future."""
    return transaction.run(sa.select(sa.func.max(_c.seq + 0)).where(horizon.column >= horizon.end)).scalar() or 0


def earliest_new(transaction: Transaction, filter: Filter) -> Micros | None:
    """The time of the oldest record, matching or not, that was committed between the filter's horizons."""
    # The sum keeps the planner from walking the index of times from its start.
    return transaction.run(sa.select(sa.func.min(_c.at + 0)).where(*filter.committed())).scalar()


def time_in_states(
    transaction: Transaction, process: str | None, uids: Collection[int] | None = None
) -> list[StateTime]:
    """The states of branches go by their paths. `uids` narrows it to a sample of the instances."""
    visits = (
        sa.select(INSTANCES.c.process, INSTANCES.c.path, _c.from_state, _c.stayed)
        .join_from(AUDIT, INSTANCES, INSTANCES.c.uid == _c.instance_uid)
        .where(_c.stayed.is_not(None))
    )
    if uids is not None:
        visits = visits.where(among(_c.instance_uid, "uids")).limit(_MOST_SAMPLED)
    elif process:
        visits = visits.where(INSTANCES.c.process == process)
    *alike, stayed = visits.subquery().c
    query = sa.select(*alike, sa.func.count(), sa.func.avg(stayed), sa.func.max(stayed)).group_by(*alike)
    found = [
        StateTime(
            process=process,
            state=f"{path}/{state}" if path else state,
            visits=count,
            mean=timedelta(microseconds=round(mean)),
            longest=timedelta(microseconds=longest),
        )
        for process, path, state, count, mean, longest in transaction.run(query, uids=uids)
    ]
    return sorted(found, key=lambda each: (each.process, each.state))

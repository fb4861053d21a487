"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import AuditRecord, StateTime
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes.audit import WITH_OWNERS, shown

_c, _owners = AUDIT.c, INSTANCES.alias().c
_MOST_SAMPLED = 50_000
_process = sa.select(_owners.process).where(_owners.uid == _c.instance_uid).correlate(AUDIT).scalar_subquery()


class Commits(NamedTuple):
    """Those that had happened by `horizon`, and not yet by `seen`."""

    seen: Horizon | None
    horizon: Horizon
    restored: int
    """The records up to this `seq` count as committed long ago."""

    def condition(self) -> Condition:
        if self.seen is None:
            return sa.or_(self.horizon.behind(), _c.seq + 0 <= self.restored)
        between = self.seen.beyond(), self.horizon.column < self.horizon.end, self.horizon.behind()
        return sa.and_(*between, _c.seq + 0 > self.restored)


_CONDITIONS: Conditions = {
    "instance": lambda id: _c.instance_uid == sa.select(_owners.uid).where(_owners.id == id).scalar_subquery(),
    "process": lambda name: _process == name,
    "since": lambda at: _c.at >= at,
    "until": lambda at: _c.at < at,
    "commits": Commits.condition,
}


def _conditions(filter: Filter) -> list[Condition]:
    if "instance" not in filter:
        return search.conditions(filter, AUDIT, _CONDITIONS)
    # An instance has few records, so then no other index is to be used, which the CASE sees to.
    others = search.conditions({**filter, "instance": None}, AUDIT, _CONDITIONS)
    return [_CONDITIONS["instance"](filter["instance"]), *(sa.case((each, 1)) == 1 for each in others)]


def page_query(filter: Filter, after: Place | None, size: int, newest_first: bool = False) -> sa.Select[Any]:
    of_one = "instance" in filter
    order = [_c.at + 0 if of_one else _c.at, _c.seq]
    query = search.page(WITH_OWNERS.where(*_conditions(filter)), order, after, size, newest_first)
    # Within one instance the version has the same order, and an index.
    return query.order_by(None).order_by(_c.version.desc() if newest_first else _c.version) if of_one else query


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> list[tuple[Place, AuditRecord]]:
    rows = transaction.run(page_query(filter, after, size, newest_first))
    return [((row.at, row.seq), shown(row)) for row in rows]


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(sa.select(_c.seq).where(*_conditions(filter)).limit(limit))


def commits_so_far(transaction: Transaction) -> Commits:
    horizon = transaction.horizon(AUDIT)
    # A dump that is restored on another server brings transaction ids that lie in that server's future.
    restored = transaction.run(sa.select(sa.func.max(_c.seq + 0)).where(horizon.column >= horizon.end)).scalar()
    return Commits(None, horizon, restored or 0)


def commits_since(transaction: Transaction, last: Commits) -> tuple[Commits, Micros | None]:
    """With the time of their oldest record, if they have any."""
    commits = Commits(last.horizon, transaction.horizon(AUDIT), last.restored)
    # The sum keeps the planner from walking the index of times from its start.
    return commits, transaction.run(sa.select(sa.func.min(_c.at + 0)).where(commits.condition())).scalar()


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

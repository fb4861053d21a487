"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import AuditRecord, StateTime
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.reads import filters, search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes.audit import TEXTS, WITH_OWNERS, shown

_c, _owners = AUDIT.c, INSTANCES.alias().c
_MOST_SAMPLED = 50_000
_process = sa.select(_owners.process).where(_owners.uid == _c.instance_uid).correlate(AUDIT).scalar_subquery()
_VISITS = (
    sa.select(INSTANCES.c.process, INSTANCES.c.path, _c.from_state, _c.stayed)
    .join_from(AUDIT, INSTANCES, INSTANCES.c.uid == _c.instance_uid)
    .where(_c.stayed.is_not(None))
)


class Commits(NamedTuple):
    """Those that had happened by `horizon`, and not yet by `seen`."""

    seen: Horizon | None
    horizon: Horizon
    restored: int
    """The records up to this `seq` count as committed long ago."""

    def condition(self) -> Condition:
        column, end, pending = self.horizon
        # The sum keeps the planner off this column's index, which would match nearly every row.
        is_committed = sa.and_(column + 0 < end, column.not_in(pending))
        if self.seen is None:
            return sa.or_(is_committed, _c.seq + 0 <= self.restored)
        was_pending = column.in_(self.seen.pending) if self.seen.pending else sa.false()
        is_new = sa.or_(column >= self.seen.end, was_pending)
        return sa.and_(is_new, column < end, is_committed, _c.seq + 0 > self.restored)


_CONDITIONS: Conditions = {
    "instance": lambda id: _c.instance_uid == sa.select(_owners.uid).where(_owners.id == id).scalar_subquery(),
    "process": lambda name: _process == name,
    "since": lambda at: _c.at >= at,
    "until": lambda at: _c.at < at,
    "commits": Commits.condition,
}


def _conditions(filter: Filter) -> list[Condition]:
    # An instance has few records, so the CASE then keeps the planner off the indexes of the other filters.
    unindexed = filter.keys() - {"instance", "commits"} if "instance" in filter else set()
    indexed = search.conditions({**filter, **dict.fromkeys(unindexed)}, AUDIT, _CONDITIONS)
    others = search.conditions({name: filter[name] for name in sorted(unindexed)}, AUDIT, _CONDITIONS)
    return [*indexed, *(sa.case((each, 1)) == 1 for each in others)]


def page_query(filter: Filter, after: Place | None, size: int, newest_first: bool = False) -> sa.Select[Any]:
    # Within one instance the version has the same order, and an index.
    place, order = ([_c.at + 0, _c.seq], [_c.version]) if "instance" in filter else ([_c.at, _c.seq], [])
    return search.page(WITH_OWNERS.where(*_conditions(filter)), place, after, size, newest_first, order)


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> Slice[tuple[Place, AuditRecord]]:
    query, key = (
        page_query(filter, after, size, newest_first),
        ["version"] if "instance" in filter else ["at", "seq"],
    )
    rows, has_more = first_rows(transaction, query, size, texts=TEXTS, key=key, descending=newest_first)
    return Slice([((row.at, row.seq), shown(row)) for row in rows], has_more)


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


def time_in_states(transaction: Transaction, process: str | None, first_uid: int | None) -> list[StateTime]:
    """Of all instances, or else of those from `first_uid` on and of the older ones that have not finished."""
    if first_uid is None:
        return _times(transaction, _VISITS.where(*filters.conditions({"process": process})))
    latest = {"process": process, "first_uid": first_uid}
    older = {"process": process, "last_uid": first_uid - 1, "finished": False}
    # PostgreSQL does not carry a range across a join.
    of_latest = _VISITS.where(*filters.conditions(latest), _c.instance_uid >= first_uid)
    return _times(transaction, of_latest.union_all(_VISITS.where(*filters.conditions(older))))


def time_in_states_of(transaction: Transaction, sample: Collection[int]) -> list[StateTime]:
    return _times(transaction, _VISITS.where(among(_c.instance_uid, "uids")).limit(_MOST_SAMPLED), uids=sample)


def _times(transaction: Transaction, visits: sa.SelectBase, **parameters: Any) -> list[StateTime]:
    """The states of branches go by their paths."""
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
        for process, path, state, count, mean, longest in transaction.run(query, **parameters)
    ]
    return sorted(found, key=lambda each: (each.process, each.state))

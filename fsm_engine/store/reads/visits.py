"""How long instances stay in each state: the visits that have ended, and those that are under way."""

from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import full_name
from fsm_engine.models import StateTime
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.reads import filters
from fsm_engine.store.reads.search import Filter
from fsm_engine.store.tables import AUDIT, INSTANCES

_c, _i = AUDIT.c, INSTANCES.c
_MOST_SAMPLED = 50_000
_ENDED = (
    sa.select(_i.process, _i.path, _c.from_state, _c.stayed)
    .join_from(AUDIT, INSTANCES, _i.uid == _c.instance_uid)
    .where(_c.stayed.is_not(None))
)
_last_ended = sa.select(_c.at).where(_c.instance_uid == _i.uid, _c.stayed.is_not(None)).order_by(_c.version.desc())
_began_at = sa.func.coalesce(_last_ended.limit(1).correlate(INSTANCES).scalar_subquery(), _i.created_at)


class Occupancy(NamedTuple):
    process: str
    revision: int
    path: str | None
    state: str
    status: str
    instances: int
    since: Micros
    """When the oldest of their visits began."""


def under_way(transaction: Transaction, whose: Filter) -> list[Occupancy]:
    """Where the unfinished instances are, branches included."""
    each = sa.select(_i.process, _i.revision, _i.path, _i.state, _i.status, _began_at.label("began_at"))
    *alike, began_at = each.where(*filters.conditions({**whose, "finished": False})).subquery().c
    query = sa.select(*alike, sa.func.count(), sa.func.min(began_at)).group_by(*alike)
    return [Occupancy(*row) for row in transaction.run(query)]


def sample(transaction: Transaction, filter: Filter, size: int) -> set[int]:
    """The latest to start of the unfinished instances, and of the finished ones."""
    parts = [{**filter, "finished": True}, *filters.by_status({**filter, "finished": False})]
    queries = [filters.page_query(part, None, size, True).with_only_columns(_i.uid) for part in parts]
    finished, *unfinished = (transaction.run(query).scalars().all() for query in queries)
    return {*finished, *sorted((uid for each in unfinished for uid in each), reverse=True)[:size]}


def lengths(
    transaction: Transaction, uids: Collection[int], revision: int | None
) -> Iterator[tuple[str | None, str, Micros]]:
    """The path, state and length of their visits. One that is under way counts with its length so far."""
    of_revision = filters.conditions({"revision": revision})
    ended = _ENDED.with_only_columns(_i.path, _c.from_state, _c.stayed).where(among(_c.instance_uid, "uids"))
    yield from map(tuple, transaction.run(ended.where(*of_revision).limit(_MOST_SAMPLED), uids=uids))
    going_on = sa.select(_i.path, _i.state, _began_at).where(among(_i.uid, "uids"), _i.final_state.is_(None))
    for path, state, began_at in transaction.run(going_on.where(*of_revision), uids=uids):
        yield path, state, transaction.now - began_at


def time_in_states(transaction: Transaction, whose: Filter, first_uid: int | None) -> list[StateTime]:
    """Of all instances, or else of those from `first_uid` on and of the older ones that have not finished."""
    if first_uid is None:
        return _times(transaction, _ENDED.where(*filters.conditions(whose)))
    latest = {**whose, "first_uid": first_uid}
    older = {**whose, "last_uid": first_uid - 1, "finished": False}
    # PostgreSQL does not carry a range across a join.
    of_latest = _ENDED.where(*filters.conditions(latest), _c.instance_uid >= first_uid)
    return _times(transaction, of_latest.union_all(_ENDED.where(*filters.conditions(older))))


def _times(transaction: Transaction, visits: sa.SelectBase) -> list[StateTime]:
    *alike, stayed = visits.subquery().c
    query = sa.select(*alike, sa.func.count(), sa.func.avg(stayed), sa.func.max(stayed)).group_by(*alike)
    found = [
        StateTime(
            process=process,
            state=full_name(path, state),
            visits=count,
            mean=timedelta(microseconds=round(mean)),
            longest=timedelta(microseconds=longest),
        )
        for process, path, state, count, mean, longest in transaction.run(query)
    ]
    return sorted(found, key=lambda each: (each.process, each.state))

"""Finding and counting the instances that match a filter, without reading all that have ever finished.

An index by state or time cannot hold the instances under way, since every step would have to keep it up. So such
a search has two parts: the unfinished instances by their status, and the finished ones by an index of their own.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from fsm_engine.models import Group, model_of
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import filters, finished
from fsm_engine.store.reads.filters import by_status, conditions, page_query
from fsm_engine.store.reads.search import Filter, Place
from fsm_engine.store.tables import INSTANCES

_c = INSTANCES.c
_FIRST_REACH = 2_000
_GROWTH = 8
"""Also about how many entries of an index can be read in the time of one row."""


def uids_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> list[int]:
    """In the order they were started."""
    if not filters.searches_finished(filter):
        return _merged(transaction, by_status(filter), after, size, newest_first)
    # Where matches are close together, a short walk finds a page soonest. It also spares each page of a long
    # list from searching every part anew. The walk goes on only while the span of time holds many more.
    found, reach = list[int](), _FIRST_REACH
    while True:
        end = _end_of_walk(transaction, filter, after, reach, newest_first)
        walk = _up_to(filter, end, newest_first)
        found += _merged(transaction, [walk], after, size - len(found), newest_first)
        if end is None or len(found) == size:
            return found
        after, reach = (end,), reach * _GROWTH
        if (parts := _finished_in_order(transaction, filter, reach)) is not None:
            parts += [part for each in _unfinished(filter) for part in by_status(each)]
            return found + _merged(transaction, parts, after, size - len(found), newest_first)


def _merged(
    transaction: Transaction, parts: Iterable[Filter], after: Place | None, size: int, newest_first: bool
) -> list[int]:
    found: list[int] = []
    # As one bound with the part's own, or SQLite may search by the looser of the two.
    first = after[0] + (-1 if newest_first else 1) if after and any(after) else None
    for part in parts:
        last = found[-1] if len(found) == size else None
        narrowed = _up_to(_up_to(part, first, not newest_first), last, newest_first)
        uids = transaction.run(page_query(narrowed, None, size, newest_first).with_only_columns(_c.uid))
        found = sorted([*found, *uids.scalars()], reverse=newest_first)[:size]
    return found


def _up_to(filter: Filter, end: int | None, newest_first: bool) -> Filter:
    if end is None:
        return filter
    name, tighter = ("first_uid", max) if newest_first else ("last_uid", min)
    return {**filter, name: tighter(end, filter.get(name, end))}


def _walked(filter: Filter) -> Filter:
    """The part of the filter that has an index of all instances."""
    return {name: filter[name] for name in ("process", "status", "last_uid") if filter.get(name) is not None}


def _end_of_walk(
    transaction: Transaction, filter: Filter, after: Place | None, reach: int, newest_first: bool
) -> int | None:
    """None if fewer than `reach` are left."""
    query = page_query(_walked(filter), after, 1, newest_first).with_only_columns(_c.uid).offset(reach - 1)
    return transaction.run(query).scalar()


def _finished_in_order(transaction: Transaction, filter: Filter, most: int) -> list[Filter] | None:
    """Parts that an index gives in order. None if there is only a span of time to go by, with more than `most`."""
    if (started := finished.started_in_time(filter)) is not None:
        span = finished.span(transaction, started, most)
        if span and not span.size:
            return []
        if span:
            filter = _up_to(_up_to(filter, span.first_uid, True), span.last_uid, False)
        elif "state" not in filter:
            return None
    if "state" not in filter:
        return [{**filter, "finished": True}]
    processes = [filter["process"]] if "process" in filter else finished.processes_in(transaction, filter["state"])
    return [_in_state(filter, process) for process in processes]


def _in_state(filter: Filter, process: str | None) -> Filter:
    return {**filter, "state": None, "process": None, "indexed": finished.in_state(filter["state"], process)}


def _unfinished(filter: Filter) -> list[Filter]:
    return [] if filter.get("finished") or "status" in filter else [{**filter, "finished": False}]


def _parts(transaction: Transaction, filter: Filter) -> list[Filter]:
    """Filters that together match the same instances, in no order. No two of them match the same status."""
    if not filters.searches_finished(filter):
        return [filter]
    ways = []
    if "state" in filter:
        ways.append(_in_state(filter, filter.get("process")))
    if (started := finished.started_in_time(filter)) is not None:
        ways.append({**filter, "indexed": started})
    if filter.keys() & {"process", "status"}:
        ways.append({**filter, "finished": True})
    return [_shortest(transaction, ways), *_unfinished(filter)]


def _shortest(transaction: Transaction, ways: list[Filter]) -> Filter:
    """About the one whose index holds the fewest. Finding that out costs little more than following it."""
    reach = _FIRST_REACH
    while len(ways) > 1:
        for way in ways:
            indexed = {"indexed": way["indexed"]} if "indexed" in way else _walked(way)
            if _count(transaction, indexed, reach) < reach:
                return way
        reach *= _GROWTH
    return ways[0]


def _count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(sa.select(_c.uid).where(*conditions(filter)).limit(limit))


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    if limit and filters.searches_finished(filter):
        return len(uids_after(transaction, filter, None, limit))
    return sum(_count(transaction, part, limit) for part in _parts(transaction, filter))


def processes(transaction: Transaction, filter: Filter) -> list[str]:
    queries = [sa.select(_c.process).where(*conditions(part)) for part in _parts(transaction, filter)]
    return sorted({name for query in queries for name in transaction.run(query.distinct()).scalars()})


def groups(transaction: Transaction, filter: Filter, limit: int | None = None) -> list[Group]:
    if limit and filters.searches_finished(filter):
        filter, limit = _up_to(filter, max(uids_after(transaction, filter, None, limit), default=0), False), None
    return groups_of(transaction, _parts(transaction, filter), limit)


def groups_of(transaction: Transaction, parts: Iterable[Filter], limit: int | None = None) -> list[Group]:
    """The largest first. No two of the parts match the same status."""
    found = []
    for part in parts:
        query = page_query(part, None, limit)
        c = (query if limit else query.order_by(None)).subquery().c
        alike = c.process, c.state, c.status, c.reason, c.error_type.label("error")
        figures = sa.func.count().label("count"), sa.func.min(c.status_since).label("since")
        rows = transaction.run(sa.select(*alike, *figures).group_by(*alike))
        found += [model_of(Group, row._asdict()) for row in rows]
    return largest_first(found)


def largest_first(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda each: (-each.count, each.process, each.state, each.status, each.error or ""))

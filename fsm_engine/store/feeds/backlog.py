"""The records that lie past a bookmark."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from fsm_engine.clock import to_datetime, to_optional_datetime
from fsm_engine.models import AuditRecord, ErrorInfo, Feed
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.feeds.feeds import Bookmark, StoredFeed
from fsm_engine.store.reads import audit_queries
from fsm_engine.store.reads.audit_queries import Commits, is_within
from fsm_engine.store.reads.search import Condition, Filter
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes import audit

MOST_COUNTED = 100_000
_c = AUDIT.c


class Entry(NamedTuple):
    record: AuditRecord
    bookmark: Bookmark
    """The place once it is handled."""


class Batch(NamedTuple):
    entries: list[Entry]
    end: Bookmark


class Head(NamedTuple):
    """The first record, without its values, which may be damaged."""

    instance_id: str
    version: int
    at: int
    bookmark: Bookmark


def _windows(transaction: Transaction, filter: Filter, bookmark: Bookmark) -> Iterator[tuple[Filter, Bookmark]]:
    """What is left of its own window, and then all that has been committed since."""
    filter = audit_queries.as_stored(transaction, filter)
    if bookmark.after is not None:
        yield {**filter, "commits": Commits(bookmark.seen, bookmark.horizon)}, bookmark
    commits = Commits(bookmark.horizon, transaction.horizon(AUDIT, bookmark.horizon))
    yield {**filter, "commits": commits}, Bookmark(*commits, audit_queries.place_before(transaction, commits))


def next_batch(transaction: Transaction, filter: Filter, bookmark: Bookmark, size: int) -> Batch:
    """It is empty only if there is nothing to read."""
    for window, start in _windows(transaction, filter, bookmark):
        bookmark = replace(start, after=None)
        rows, has_more = (
            audit_queries.rows_after(transaction, window, start.after, size) if start.after else ([], False)
        )
        entries = list[Entry]()
        for row in rows:
            try:
                entries.append(Entry(audit.shown(transaction, row), replace(start, after=(row.at, row.seq))))
            except audit.DamagedRecord:
                if entries:
                    return Batch(entries, entries[-1].bookmark)
                raise
        if entries:
            if not has_more:
                entries[-1] = entries[-1]._replace(bookmark=bookmark)
            return Batch(entries, entries[-1].bookmark)
    return Batch([], bookmark)


def _unread(transaction: Transaction, feed: StoredFeed, most: int) -> Iterator[tuple[sa.Select[Any], Bookmark]]:
    for window, start in _windows(transaction, feed.reads, feed.place):
        if start.after:
            yield audit_queries.page_query(window, start.after, most), start


def head(transaction: Transaction, feed: StoredFeed) -> Head | None:
    for query, start in _unread(transaction, feed, 1):
        if row := transaction.run(query.with_only_columns(INSTANCES.c.id, _c.version, _c.at, _c.seq)).first():
            return Head(row.id, row.version, row.at, replace(start, after=(row.at, row.seq)))
    return None


def shown(transaction: Transaction, feed: StoredFeed) -> Feed:
    first, filters = head(transaction, feed), dict(feed.filter)
    parts = _unread(transaction, feed, MOST_COUNTED) if first else ()
    return Feed(
        name=feed.name,
        since=to_optional_datetime(filters.pop("since", None)),
        filters=filters,
        created_at=to_datetime(feed.created_at),
        lag=min(sum(transaction.count(query.with_only_columns(_c.seq)) for query, _ in parts), MOST_COUNTED),
        behind_since=to_datetime(feed.behind_since(first.at)) if first else None,
        next_instance_id=first.instance_id if first else None,
        next_version=first.version if first else None,
        reader=feed.reader if feed.leased_until > transaction.now else None,
        failures=feed.failures,
        error=ErrorInfo(type=feed.error_type, message=feed.error or "") if feed.error_type else None,
        retry_at=to_optional_datetime(feed.retry_at),
    )


def is_unread(transaction: Transaction, feed: StoredFeed) -> Condition:
    place = feed.place
    is_handled = is_within(place.horizon)
    if place.after:
        is_passed = sa.tuple_(_c.at + 0, _c.seq + 0) <= sa.tuple_(
            *(sa.literal(each, sa.BigInteger) for each in place.after)
        )
        is_handled = sa.or_(is_within(place.seen), sa.and_(is_handled, is_passed))
    return sa.and_(~is_handled, *audit_queries.without_indexes(audit_queries.as_stored(transaction, feed.reads)))


def is_in_tree(transaction: Transaction, feed: StoredFeed) -> Condition:
    """Of a root: whether it or one of its branches has a record that the feed has yet to handle."""
    root, branch, unread = INSTANCES.c.uid, INSTANCES.alias("branch").c, is_unread(transaction, feed)

    def has_one(uid: sa.ColumnElement[Any]) -> Condition:
        # A LIMIT, so that no planner turns it into a join with the whole log.
        found = sa.select(_c.seq).where(_c.instance_uid == uid, unread).limit(1).correlate_except(AUDIT)
        return found.scalar_subquery().is_not(None)

    below = sa.select(branch.uid).where(branch.root_uid == root, has_one(branch.uid)).limit(1).correlate(INSTANCES)
    return sa.or_(has_one(root), below.scalar_subquery().is_not(None))


def count_among(transaction: Transaction, feed: StoredFeed, uids: Collection[int]) -> int:
    query = sa.select(sa.func.count()).where(among(_c.instance_uid, "uids"), is_unread(transaction, feed))
    return int(transaction.run(query, uids=uids).scalar_one())

"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.models import AuditRecord, Trigger
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import AUDIT, FEED_MEMBERS, INSTANCES, LABELS
from fsm_engine.store.writes.audit import TEXTS, WITH_OWNERS, shown

_c, _owners, _members = AUDIT.c, INSTANCES.alias().c, FEED_MEMBERS.alias().c
_process = sa.select(_owners.process).where(_owners.uid == _c.instance_uid).correlate(AUDIT).scalar_subquery()


class Commits(NamedTuple):
    """Those that had happened by `horizon`, and not yet by `seen`."""

    seen: Horizon
    horizon: Horizon

    def condition(self) -> Condition:
        return sa.and_(is_within(self.horizon), ~is_within(self.seen))


def is_within(horizon: Horizon) -> Condition:
    # The sums keep the planner off the indexes of these columns, which would match nearly every row.
    is_numbered = _c.seq + 0 <= horizon.last
    if horizon.settled >= horizon.last:
        return is_numbered
    txid = sa.func.coalesce(_c.txid, 0)
    has_ended = sa.and_(txid < horizon.end, *([txid.not_in(horizon.pending)] if horizon.pending else []))
    return sa.and_(is_numbered, sa.or_(has_ended, _c.seq + 0 <= horizon.settled))


class Labels(NamedTuple):
    stored: Any
    feed: str | None
    """A feed goes on reading an instance that had them when it was erased."""

    def by_their_index(self) -> Condition:
        return self._held(lambda uids, _: _c.instance_uid.in_(uids))

    def one_by_one(self) -> Condition:
        """For a few records at hand, which is quicker than listing all that have a label."""
        return self._held(lambda uids, uid: uids.where(uid == _c.instance_uid).exists())

    def _held(self, is_among: Callable[[sa.Select[Any], sa.Column[Any]], Condition]) -> Condition:
        has_them = sa.and_(*(is_among(each, LABELS.c.instance_uid) for each in search.labelled(self.stored)))
        if self.feed is None:
            return has_them
        members = sa.select(_members.instance_uid).where(_members.feed == self.feed)
        return sa.or_(has_them, is_among(members, _members.instance_uid))


_CONDITIONS: Conditions = {
    "instance": lambda id: _c.instance_uid == sa.select(_owners.uid).where(_owners.id == id).scalar_subquery(),
    "process": lambda name: _process == name,
    "processes": lambda names: _process.in_(sorted(names)),
    "actor": lambda name: search.spelt(_c.actor, name),
    "since": lambda at: _c.at >= at,
    "until": lambda at: _c.at < at,
    "labels": Labels.by_their_index,
    "commits": Commits.condition,
    "but_for": lambda trigger: _c.trigger != trigger,
}
_ONE_BY_ONE: Conditions = {**_CONDITIONS, "labels": Labels.one_by_one}


def as_stored(transaction: Transaction, filter: Filter) -> dict[str, Any]:
    stored = search.as_stored(transaction, filter)
    labels, feed = stored.pop("labels", None), stored.pop("feed", None)
    if labels:
        stored["labels"] = Labels(labels, feed)
    # An erasure moves nothing. Whoever follows the instances that complete must not hear of one twice.
    if filter.keys() & {"from_state", "to_state", "to_status"} and "trigger" not in filter:
        stored["but_for"] = Trigger.ERASE.value
    return stored


def without_indexes(filter: Filter) -> list[Condition]:
    """For a query that has a better way to its records. The CASE keeps the planner off the filters' indexes."""
    return [sa.case((each, 1)) == 1 for each in search.conditions(filter, AUDIT, _ONE_BY_ONE)]


def _conditions(filter: Filter) -> list[Condition]:
    # An instance has few records, and a follower asks only for the latest.
    if "instance" in filter:
        unindexed = filter.keys() - {"instance", "commits"}
    else:
        unindexed = filter.keys() & {"labels"} if "commits" in filter and filter["commits"].seen.last else set()
    indexed = search.conditions({**filter, **dict.fromkeys(unindexed)}, AUDIT, _CONDITIONS)
    return [*indexed, *without_indexes({name: filter[name] for name in sorted(unindexed)})]


def page_query(filter: Filter, after: Place | None, size: int, newest_first: bool = False) -> sa.Select[Any]:
    # Within one instance the version has the same order, and an index.
    place, order = ([_c.at + 0, _c.seq], [_c.version]) if "instance" in filter else ([_c.at, _c.seq], [])
    # So has `seq`, whose index spares a follower from reading all of the instance's records again.
    is_new = [_c.seq > after[1]] if after and filter.keys() >= {"instance", "commits"} else []
    return search.page(WITH_OWNERS.where(*_conditions(filter), *is_new), place, after, size, newest_first, order)


def rows_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> Slice[sa.Row[Any]]:
    query, key = (
        page_query(filter, after, size, newest_first),
        ["version"] if "instance" in filter else ["at", "seq"],
    )
    return first_rows(transaction, query, size, texts=TEXTS, key=key, descending=newest_first)


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> Slice[tuple[Place, AuditRecord]]:
    rows, has_more = rows_after(transaction, filter, after, size, newest_first)
    return Slice([((row.at, row.seq), shown(transaction, row)) for row in rows], has_more)


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(sa.select(_c.seq).where(*_conditions(filter)).limit(limit))


def place_before(transaction: Transaction, commits: Commits) -> Place | None:
    """One that lies just before the first of their records, if they have any."""
    seen, horizon = commits
    if not seen.last:
        return (0, 0) if horizon.last else None
    parts = [_c.seq > seen.last] if horizon.last > seen.last else []
    if seen.settled < seen.last:
        # Transactions that are newer still can only be those of the server that the log was restored from.
        came_late = (
            _c.txid.between(seen.end, horizon.end) if seen.server == horizon.server else _c.txid >= seen.end
        )
        parts += [came_late, *([_c.txid.in_(seen.pending)] if seen.pending else [])]
    # The sums keep the planner from walking the index of times from its start.
    first = sa.select(sa.func.min(_c.at + 0), sa.func.min(_c.seq + 0)).where(commits.condition())
    rows = transaction.run(sa.union_all(*map(first.where, parts))).all() if parts else []
    found = [row for row in rows if row[0] is not None]
    return (min(at for at, _ in found), min(seq for _, seq in found) - 1) if found else None

"""Searching the audit log across instances. Its order is by time, and then by the order of writing."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import AuditRecord
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import AUDIT, INSTANCES
from fsm_engine.store.writes.audit import TEXTS, WITH_OWNERS, shown

_c, _owners = AUDIT.c, INSTANCES.alias().c
_process = sa.select(_owners.process).where(_owners.uid == _c.instance_uid).correlate(AUDIT).scalar_subquery()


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
    "processes": lambda names: _process.in_(sorted(names)),
    "actor": lambda name: search.spelt(_c.actor, name),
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

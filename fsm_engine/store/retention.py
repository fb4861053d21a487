"""Deleting finished trees, whole."""

from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import SECOND, Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.reads.search import Condition
from fsm_engine.store.tables import ALERTS, BELONGING_TO_INSTANCES, GIVEN_UP, INSTANCES
from fsm_engine.store.writes import used_ids
from fsm_engine.store.writes.given_up import IS_RUNNING

_c = INSTANCES.c
_owners = INSTANCES.alias("owners")
_roots = sa.select(sa.func.coalesce(_owners.c.root_uid, _owners.c.uid))
_tree = _roots.where(_owners.c.uid == ALERTS.c.instance_uid)
# One that has ended counts until its recovery is announced. An overdue attempt may yet raise one.
_ALERTED = sa.union_all(
    sa.select(_tree.scalar_subquery()).where(ALERTS.c.resolved_at.is_(None)),
    sa.select(_tree.scalar_subquery()).where(ALERTS.c.notify_at.is_not(None)),
    sa.select(_roots.where(_owners.c.uid == GIVEN_UP.c.instance_uid).scalar_subquery()).where(IS_RUNNING),
).subquery()
_HAS_ALERT = _c.uid.in_(sa.select(*_ALERTED.c).where(*(column.is_not(None) for column in _ALERTED.c)))
_DESCENDANTS = sa.select(_c.uid).where(among(_c.root_uid, "uids"))
_SIZES = sa.select(_c.root_uid, sa.func.count()).where(among(_c.root_uid, "uids")).group_by(_c.root_uid)
_DELETES = [
    *(table.delete().where(among(table.c.instance_uid, "uids")) for table in BELONGING_TO_INSTANCES),
    INSTANCES.delete().where(among(_c.uid, "uids")),
]
_MOST_DESCENDANTS = 2_000
LONGEST_WAIT_FOR_A_FEED = 7 * 86_400 * SECOND


def _prunable(transaction: Transaction, finished_by: Micros | None, process: str | None) -> sa.Select[Any]:
    """With no `finished_by`, those that are past their own `keep_for`."""

    def is_old(by: Micros) -> Condition:
        return (
            _c.expires_at <= transaction.now - by if finished_by is None else _c.status_since <= finished_by - by
        )

    # `|| ''` keeps the planner off the index of statuses, which nearly every row would match.
    query = sa.select(_c.uid).where(is_old(0), (_c.status + "").in_(["completed", "cancelled"]), ~_HAS_ALERT)
    query = query.where(_c.root_uid.is_(None))
    if waiting := feeds.stored(transaction):
        is_unread = sa.or_(*(backlog.is_in_tree(transaction, each) for each in waiting))
        query = query.where(sa.or_(is_old(LONGEST_WAIT_FOR_A_FEED), ~is_unread))
    return (query.where(_c.process == process) if process else query).params(now=transaction.now)


def count(transaction: Transaction, finished_by: Micros | None, process: str | None) -> int:
    return transaction.count(_prunable(transaction, finished_by, process))


def has_any(transaction: Transaction, keys: sa.Select[Any]) -> bool:
    return transaction.run(keys.limit(1)).first() is not None


def forget_some(transaction: Transaction, keys: sa.Select[Any], most: int) -> bool:
    """Delete rows that belong to no instance, given a query for their keys. Returns whether there may be more."""
    [key] = keys.selected_columns
    found = transaction.run(keys.limit(most).with_for_update(skip_locked=True)).scalars().all()
    transaction.run(key.table.delete().where(among(key, "keys")), keys=found)
    return len(found) == most


def find_some(
    transaction: Transaction, finished_by: Micros | None, process: str | None, after: int, most: int
) -> list[int]:
    """The uids of roots. Passing the last as `after` spares a search by age from starting over."""
    query = _prunable(transaction, finished_by, process)
    query = query.order_by(_c.expires_at) if finished_by is None else query.where(_c.uid > after).order_by(_c.uid)
    return list(transaction.run(query.limit(most)).scalars())


def delete_some(transaction: Transaction, finished_by: Micros | None, found: list[int]) -> list[int]:
    """The first of those found that may still go, and that nobody has locked. Returns their uids."""
    query = _prunable(transaction, finished_by, None).where(_c.uid.in_(found)).order_by(_c.uid)
    uids = list(transaction.run(query.with_for_update(skip_locked=True, of=INSTANCES)).scalars())
    if not uids:
        return []
    sizes = {row[0]: row[1] for row in transaction.run(_SIZES, uids=uids)}
    totals = accumulate(sizes.get(uid, 0) for uid in uids)
    # A tree goes in one transaction, however large.
    roots = [uid for uid, total in zip(uids, totals, strict=True) if total <= _MOST_DESCENDANTS] or uids[:1]
    everyone = [*roots, *transaction.run(_DESCENDANTS, uids=roots).scalars()]
    used_ids.keep(transaction, roots)
    for feed in feeds.stored(transaction):
        feeds.add_missed(transaction, feed.name, backlog.count_among(transaction, feed, everyone))
    for delete in _DELETES:
        transaction.run(delete, uids=everyone)
    return roots

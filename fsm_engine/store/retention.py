"""Deleting finished instances, whole."""

from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.database import Transaction
from fsm_engine.store.portable import among
from fsm_engine.store.tables import ALERTS, BELONGING_TO_INSTANCES, INSTANCES

_c = INSTANCES.c
# One that has ended counts until its recovery is announced.
_HAS_ALERT = sa.exists().where(
    ALERTS.c.instance_uid == _c.uid, sa.or_(ALERTS.c.resolved_at.is_(None), ALERTS.c.notify_at.is_not(None))
)
_DELETES = [
    *(table.delete().where(among(table.c.instance_uid, "uids")) for table in BELONGING_TO_INSTANCES),
    INSTANCES.delete().where(among(_c.uid, "uids")),
]


def _prunable(transaction: Transaction, finished_by: Micros | None, process: str | None) -> sa.Select[Any]:
    """With no `finished_by`, those that are past their own `keep_for`."""
    is_old = _c.expires_at <= transaction.now if finished_by is None else _c.status_since <= finished_by
    # `|| ''` keeps the planner off the index of statuses, which nearly every row would match.
    query = sa.select(_c.uid).where(is_old, (_c.status + "").in_(["completed", "cancelled"]), ~_HAS_ALERT)
    return query.where(_c.process == process) if process else query


def count(transaction: Transaction, finished_by: Micros | None, process: str | None) -> int:
    prunable = _prunable(transaction, finished_by, process).subquery()
    return int(transaction.run(sa.select(sa.func.count()).select_from(prunable)).scalar_one())


def delete_some(
    transaction: Transaction, finished_by: Micros | None, process: str | None, after: int, most: int
) -> list[int]:
    """Returns their uids. Passing the last as `after` spares a search by age from starting over."""
    query = _prunable(transaction, finished_by, process)
    query = query.order_by(_c.expires_at) if finished_by is None else query.where(_c.uid > after).order_by(_c.uid)
    uids = list(transaction.run(query.limit(most).with_for_update(skip_locked=True, of=INSTANCES)).scalars())
    for delete in _DELETES if uids else ():
        transaction.run(delete, uids=uids)
    return uids

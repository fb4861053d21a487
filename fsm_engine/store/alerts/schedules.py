"""The schedules that the watchdog must look at, and their alerts, which have no instance."""

from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import ALERTS, SCHEDULES, StoredAlert
from fsm_engine.store.writes.schedules import IS_IN_FORCE

_s = SCHEDULES.c
_DUE = sa.select(_s.process, _s.key, _s.revision, _s.next_at).where(_s.next_at <= sa.bindparam("now"), IS_IN_FORCE)
_ALERTS = sa.select(ALERTS).where(ALERTS.c.instance_uid.is_(None))


class Due(NamedTuple):
    process: str
    key: str
    revision: int
    at: Micros


def due(transaction: Transaction) -> list[Due]:
    return [Due(*row) for row in transaction.run(_DUE.order_by(_s.process, _s.key), now=transaction.now)]


def open_alerts(transaction: Transaction) -> list[StoredAlert]:
    return [StoredAlert(**row._asdict()) for row in transaction.run(_ALERTS.where(ALERTS.c.resolved_at.is_(None)))]


def count_alerts(transaction: Transaction) -> int:
    """Open or resolved."""
    return transaction.count(_ALERTS)

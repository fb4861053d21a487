"""The schedules that the watchdog must look at."""

from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues.schedules import IS_IN_FORCE
from fsm_engine.store.tables import SCHEDULES

_s = SCHEDULES.c
_DUE = sa.select(_s.process, _s.key, _s.revision, _s.next_at).where(_s.next_at <= sa.bindparam("now"), IS_IN_FORCE)


class Due(NamedTuple):
    process: str
    key: str
    revision: int
    at: Micros


def due(transaction: Transaction) -> list[Due]:
    return [Due(*row) for row in transaction.run(_DUE.order_by(_s.process, _s.key), now=transaction.now)]

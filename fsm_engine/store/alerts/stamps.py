"""When a watchdog last finished a pass."""

from typing import Literal

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import STAMPS

Role = Literal["watchdog"]


def put(transaction: Transaction, role: Role) -> None:
    transaction.upsert(STAMPS, [{"name": role, "at": transaction.now}])


def last(transaction: Transaction, role: Role) -> Micros | None:
    return transaction.run(sa.select(STAMPS.c.at).where(STAMPS.c.name == role)).scalar()

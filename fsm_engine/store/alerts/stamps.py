"""When a watchdog last finished a pass, and whether an erasure has left bytes in the file."""

from typing import Literal

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import STAMPS

Role = Literal["watchdog", "erasure"]


def put(transaction: Transaction, role: Role) -> None:
    transaction.upsert(STAMPS, [{"name": role, "at": transaction.now}])


def last(transaction: Transaction, role: Role) -> Micros | None:
    return transaction.run(sa.select(STAMPS.c.at).where(STAMPS.c.name == role)).scalar()


def note_erasure(transaction: Transaction) -> None:
    """Each has a later stamp than the last, so that a scrub can tell whether one has come since it began."""
    if transaction.dialect.name == "sqlite":
        at = max(transaction.now, (last(transaction, "erasure") or 0) + 1)
        transaction.upsert(STAMPS, [{"name": "erasure", "at": at}])


def forget_erasure(transaction: Transaction, up_to: Micros) -> None:
    transaction.run(STAMPS.delete().where(STAMPS.c.name == "erasure", STAMPS.c.at <= up_to))

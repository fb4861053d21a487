"""Stored definitions."""

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import REVISIONS, SCHEDULES
from fsm_engine.values import Value, decode, encode

_c = REVISIONS.c


def find(transaction: Transaction, process: str, digest: str) -> tuple[int | None, int | None]:
    """Its revision, and the one whose schedules are in force."""
    same = sa.select(_c.revision).filter_by(process=process, digest=digest)
    scheduled = sa.select(sa.func.max(SCHEDULES.c.revision)).where(SCHEDULES.c.process == process)
    revision, in_force = transaction.run(sa.select(same.scalar_subquery(), scheduled.scalar_subquery())).one()
    return revision, in_force


def add(transaction: Transaction, process: str, digest: str, definition: Value) -> int:
    """The caller has taken the registrar's turn."""
    revision = (newest(transaction, process) or 0) + 1
    row = {"process": process, "revision": revision, "digest": digest, "definition": encode(definition)}
    transaction.insert(REVISIONS, [{**row, "created_at": transaction.now}])
    return revision


def newest(transaction: Transaction, process: str) -> int | None:
    return transaction.run(sa.select(sa.func.max(_c.revision)).where(_c.process == process)).scalar()


def definition(transaction: Transaction, process: str, revision: int) -> Value:
    """None if it is not stored."""
    text = transaction.run(sa.select(_c.definition).filter_by(process=process, revision=revision)).scalar()
    return text and decode(text)


def times(transaction: Transaction, process: str) -> dict[int, Micros]:
    """When each was stored, the newest first."""
    query = sa.select(_c.revision, _c.created_at).filter_by(process=process)
    return dict(sorted(map(tuple, transaction.run(query)), reverse=True))


def processes(transaction: Transaction) -> list[str]:
    return sorted(transaction.run(sa.select(_c.process).distinct()).scalars())

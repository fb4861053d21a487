"""Stored definitions."""

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import REVISIONS, SCHEDULES
from fsm_engine.values import Value, decode, encode

_of_process = REVISIONS.c.process == sa.bindparam("process")
_scheduled = sa.select(sa.func.max(SCHEDULES.c.revision)).where(SCHEDULES.c.process == sa.bindparam("process"))
_same = sa.select(REVISIONS.c.revision).where(_of_process, REVISIONS.c.digest == sa.bindparam("digest"))
_BY_DIGEST = sa.select(_same.scalar_subquery(), _scheduled.scalar_subquery())
_NEWEST = sa.select(sa.func.max(REVISIONS.c.revision)).where(_of_process)
_DEFINITION = sa.select(REVISIONS.c.definition).where(
    _of_process, REVISIONS.c.revision == sa.bindparam("revision")
)


def find(transaction: Transaction, process: str, digest: str) -> tuple[int | None, int | None]:
    """Its revision, and the one whose schedules are in force."""
    revision, scheduled = transaction.run(_BY_DIGEST, process=process, digest=digest).one()
    return revision, scheduled


def add(transaction: Transaction, process: str, digest: str, definition: Value) -> int:
    """The caller has taken the registrar's turn."""
    revision = (newest(transaction, process) or 0) + 1
    row = {"process": process, "revision": revision, "digest": digest, "definition": encode(definition)}
    transaction.insert(REVISIONS, [{**row, "created_at": transaction.now}])
    return revision


def newest(transaction: Transaction, process: str) -> int | None:
    return transaction.run(_NEWEST, process=process).scalar()


def definition(transaction: Transaction, process: str, revision: int) -> Value:
    """None if it is not stored."""
    text = transaction.run(_DEFINITION, process=process, revision=revision).scalar()
    return text and decode(text)


def times(transaction: Transaction, process: str) -> dict[int, Micros]:
    """When each was stored, the newest first."""
    query = sa.select(REVISIONS.c.revision, REVISIONS.c.created_at).where(_of_process)
    return dict(sorted(map(tuple, transaction.run(query, process=process)), reverse=True))


def processes(transaction: Transaction) -> list[str]:
    return sorted(transaction.run(sa.select(REVISIONS.c.process).distinct()).scalars())

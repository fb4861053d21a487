"""Stored definitions."""

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import REVISIONS, REVISIONS_IN_FORCE, SCHEDULES
from fsm_engine.values import Value, decode, encode

Parameters = dict[str, list[str]]

_c = REVISIONS.c
_IN_FORCE = sa.select(REVISIONS_IN_FORCE)
_COUNT = sa.select(sa.func.count()).select_from(REVISIONS)


def find(transaction: Transaction, process: str, digest: str) -> tuple[int | None, bool]:
    """Its revision, and whether any schedule or revision of the process has ever been in force."""
    same = sa.select(_c.revision).filter_by(process=process, digest=digest)
    is_settled = sa.or_(
        *(sa.exists().where(each.c.process == process) for each in (SCHEDULES, REVISIONS_IN_FORCE))
    )
    revision, found = transaction.run(sa.select(same.scalar_subquery(), is_settled)).one()
    return revision, bool(found)


def add(transaction: Transaction, process: str, digest: str, definition: Value, parameters: Parameters) -> int:
    """The caller has taken the registrar's turn."""
    revision = (newest(transaction, process) or 0) + 1
    row = {"process": process, "revision": revision, "digest": digest, "definition": encode(definition)}
    transaction.insert(REVISIONS, [{**row, "created_at": transaction.now, "parameters": encode(parameters)}])
    return revision


def newest(transaction: Transaction, process: str) -> int | None:
    return transaction.run(sa.select(sa.func.max(_c.revision)).where(_c.process == process)).scalar()


def current(transaction: Transaction, process: str) -> int | None:
    """The one that workers last ran, or else the newest."""
    last_run = sa.select(REVISIONS_IN_FORCE.c.revision).filter_by(process=process).scalar_subquery()
    query = sa.select(sa.func.coalesce(last_run, sa.func.max(_c.revision))).where(_c.process == process)
    return transaction.run(query).scalar()


def in_force(transaction: Transaction) -> dict[str, int]:
    return dict(transaction.fetch(_IN_FORCE))


def put_in_force(transaction: Transaction, process: str, revision: int) -> None:
    transaction.upsert(REVISIONS_IN_FORCE, [{"process": process, "revision": revision}])


def read(transaction: Transaction, process: str, revision: int) -> tuple[Value, Parameters]:
    """Its definition is None if it is not stored."""
    query = sa.select(_c.definition, _c.parameters).filter_by(process=process, revision=revision)
    definition, parameters = transaction.run(query).first() or (None, None)
    return definition and decode(definition), decode(parameters or "{}")


def times(transaction: Transaction, process: str) -> dict[int, Micros]:
    """When each was stored, the newest first."""
    query = sa.select(_c.revision, _c.created_at).filter_by(process=process)
    return dict(sorted(map(tuple, transaction.run(query)), reverse=True))


def processes(transaction: Transaction) -> list[str]:
    return sorted(transaction.run(sa.select(_c.process).distinct()).scalars())


def count(transaction: Transaction) -> int:
    return int(transaction.fetch(_COUNT)[0][0])


def that_may_have(transaction: Transaction, key: str) -> list[tuple[str, int]]:
    """Those in whose text the key appears."""
    query = sa.select(_c.process, _c.revision).where(_c.definition.contains(f'"{key}"'))
    return [(process, revision) for process, revision in transaction.run(query)]

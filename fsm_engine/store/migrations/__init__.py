"""Keeping the schema current, with Alembic."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

import sqlalchemy as sa

from fsm_engine.errors import StorageError
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Database, Transaction

VERSION_TABLE = "fsm_schema_version"
# Migrations are numbered in order. Naming the newest here spares most starts the import of Alembic.
NEWEST = "0002"

on_creation = ContextVar[Callable[[str], None]]("on_creation", default=logging.getLogger("fsm_engine").info)
"""Is told of a new database, which may come of a mistyped name."""


def ensure_current(database: Backend, *, may_create: bool, may_upgrade: bool, force: bool = False) -> None:
    """An upgrade is refused while a worker of the older code holds a lease, unless it is forced."""
    with database.read() as transaction:
        version = _usable_version(database, transaction)
    if version == NEWEST:
        return
    if not (may_upgrade if version else may_create):
        has = "an older schema" if version else "no fsm-engine tables"
        raise StorageError(f"{database.name} has {has}; run `fsm upgrade`")

    def upgrade(transaction: Transaction) -> str | None:
        transaction.take_turn("registrar")
        if (found := _usable_version(database, transaction)) != NEWEST:
            _upgrade(transaction, found, force)
        return found

    if database.retry_until_done(upgrade, by_key=False) is None:
        on_creation.get()(f"created a new fsm-engine database in {database.place}")


def _usable_version(database: Database, transaction: Transaction) -> str | None:
    if not sa.inspect(transaction.connection).has_table(VERSION_TABLE):
        return None
    version: str | None = transaction.run(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()
    if version and version > NEWEST:
        raise StorageError(
            f"{database.name} has schema {version}, which is newer than this code's {NEWEST}; upgrade fsm-engine"
        )
    return version


def _upgrade(transaction: Transaction, version: str | None, force: bool) -> None:
    """Not by Alembic's command, which sets the globals `op` and `context`: the application's may be running."""
    from alembic.config import Config
    from alembic.operations import Operations
    from alembic.runtime.environment import EnvironmentContext
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(Path(__file__).parent))
    context = EnvironmentContext(Config(attributes={"now": transaction.now, "force": force}), scripts)
    context.configure(transaction.connection, version_table=VERSION_TABLE)
    for script in reversed(list(scripts.iterate_revisions(NEWEST, version))):
        # The module was loaded for this upgrade alone.
        vars(script.module).update(op=Operations(context.get_context()), context=context)
        script.module.upgrade()
    context.get_context().stamp(scripts, NEWEST)

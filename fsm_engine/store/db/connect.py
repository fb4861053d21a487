"""From a URL or a SQLAlchemy engine to a database with the right schema."""

import os

import sqlalchemy as sa

from fsm_engine.clock import Clock
from fsm_engine.errors import InvalidInput
from fsm_engine.store import migrations
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.sqlite.backend import Sqlite

Address = str | sa.URL | sa.Engine

_EXPECTED = "use sqlite:///path/to/file.db or postgresql://user:password@host/database"


def connect(
    address: Address | None, clock: Clock | None, *, may_create: bool, may_upgrade: bool, force: bool = False
) -> Backend:
    given = _parsed(address or os.environ.get("FSM_DATABASE_URL") or "sqlite:///fsm.db")
    kind = (given.url if isinstance(given, sa.Engine) else given).get_backend_name()
    if kind not in ("sqlite", "postgres", "postgresql"):
        raise InvalidInput(f"{kind} is not a supported database: {_EXPECTED}")
    database: Backend
    try:
        if kind == "sqlite":
            database = Sqlite(given, clock, may_create=may_create)
        else:
            from fsm_engine.store.db.postgres.backend import Postgres

            database = Postgres(given, clock)
    except (sa.exc.ArgumentError, ValueError, TypeError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(f"the database URL cannot be used ({cause}): {_EXPECTED}") from None
    try:
        migrations.ensure_current(database, may_create=may_create, may_upgrade=may_upgrade, force=force)
    except BaseException:
        database.close()
        raise
    return database


def _parsed(address: Address) -> sa.URL | sa.Engine:
    if hasattr(address, "sync_engine"):
        raise InvalidInput(
            "an Engine cannot work on an async SQLAlchemy engine: pass its `url`, and use `engine.aio`"
        )
    try:
        return address if isinstance(address, sa.Engine) else sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        # Not echoed: it may hold a password.
        raise InvalidInput(f"the database address is not a URL: {_EXPECTED}") from None

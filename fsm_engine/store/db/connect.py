"""From a URL or a SQLAlchemy engine to a database with the right schema."""

import os
import re
from contextlib import suppress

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
    """It has no keys yet: `store/opening.py` sees to those."""
    database = _backend(address or os.environ.get("FSM_DATABASE_URL") or "sqlite:///fsm.db", clock, may_create)
    with database.closed_on_error():
        migrations.ensure_current(database, may_create=may_create, may_upgrade=may_upgrade, force=force)
    return database


def _backend(address: Address, clock: Clock | None, may_create: bool) -> Backend:
    kind = _kind(address)
    if kind not in ("sqlite", "postgres", "postgresql"):
        raise InvalidInput(f"{kind} is not a supported database: {_EXPECTED}")
    try:
        if kind == "sqlite":
            return Sqlite(
                address if isinstance(address, sa.Engine) else _url(address), clock, may_create=may_create
            )
        from fsm_engine.store.db.postgres.backend import Postgres

        return Postgres(address, clock)
    except (sa.exc.ArgumentError, ValueError, TypeError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(f"the database URL cannot be used ({cause}): {_EXPECTED}") from None


def _kind(address: Address) -> str:
    if hasattr(address, "sync_engine"):
        raise InvalidInput(
            "an Engine cannot work on an async SQLAlchemy engine: pass its `url`, and use `engine.aio`"
        )
    if isinstance(address, str) and (scheme := re.match(r"(\w+)(\+\w+)?://", address)):
        return scheme[1]
    return (address.url if isinstance(address, sa.Engine) else _url(address)).get_backend_name()


def _url(address: str | sa.URL) -> sa.URL:
    # Neither the address nor the parser's error is passed on: they may hold a password.
    with suppress(sa.exc.ArgumentError, ValueError):
        return sa.make_url(address)
    raise InvalidInput(f"the database address is not a URL: {_EXPECTED}")

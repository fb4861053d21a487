"""Working inside a transaction of the application's, under savepoints, so that a refusal leaves it usable."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy import orm

from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.store.db.backend import Backend, untranslated
from fsm_engine.store.db.database import Database, Transaction

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

    Host = sa.Connection | orm.Session | orm.scoped_session[Any] | AsyncConnection | AsyncSession
else:
    # SQLAlchemy's async classes cannot be imported without greenlet.
    Host = Any


class Joined(Database):
    """Nothing that it writes is committed until the connection's owner commits."""

    def __init__(self, backend: Backend, connection: sa.Connection) -> None:
        super().__init__(backend.name, backend.clock)
        self.driver_error = backend.driver_error
        self._backend = backend
        self._connection = connection

    @contextmanager
    def _begin(self, *, writes: bool, **_: Any) -> Iterator[Transaction]:
        with self._connection.begin_nested() if writes else nullcontext():
            yield self._backend.as_guest(self._connection)

    def is_collision(self, error: BaseException) -> bool:
        return self._backend.is_collision(error)


@contextmanager
def joined(backend: Backend, host: Host) -> Iterator[Joined]:
    """All that the block writes stays, or none of it."""
    with _lost_races_as_they_are(backend), backend.own_errors():
        connection = _connection_of(host)
        if connection.dialect.name != backend.engine.dialect.name:
            raise backend.not_this_database()
        if not connection.in_transaction():
            connection.begin()
        with untranslated(connection), backend.visit(connection), connection.begin_nested():
            yield Joined(backend, connection)


@contextmanager
def _lost_races_as_they_are(backend: Backend) -> Iterator[None]:
    """Only the caller can run its transaction again, and its loop looks for the driver's error."""
    try:
        yield
    except StorageError as error:
        cause = error.__cause__
        while isinstance(cause, StorageError):
            cause = cause.__cause__
        if isinstance(cause, sa.exc.DBAPIError) and cause.orig and backend.asks_for_retry(cause.orig):
            cause.hide_parameters = True
            raise cause from cause.orig
        raise


def _connection_of(host: object) -> sa.Connection:
    if isinstance(host, orm.Session | orm.scoped_session):
        try:
            return host.connection()
        except sa.exc.UnboundExecutionError:
            raise InvalidInput(
                "connection: this session has no one database; pass one of its connections"
            ) from None
    if isinstance(host, sa.Connection):
        return host
    if hasattr(host, "run_sync"):
        raise InvalidInput("connection: an async session or connection goes with `await engine.aio`")
    kind = f"{type(host).__module__}.{type(host).__name__}"
    raise InvalidInput(f"connection must be a SQLAlchemy connection or a session, not {kind}")

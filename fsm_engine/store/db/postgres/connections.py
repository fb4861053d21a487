"""Getting a connection to PostgreSQL for a transaction, and giving it back."""

from typing import Any

import psycopg
import sqlalchemy as sa
from msgspec import Struct

from fsm_engine.errors import StorageError
from fsm_engine.store.db.postgres.sessions import Session

_SESSION = "fsm_session"
_ENCODINGS = "SELECT getdatabaseencoding(), pg_client_encoding()"
# One for a worker's rounds, and one for a caller beside it.
_MOST_KEPT = 2


class Held(Struct):
    connection: sa.Connection
    session: Session
    kept_in: "list[Held | None] | None" = None
    """Where it goes back to, if not to the pool."""


class Connections:
    """Of a pool that is the engine's own, the first two are kept for good: a checkout costs as much as a step."""

    def __init__(self, engine: sa.Engine, name: str, *, is_ours: bool) -> None:
        self._engine, self._name, self._is_ours = engine, name, is_ours
        self._kept = self._empty_places()

    def _empty_places(self) -> list[Held | None]:
        return [None] * (_MOST_KEPT if self._is_ours else 0)

    def take(self) -> Held:
        """For a transaction of the engine's own."""
        places = self._kept
        try:
            held = places.pop()
        except IndexError:
            held = self.from_pool()
            if not self._is_ours:
                # The application's map is for its own tables.
                held.connection.execution_options(schema_translate_map=None)
            return held
        if held and held.session.is_alive():
            return held
        try:
            if held:
                held.session.close()
            held = self.from_pool()
            # Or in a forked child it would find its way back to the pool, which might close the parent's session.
            held.connection.detach()
        except BaseException:
            places.append(None)
            raise
        held.kept_in = places
        return held

    def give_back(self, held: Held) -> None:
        if held.kept_in is None:
            held.connection.close()
        elif held.kept_in is self._kept and not held.connection.invalidated:
            self._kept.append(held)
        else:
            held.session.close()
            held.kept_in.insert(0, None)

    def from_pool(self) -> Held:
        """One that died in the pool, in a restart or an idle night, is passed over."""
        while True:
            connection = self._engine.connect()
            if _SESSION not in connection.info:
                try:
                    driver: Any = connection.connection.driver_connection
                    self._require_utf8(driver)
                    connection.info[_SESSION] = Session(driver, is_in_our_pool=self._is_ours)
                except BaseException:
                    _discard(connection)
                    raise
            elif not connection.info[_SESSION].is_alive():
                _discard(connection)
                continue
            return Held(connection, connection.info[_SESSION])

    def close(self) -> None:
        """Those that are in use are closed when they come back."""
        places, self._kept = self._kept, self._empty_places()
        while places:
            if held := places.pop():
                held.session.close()
        self._engine.dispose()

    def leave_to_parent(self) -> None:
        """In a forked child. The sockets stay open."""
        self._kept = self._empty_places()
        self._engine.dispose(close=False)

    def _require_utf8(self, driver: psycopg.Connection[Any]) -> None:
        [(server, client)] = driver.execute(_ENCODINGS).fetchall()
        # SQL_ASCII would store any text, but the server would cut it in the middle of a character.
        if server != "UTF8":
            raise StorageError(
                f"{self._name}: its encoding is {server}; to hold any text, use a database with ENCODING 'UTF8'"
            )
        if client != "UTF8":
            raise StorageError(f"{self._name}: {not_utf8(client)}")


def not_utf8(encoding: str) -> str:
    return f"its client_encoding is {encoding}; to carry any text, connect with client_encoding=UTF8"


def _discard(connection: sa.Connection) -> None:
    connection.invalidate()
    connection.close()

"""SQLite: a file in WAL mode, with one writer at a time."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.database import Collision, Database, Horizon, Row, Transaction

_OLDEST_VERSION = (3, 35)
_BUSY_SECONDS = 60
_LISTEN_SECONDS = 0.06
_GIVE_WAY_SECONDS = 0.01
_MOST_ROWS = 64


class SqliteTransaction(Transaction):
    """Rows are written many to a statement.

    With `executemany` the driver would give up Python's lock for each row, and while a step computes, getting
    it back takes 5 ms.
    """

    dialect = sqlite.dialect()
    driver_error = sqlite3.Error

    def __init__(self, connection: sa.Connection, clock: Clock | None) -> None:
        super().__init__(connection, clock)
        self.driver: Any = connection.connection.driver_connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self.driver.execute(sql, parameters)

    def _rows(self, executed: sqlite3.Cursor) -> list[Any]:
        return executed.fetchall()

    def _database_time(self) -> Micros:
        # The database is a file on this host, so its clock is this host's.
        return time.time_ns() // 1000

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for fields, count, cells in _chunks(rows):
            self._execute(_insert(table, fields, count), cells)

    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        if_absent = f" ON CONFLICT ({unique}) DO NOTHING RETURNING {unique}, {generated}"
        for fields, count, cells in _chunks(rows):
            found.update(self._execute(_insert(table, fields, count) + if_absent, cells))
        return found

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for fields, count, cells in _chunks(rows):
            self._execute(_upsert(table, fields, count), cells)

    def update(self, table: sa.Table, rows: Sequence[Row], match: Mapping[str, str]) -> None:
        for fields, count, cells in _chunks(rows):
            if self._execute(_update(table, fields, count, tuple(match.items())), cells).rowcount < count:
                raise Collision("a row changed after it was read")

    def take_turn(self, role: str) -> None:
        """A writer already excludes all others."""

    def horizon(self, table: sa.Table) -> Horizon:
        # With one writer at a time, rows are numbered in the order of their commits.
        return Horizon(table.c.seq, (self.run(sa.select(sa.func.max(table.c.seq))).scalar() or 0) + 1)


def _chunks(rows: Sequence[Row]) -> Iterator[tuple[tuple[str, ...], int, list[Any]]]:
    """Each has a power of two of the rows, so that a few prepared statements serve for any number."""
    first = 0
    while first < len(rows):
        count = min(1 << (len(rows) - first).bit_length() - 1, _MOST_ROWS)
        cells: list[Any] = []
        for row in rows[first : first + count]:
            cells += row.values()
        yield tuple(rows[0]), count, cells
        first += count


def _values(fields: tuple[str, ...], count: int) -> str:
    return "VALUES " + ", ".join([f"({', '.join('?' * len(fields))})"] * count)


@cache
def _insert(table: sa.Table, fields: tuple[str, ...], count: int) -> str:
    return f"INSERT INTO {table.name} ({', '.join(fields)}) {_values(fields, count)}"


@cache
def _upsert(table: sa.Table, fields: tuple[str, ...], count: int) -> str:
    key = table.primary_key.columns.keys()
    rest = ", ".join(f"{field} = excluded.{field}" for field in fields if field not in key)
    return f"{_insert(table, fields, count)} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {rest}"


@cache
def _update(table: sa.Table, fields: tuple[str, ...], count: int, match: tuple[tuple[str, str], ...]) -> str:
    given = {field: f"given.column{number}" for number, field in enumerate(fields, 1)}
    found = " AND ".join(f"{column} = {given.pop(field)}" for column, field in match)
    changes = ", ".join(f"{field} = {value}" for field, value in given.items())
    return f"UPDATE {table.name} SET {changes} FROM ({_values(fields, count)}) AS given WHERE {found}"


class Sqlite(Database):
    driver_error = sqlite3.Error

    def __init__(self, given: sa.URL | sa.Engine, clock: Clock | None, *, may_create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StorageError(f"SQLite 3.35 or newer is needed, and this Python has {sqlite3.sqlite_version}")
        url = given if isinstance(given, sa.URL) else given.url
        self._is_in_memory = url.database in (None, "", ":memory:") or url.query.get("mode") == "memory"
        if url.host:
            raise ValueError("a SQLite URL has three slashes before its path")
        if not self._is_in_memory and not url.query.get("uri"):
            path = Path(str(url.database)).expanduser().absolute()
            if not (may_create or path.exists()):
                raise StorageError(f"there is no database at {path}")
            if not path.parent.is_dir():
                raise StorageError(f"cannot create {path}: its folder does not exist")
            # Absolute, so that later connections open the same file wherever the process has moved.
            url = url.set(database=str(path))
        if isinstance(given, sa.Engine):
            if self._is_in_memory and isinstance(given.pool, sa.SingletonThreadPool):
                raise StorageError("this engine gives each thread its own in-memory database; use StaticPool")
            engine = given
        else:
            pool = {"poolclass": sa.StaticPool} if self._is_in_memory else {"max_overflow": -1}
            options = {"check_same_thread": False, "isolation_level": None, "cached_statements": 256}
            engine = sa.create_engine(url, connect_args=options, **pool)
        super().__init__(engine, clock, is_ours=engine is not given)
        # Threads queue here, which is fairer and quicker than SQLite's sleeping and trying again.
        self._writer = threading.RLock()

    @contextmanager
    def _begin(self, *, writes: bool, patience: float = 0) -> Iterator[Transaction]:
        turn = self._writer if writes or self._is_in_memory else nullcontext()
        with turn, self.engine.connect() as connection:
            transaction = SqliteTransaction(connection, self.clock)
            if "fsm_prepared" not in connection.info:
                _prepare(transaction.driver)
                connection.info["fsm_prepared"] = True
            if not self._is_ours:
                connection.begin()
                # The host's engine may have begun one of its own kind.
                transaction.driver.rollback()
            try:
                # A writer takes the lock first: one that read before it wrote could be refused halfway.
                transaction.driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield transaction
                transaction.driver.commit()
            finally:
                transaction.driver.rollback()

    @contextmanager
    def after_callers(self) -> Iterator[None]:
        # Were it to take turns with a busy caller, each would pay for a sync after every few rows.
        queues_at = time.monotonic() + _GIVE_WAY_SECONDS
        while not self._writer.acquire(blocking=time.monotonic() > queues_at):
            time.sleep(_GIVE_WAY_SECONDS / 10)
        try:
            yield
        finally:
            self._writer.release()

    def close(self) -> None:
        # An in-memory database has one connection, which must not be closed under another thread.
        with self._writer:
            super().close()

    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        if self._is_in_memory:
            stopping.wait()
            return
        with self._own_errors(), self.engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            seen = None
            while not stopping.wait(_LISTEN_SECONDS):
                # It changes whenever another connection commits.
                version = driver.execute("PRAGMA data_version").fetchall()
                if version != seen:
                    seen = version
                    on_news()


def _prepare(driver: sqlite3.Connection) -> None:
    driver.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    give_up_at = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            driver.execute("PRAGMA journal_mode = WAL").close()
            break
        except sqlite3.OperationalError as error:
            # Switching to WAL does not honour the busy timeout.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)
    driver.execute("PRAGMA synchronous = FULL")

"""SQLite: a file in WAL mode, with one writer at a time."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.database import Database, Horizon, Row, Transaction
from fsm_engine.store.portable import among

_BUSY_SECONDS = 60
_LISTEN_SECONDS = 0.04


class SqliteTransaction(Transaction):
    def _database_time(self) -> Micros:
        # The database is a file on this host, so its clock is this host's.
        return time.time_ns() // 1000

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        if rows:
            self._run_many(_insert(table, tuple(rows[0])), rows)

    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        # This is the only writer, so what is absent now is still absent at the insert.
        find, keys = _find(table, unique, generated), [row[unique] for row in rows]
        present = {row[0] for row in self.run(find, keys=keys)}
        self.insert(table, [row for row in rows if row[unique] not in present])
        return {row[0]: row[1] for row in self.run(find, keys=keys) if row[0] not in present}

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        if rows:
            self._run_many(_upsert(table), rows)

    def update(self, table: sa.Table, rows: Sequence[Row], match: Mapping[str, str]) -> int:
        return self._run_many(_update(table, tuple(rows[0]), tuple(match.items())), rows) if rows else 0

    def take_turn(self, role: str) -> None:
        """A writer already excludes all others."""

    def horizon(self, table: sa.Table) -> Horizon:
        # With one writer at a time, rows are numbered in the order of their commits.
        return Horizon(table.c.seq, (self.run(sa.select(sa.func.max(table.c.seq))).scalar() or 0) + 1)

    def _run_many(self, compiled: "_Compiled", rows: Sequence[Row]) -> int:
        # Every value is already text or a number, so Core's work for each row would be wasted.
        sql, in_order = compiled
        return self.connection.exec_driver_sql(sql, [in_order(row) for row in rows]).rowcount


_Compiled = tuple[str, Callable[[Row], Any]]


def _compiled(statement: sa.ClauseElement) -> _Compiled:
    compiled: Any = statement.compile(dialect=sqlite.dialect())
    return str(compiled), itemgetter(*compiled.positiontup)


@cache
def _insert(table: sa.Table, fields: tuple[str, ...]) -> _Compiled:
    return _compiled(table.insert().inline().values({field: sa.bindparam(field) for field in fields}))


@cache
def _find(table: sa.Table, unique: str, generated: str) -> sa.Executable:
    return sa.select(table.c[unique], table.c[generated]).where(among(table.c[unique], "keys"))


@cache
def _upsert(table: sa.Table) -> _Compiled:
    insert = sqlite.insert(table)
    rest = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return _compiled(insert.on_conflict_do_update(index_elements=table.primary_key, set_=rest))


@cache
def _update(table: sa.Table, fields: tuple[str, ...], match: tuple[tuple[str, str], ...]) -> _Compiled:
    finders = {field for _, field in match}
    update = table.update().where(*(table.c[column] == sa.bindparam(field) for column, field in match))
    return _compiled(update.values({field: sa.bindparam(field) for field in fields if field not in finders}))


class Sqlite(Database):
    def __init__(self, given: sa.URL | sa.Engine, clock: Clock | None, *, may_create: bool) -> None:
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
            engine = sa.create_engine(
                url, connect_args={"check_same_thread": False, "isolation_level": None}, **pool
            )
        super().__init__(engine, clock, is_ours=engine is not given)
        # Threads queue here, which is fairer and quicker than SQLite's sleeping and trying again.
        self._writer = threading.RLock()

    @contextmanager
    def _begin(self, *, writes: bool, patience: float = 0) -> Iterator[Transaction]:
        turn = self._writer if writes or self._is_in_memory else nullcontext()
        with turn, self.engine.connect() as connection, connection.begin():
            driver: Any = connection.connection.driver_connection
            if driver.in_transaction:
                # The host's engine began one of its own kind.
                driver.rollback()
            if "fsm_prepared" not in connection.info:
                _prepare(connection)
            # A writer takes the lock first: one that read before it wrote could be refused halfway.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield SqliteTransaction(connection, self.clock)

    def close(self) -> None:
        # An in-memory database has one connection, which must not be closed under another thread.
        with self._writer:
            super().close()

    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        if self._is_in_memory:
            stopping.wait()
            return
        with self._own_errors(), self.engine.connect() as connection:
            seen = None
            while not stopping.wait(_LISTEN_SECONDS):
                # It changes whenever another connection commits.
                version = connection.exec_driver_sql("PRAGMA data_version").scalar()
                if version != seen:
                    seen = version
                    on_news()


def _prepare(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    give_up_at = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            break
        except sa.exc.OperationalError as error:
            # Switching to WAL does not honour the busy timeout.
            is_busy = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if not is_busy or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)
    connection.exec_driver_sql("PRAGMA synchronous = FULL")
    connection.info["fsm_prepared"] = True

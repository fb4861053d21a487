"""Statements and batches of rows, as SQLite takes them."""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from fsm_engine.clock import Clock, Micros
from fsm_engine.store.db.batches import Batch
from fsm_engine.store.db.database import Fence, Horizon, Row, Transaction
from fsm_engine.store.db.vault import Vault

_MOST_ROWS = 64
_VERBS = ("INSERT", "UPDATE", "DELETE")


class SqliteTransaction(Transaction):
    """Rows are written many to a statement.

    With `executemany` the driver would give up Python's lock for each row, and while a step computes, getting
    it back takes 5 ms.
    """

    dialect = sqlite.dialect()
    driver_error = sqlite3.Error

    def __init__(self, connection: sa.Connection, clock: Clock | None, vault: Vault) -> None:
        super().__init__(connection, clock, vault)
        self.driver: Any = connection.connection.driver_connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self.driver.execute(sql, parameters)

    @staticmethod
    @cache
    def _worded(write: str) -> str:
        """An error rolls back all the transaction, so SQLite need keep no journal to undo the one statement."""
        return re.sub("^(INSERT|UPDATE)", r"\1 OR FAIL", write)

    def _is_about_rows(self, error: Exception) -> bool:
        is_fence = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_CONSTRAINT_TRIGGER
        return isinstance(error, sqlite3.IntegrityError | sqlite3.DataError) and not is_fence

    def _database_time(self) -> Micros:
        # The database is a file on this host, so its clock is this host's.
        return time.time_ns() // 1000

    def _batches(self, table: sa.Table, rows: Sequence[Row]) -> Iterator[Batch]:
        """Each has a power of two of the rows, so that a few prepared statements serve for any number."""
        first = 0
        while first < len(rows):
            size = min(1 << (len(rows) - first).bit_length() - 1, _MOST_ROWS)
            cells: list[Any] = []
            for row in rows[first : first + size]:
                cells += row.values()
            yield tuple(rows[0]), _values(len(rows[0]), size), cells
            first += size

    def _lock_unchanged(self, table: sa.Table, expected: list[Row]) -> set[int]:
        missed = set()
        for fields, source, parameters in self._batches(table, expected):
            for (key,) in self._query(_changed(table, fields, source), parameters):
                missed.add(key)
        return missed

    def take_turn(self, role: str) -> None:
        """A writer already excludes all others."""

    def horizon(self, table: sa.Table, earlier: Horizon) -> Horizon:
        # With one writer at a time, rows are numbered in the order of their commits.
        last = max(self._query(f"SELECT max(seq) FROM {table.name}", ())[0][0] or 0, earlier.last)
        return Horizon(last, last)

    def draw_numbers(self, table: sa.Table, count: int) -> list[int]:
        first = self.last_number(table) + 1
        return list(range(first, first + count))

    def last_number(self, table: sa.Table) -> int:
        remembered = "(SELECT seq FROM sqlite_sequence WHERE name = ?)"
        query = f"SELECT coalesce({remembered}, (SELECT max(rowid) FROM {table.name}), 0)"
        return int(self._query(query, [table.name])[0][0])

    def set_last_number(self, table: sa.Table, number: int) -> None:
        if table.dialect_options["sqlite"]["autoincrement"]:
            self._execute("DELETE FROM sqlite_sequence WHERE name = ?", [table.name])
            self._execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table.name, number])

    def shut_out_others(self, tables: Sequence[sa.Table], *, readers_too: bool = False) -> None:
        """A writer already excludes all others, and no reader goes on to write."""

    def add_fence(self, fence: Fence, table: sa.Table, column: str = "", unless_it_begins: str = "") -> None:
        when = f"WHEN substr(NEW.{column}, 1, 1) <> char({ord(unless_it_begins)})" if column else ""
        for verb in ["INSERT", f"UPDATE OF {column}"] if column else _VERBS:
            self._execute(
                f"CREATE TRIGGER IF NOT EXISTS {table.name}_{fence.name}_{column}_{verb.split()[0].lower()}"
                f" BEFORE {verb} ON {table.name} {when} BEGIN SELECT RAISE(ABORT, '{fence.message}'); END",
                (),
            )

    def remove_fence(self, fence: Fence, table: sa.Table) -> None:
        for verb in _VERBS:
            self._execute(f"DROP TRIGGER IF EXISTS {table.name}_{fence.name}__{verb.lower()}", ())


class SqliteGuest(SqliteTransaction):
    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self.connection.exec_driver_sql(sql, tuple(parameters))


@cache
def _values(width: int, height: int) -> str:
    return "VALUES " + ", ".join([f"({', '.join('?' * width)})"] * height)


@cache
def _changed(table: sa.Table, fields: tuple[str, ...], source: str) -> str:
    same = " AND ".join(f"{field} IS column{at}" for at, field in enumerate(fields, 1))
    return f"SELECT column1 FROM ({source}) WHERE NOT EXISTS (SELECT 1 FROM {table.name} WHERE {same})"

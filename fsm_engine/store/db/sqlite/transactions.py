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
from fsm_engine.store.db.database import Horizon, Row, Transaction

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

    @staticmethod
    @cache
    def _worded(write: str) -> str:
        """An error rolls back all the transaction, so SQLite need keep no journal to undo the one statement."""
        return re.sub("^(INSERT|UPDATE)", r"\1 OR FAIL", write)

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

    def horizon(self, table: sa.Table) -> Horizon:
        # With one writer at a time, rows are numbered in the order of their commits.
        return Horizon(table.c.seq, (self.run(sa.select(sa.func.max(table.c.seq))).scalar() or 0) + 1)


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

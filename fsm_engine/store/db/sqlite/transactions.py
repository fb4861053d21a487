"""Statements and batches of rows, as SQLite takes them."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from fsm_engine.clock import Clock, Micros
from fsm_engine.store.db.database import Collision, Horizon, Row, Transaction, compiled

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

    def fetch(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        query = compiled(constant, self.dialect)
        rows: list[Any] = self._execute(query.sql, query.values(parameters)).fetchall()
        return rows

    def change(self, constant: sa.ClauseElement, **parameters: Any) -> None:
        statement = compiled(constant, self.dialect)
        self._execute(statement.sql, statement.values(parameters))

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
            found.update(self._execute(_insert(table, fields, count) + if_absent, cells).fetchall())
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


class SqliteGuest(SqliteTransaction):
    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self.connection.exec_driver_sql(sql, tuple(parameters))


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

"""The statements that write many rows at once. The two databases differ only in how the rows get there."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

Row = dict[str, Any]

FINDS = "where_"
"""In an update or a delete, a field with this before a column's name finds the row. Any others are set."""


class Write(Struct):
    """Rows with the same fields, in the same order. The first field says whose row it is."""

    statement: Callable[[sa.Table, tuple[str, ...], str], str]
    """One of the functions below."""
    table: sa.Table
    rows: list[Row]


Batch = tuple[tuple[str, ...], str, Sequence[Any]]
"""Fields, a query that gives the rows, and its parameters. The query names its columns column1, column2, ..."""


@cache
def insert(table: sa.Table, fields: tuple[str, ...], source: str) -> str:
    return f"INSERT INTO {table.name} ({', '.join(fields)}) {source}"


@cache
def upsert(table: sa.Table, fields: tuple[str, ...], source: str) -> str:
    key = table.primary_key.columns.keys()
    rest = ", ".join(f"{field} = excluded.{field}" for field in fields if field not in key)
    return f"{insert(table, fields, source)} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {rest}"


@cache
def update(table: sa.Table, fields: tuple[str, ...], source: str) -> str:
    pairs = {field: f"{field.removeprefix(FINDS)} = given.column{at}" for at, field in enumerate(fields, 1)}
    found = " AND ".join(pairs.pop(field) for field in fields if field.startswith(FINDS))
    return f"UPDATE {table.name} SET {', '.join(pairs.values())} FROM ({source}) AS given WHERE {found}"


@cache
def delete(table: sa.Table, fields: tuple[str, ...], source: str) -> str:
    columns = ", ".join(field.removeprefix(FINDS) for field in fields)
    return f"DELETE FROM {table.name} WHERE ({columns}) IN (SELECT * FROM ({source}) AS given)"

"""The text of PostgreSQL's writes. The rows for a table travel as one JSON document, so a batch is one statement.

All that a worker's round writes is one statement too. With its lists of columns cut short, it reads:

    WITH missed AS (
        SELECT ARRAY(
            SELECT column1 FROM (...the instances as they were read...) AS given WHERE NOT EXISTS (
                SELECT FROM fsm_instances WHERE uid = column1 AND version = column2 ... FOR UPDATE SKIP LOCKED
            )
        ) AS owners
    ),
    write0 AS (UPDATE fsm_instances SET ... FROM (...its rows, but for those of the missed...) ...),
    write1 AS (INSERT INTO fsm_audit ... likewise),
    write2 AS (INSERT INTO fsm_checkpoints ... likewise)
    SELECT ...the time..., owners FROM missed
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count

import sqlalchemy as sa

from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import FINDS

Shape = tuple[Callable[[sa.Table, tuple[str, ...], str], str], sa.Table, tuple[str, ...]]
"""A write without its rows: its statement, its table and its fields."""

DIALECT = sa.create_mock_engine("postgresql+psycopg://", print, paramstyle="numeric_dollar").dialect
CHANNEL = "fsm_engine"
# now() would be frozen at the start of the transaction.
NOW = "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)"


@cache
def rows(table: sa.Table, fields: tuple[str, ...], place: int = 1, owner: str | None = None) -> str:
    """The query for the document that is parameter number `place`. `owner` stands in for its first field."""
    types = [table.c[field.removeprefix(FINDS)].type.compile(DIALECT) for field in fields]
    declared = ", ".join(f'"{field}" {type}' for field, type in zip(fields, types, strict=True))
    cells = [owner or f"records.{fields[0]}", *(f"records.{field}" for field in fields[1:])]
    columns = ", ".join(f"{cell} AS column{at}" for at, cell in enumerate(cells, 1))
    return f"SELECT {columns} FROM json_to_recordset(CAST(CAST(${place} AS text) AS json)) AS records ({declared})"


@cache
def write_if_unchanged(
    table: sa.Table, fields: tuple[str, ...], shapes: tuple[Shape, ...], notifies: bool, keyring: int | None
) -> str:
    """It takes a time that must have come, the expected rows, and the rows of each write."""
    same = " AND ".join(
        f"{field} {'IS NOT DISTINCT FROM' if table.c[field].nullable else '='} column{at}"
        for at, field in enumerate(fields, 1)
    )
    lock = f"SELECT FROM {table.name} WHERE {same} FOR UPDATE SKIP LOCKED"
    is_missed = f"NOT ({_may_write(1, keyring)}) OR NOT EXISTS ({lock})"
    missed = f"SELECT column1 FROM ({rows(table, fields, 2)}) AS given WHERE {is_missed}"

    def source(table: sa.Table, fields: tuple[str, ...], place: int) -> str:
        is_kept = f"records.{fields[0]} <> ALL (CAST((SELECT owners FROM missed) AS bigint[]))"
        return f"{rows(table, fields, place)} WHERE {is_kept}"

    parts = [f"missed AS (SELECT ARRAY({missed}) AS owners)", *_writes(shapes, source, count(3))]
    return f"WITH {', '.join(parts)} SELECT {NOW}, owners{_notification(notifies)} FROM missed"


@cache
def insert_owner(
    table: sa.Table,
    fields: tuple[str, ...],
    shapes: tuple[Shape, ...],
    notifies: bool,
    keyring: int | None,
    unless: str,
    taken: int,
) -> str:
    """After the `taken` parameters of `unless`: a time that must have come, the row, and those of each write."""
    new = f"{rows(table, fields, taken + 2)} WHERE {_may_write(taken + 1, keyring)} AND NOT EXISTS ({unless})"

    def source(table: sa.Table, fields: tuple[str, ...], place: int) -> str:
        return f"{rows(table, fields, place, '(SELECT uid FROM owner)')} WHERE EXISTS (SELECT FROM owner)"

    owner = f"owner AS ({batches.insert(table, fields, new)} ON CONFLICT (id) DO NOTHING RETURNING uid)"
    parts = [owner, *_writes(shapes, source, count(taken + 3))]
    return f"WITH {', '.join(parts)} SELECT {NOW}, (SELECT uid FROM owner){_notification(notifies)}"


def _may_write(place: int, keyring: int | None) -> str:
    """The time in that parameter has come, and an encrypted database's keyring is still at that version."""
    has_keys = "" if keyring is None else f" AND EXISTS (SELECT FROM fsm_keyring WHERE version = {keyring})"
    return f"{NOW} >= ${place}{has_keys}"


def _writes(
    shapes: tuple[Shape, ...], source: Callable[[sa.Table, tuple[str, ...], int], str], places: Iterator[int]
) -> Iterator[str]:
    for at, (statement, table, fields) in enumerate(shapes):
        query = source(table, fields, next(places))
        # The parts of a statement run in no set order, unless one reads another's result.
        is_awaited = at + 1 < len(shapes) and shapes[at + 1][1] is table
        if at and shapes[at - 1][1] is table:
            query += f" AND (SELECT count(*) FROM write{at - 1}) >= 0"
        yield f"write{at} AS ({statement(table, fields, query)}{' RETURNING 1' if is_awaited else ''})"


def _notification(notifies: bool) -> str:
    return f", pg_notify('{CHANNEL}', '')" if notifies else ""

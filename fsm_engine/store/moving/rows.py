"""Carrying rows over as they are stored, sealed ones too, and comparing two tables."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from fsm_engine.limits import BATCH_BYTES
from fsm_engine.store.budget import each_row
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.moving.moves import TABLES
from fsm_engine.store.tables import KEYRING

_ROWS_AT_ONCE = 2_000


class Summary(NamedTuple):
    """It does not depend on the order of the rows, which differs between databases."""

    rows: int
    digest: int


def count(transaction: Transaction, table: sa.Table) -> int:
    return int(transaction.run(sa.select(sa.func.count()).select_from(table)).scalar_one())


def first_in_use(transaction: Transaction) -> str | None:
    """The name of a table that has rows. A keyring alone is only the trace of having been opened."""
    in_use = (each for each in TABLES if each is not KEYRING and transaction.run(sa.select(each).limit(1)).first())
    return next((table.name for table in in_use), None)


def empty(transaction: Transaction, table: sa.Table) -> None:
    transaction.run(table.delete())


def carry(source: Transaction, target: Transaction, table: sa.Table, progress: Callable[[int], object]) -> Summary:
    """Returns the summary of what it read."""

    def take(rows: list[Row]) -> None:
        target.insert(table, rows)
        progress(len(rows))

    summary = _walk(source, table, take)
    # Or a key that was given out to a row that is gone would be given out again.
    if table.autoincrement_column is not None:
        target.set_last_number(table, source.last_number(table))
    target.refresh_statistics(table)
    return summary


def summarise(transaction: Transaction, table: sa.Table, progress: Callable[[int], object]) -> Summary:
    return _walk(transaction, table, lambda rows: progress(len(rows)))


def _walk(transaction: Transaction, table: sa.Table, take: Callable[[list[Row]], object]) -> Summary:
    rows = digest = 0
    for batch in _batches(transaction, table):
        rows += len(batch)
        digest += sum(int.from_bytes(hashlib.sha256(text).digest()) for _, text in batch)
        take([row for row, _ in batch])
    return Summary(rows, digest)


def _batches(transaction: Transaction, table: sa.Table) -> Iterator[list[tuple[Row, bytes]]]:
    names, key = [str(name) for name in table.c.keys()], table.primary_key.columns.keys()  # noqa: SIM118
    texts = [each.name for each in table.c if isinstance(each.type, sa.Text) and not each.primary_key]
    batch, size = list[tuple[dict[str, Any], bytes]](), 0
    for row in each_row(transaction, sa.select(table), texts=texts, key=key):
        text = orjson.dumps(cells := tuple(row))
        batch.append((dict(zip(names, cells, strict=True)), text))
        size += len(text)
        if len(batch) == _ROWS_AT_ONCE or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

"""Reading rows that may be large, no more than about so many bytes at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from fsm_engine.limits import BATCH_BYTES
from fsm_engine.store.db.database import Transaction

Item = TypeVar("Item")

_ROWS_AT_ONCE = 2_000


class Slice(NamedTuple, Generic[Item]):
    items: list[Item]
    has_more: bool


def first_rows(
    transaction: Transaction,
    query: sa.Select[Any],
    most: int,
    *,
    texts: Sequence[str],
    key: Sequence[str],
    descending: bool = False,
    **parameters: Any,
) -> Slice[sa.Row[Any]]:
    """Up to `most` rows, ending with the one whose `texts` use up the budget. The query is ordered by `key`."""
    # One more than is asked for shows whether others follow.
    query, found, left = query.limit(most + 1), list[sa.Row[Any]](), BATCH_BYTES
    places = [query.selected_columns.keys().index(name) for name in texts]
    if texts and not reads_on_demand(transaction):
        query = _blank_past_the_budget(query, texts, key, descending)
    with transaction.run(query, **parameters) as rows:
        for row in rows:
            if left <= 0 or len(found) == most:
                return Slice(found, True)
            found.append(row)
            left -= sum(len(text if text.isascii() else text.encode()) for at in places if (text := row[at]))
    return Slice(found, False)


def each_row(
    transaction: Transaction, query: sa.Select[Any], *, texts: Sequence[str], key: Sequence[str], **parameters: Any
) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    """All of them, in the order of `key`, which is unique."""
    columns = [query.selected_columns[name] for name in key]
    query = rest = query.order_by(*columns)
    while True:
        rows, has_more = first_rows(transaction, rest, _ROWS_AT_ONCE, texts=texts, key=key, **parameters)
        yield from rows
        if not has_more:
            return
        last = (sa.literal(getattr(rows[-1], column.name), column.type) for column in columns)
        rest = query.where(sa.tuple_(*columns) > sa.tuple_(*last))


def reads_on_demand(transaction: Transaction) -> bool:
    """SQLite reads a row only when asked for it, but must read a text to measure it.

    PostgreSQL sends every row at once, but measures a text without reading it.
    """
    return transaction.dialect.name == "sqlite"


def _blank_past_the_budget(
    query: sa.Select[Any], texts: Sequence[str], key: Sequence[str], descending: bool
) -> sa.Select[Any]:
    # As text, since building it from parts would take longer than a page takes to read.
    order = ", ".join(f'"{name}" DESC' if descending else f'"{name}"' for name in key)
    size = " + ".join(f'coalesce(octet_length("{name}"), 0)' for name in texts)
    earlier = f"sum({size}) OVER (ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    columns = ", ".join(
        f'CASE WHEN coalesce({earlier}, 0) < {BATCH_BYTES} THEN "{name}" END AS "{name}"'
        if name in texts
        else f'"{name}"'
        for name in query.selected_columns.keys()  # noqa: SIM118
    )
    return sa.select(sa.text(columns)).select_from(query.subquery()).order_by(sa.text(order))

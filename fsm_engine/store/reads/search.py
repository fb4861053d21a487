"""What the searches of instances, audit records and alerts share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import LABELS
from fsm_engine.support.text import spellings

Filter = Mapping[str, Any]
"""Each name is a row of that search's `Conditions`, or a column that must have the value. None is left out."""
Within = frozenset[str] | None
"""The processes that a reader may see, or None for all. Every search takes it as the filter "processes"."""
Condition = sa.ColumnElement[bool]
Conditions = Mapping[str, Callable[[Any], Condition]]
Columns = Sequence[sa.ColumnElement[Any]]
Place = tuple[int, ...]
"""What an item is sorted by. A page begins after a place, and zero is before the first item."""


def conditions(filter: Filter, table: sa.Table, known: Conditions) -> list[Condition]:
    given = ((name, value) for name, value in filter.items() if value is not None)
    return [known[name](value) if name in known else table.c[name] == value for name, value in given]


def spelt(column: sa.ColumnElement[str], text: str) -> Condition:
    return _one_of(column, spellings(text))


def _one_of(column: sa.ColumnElement[str], texts: Sequence[str]) -> Condition:
    return column.in_(texts) if len(texts) > 1 else column == texts[0]


def as_stored(transaction: Transaction, filter: Filter) -> dict[str, Any]:
    """With its tenant and its labels as their columns have them. Each label is its names and its values."""
    digest, stored = transaction.vault.digest, dict(filter)
    if filter.get("tenant") or filter.get("labels"):
        transaction.vault.before_searching(transaction)
    if tenant := filter.get("tenant"):
        stored["tenant"] = digest(tenant)
    if "labels" in filter:
        stored["labels"] = [
            [[*map(digest, spellings(text))] for text in pair] for pair in filter["labels"].items()
        ]
    return stored


def labelled(labels: Sequence[Sequence[Sequence[str]]]) -> list[sa.Select[Any]]:
    """For each label of `as_stored`, the uids of those that have it."""
    c = LABELS.c
    return [
        sa.select(c.instance_uid).where(_one_of(c.name, names), _one_of(c.value, values))
        for names, values in labels
    ]


def page(
    query: sa.Select[Any],
    key: Columns,
    after: Place | None,
    size: int | None,
    newest_first: bool,
    by: Columns = (),
) -> sa.Select[Any]:
    """`key` gives an item's place. `by` is a quicker way to the same order, if there is one."""
    if after and any(after):
        place, last = sa.tuple_(*key), sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in after[: len(key)]))
        query = query.where(place < last if newest_first else place > last)
    return query.order_by(*(column.desc() if newest_first else column for column in by or key)).limit(size)

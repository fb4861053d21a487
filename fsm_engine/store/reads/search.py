"""What the searches of instances, audit records and alerts share."""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

Filter = Mapping[str, Any]
"""Each name is a row of that search's `Conditions`, or a column that must have the value. None is left out."""
Condition = sa.ColumnElement[bool]
Conditions = Mapping[str, Callable[[Any], Condition]]
Place = tuple[int, ...]
"""What an item is sorted by; a cursor has room for two values. The next page begins after the last item's."""


def conditions(filter: Filter, table: sa.Table, known: Conditions) -> list[Condition]:
    given = ((name, value) for name, value in filter.items() if value is not None)
    return [known[name](value) if name in known else table.c[name] == value for name, value in given]


def page(
    query: sa.Select[Any], order: list[Any], after: Place | None, size: int | None, newest_first: bool
) -> sa.Select[Any]:
    if after:
        parts = (sa.literal(part, sa.BigInteger) for part in after[: len(order)])
        place, last = sa.tuple_(*order), sa.tuple_(*parts)
        query = query.where(place < last if newest_first else place > last)
    return query.order_by(*(column.desc() if newest_first else column for column in order)).limit(size)

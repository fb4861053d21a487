"""The events that wait for an instance, or have waited in vain."""

from typing import Any

import sqlalchemy as sa

from fsm_engine.models import EarlyEvent, model_of
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Conditions, Filter, Place
from fsm_engine.store.tables import EARLY_EVENTS

_c = EARLY_EVENTS.c


def _matching(transaction: Transaction, filter: Filter) -> sa.Select[Any]:
    has_lapsed = _c.lapses_at <= transaction.now
    known: Conditions = {"lapsed": lambda is_so: has_lapsed if is_so else ~has_lapsed, "processes": _c.process.in_}
    return sa.select(EARLY_EVENTS).where(*search.conditions(filter, EARLY_EVENTS, known))


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool
) -> Slice[tuple[Place, EarlyEvent]]:
    query = search.page(_matching(transaction, filter), [_c.id], after, size, newest_first)
    rows, has_more = first_rows(
        transaction, query, size, texts=["data", "note"], key=["id"], descending=newest_first
    )
    return Slice([((row.id, 0), _shown(transaction, row)) for row in rows], has_more)


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(_matching(transaction, filter).with_only_columns(_c.id).limit(limit))


def _shown(transaction: Transaction, row: sa.Row[Any]) -> EarlyEvent:
    lapsed = row.lapses_at <= transaction.now
    texts = {name: transaction.words(getattr(row, name), 0) for name in ("value", "key", "note")}
    return model_of(EarlyEvent, row._asdict() | texts | {"data": transaction.value(row.data, 0), "lapsed": lapsed})

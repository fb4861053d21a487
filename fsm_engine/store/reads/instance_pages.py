"""Pages of the instances that match a filter, in the order they were started, and bounded by bytes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.reads import filters, instance_search
from fsm_engine.store.reads.search import Filter, Place
from fsm_engine.store.tables import INSTANCES
from fsm_engine.store.writes import contexts
from fsm_engine.store.writes.instances import BY_UIDS, bare_snapshot

Found = TypeVar("Found")

_c = INSTANCES.c
_PAGE_SIZE = 100
_NAMES = sa.select(_c.uid, _c.id, _c.version).where(among(_c.uid, "uids"))


def page_after(
    transaction: Transaction,
    filter: Filter,
    after: Place | None,
    size: int,
    newest_first: bool = False,
    only: Sequence[str] | None = None,
) -> Slice[Snapshot]:
    """`only` names the values to read, if not all are needed."""
    uids = instance_search.uids_after(transaction, filter, after, size + 1, newest_first)
    if not (uids and size):
        return Slice([], bool(uids))
    # A failed instance's progress holds a traceback.
    query = BY_UIDS.order_by(_c.uid.desc() if newest_first else _c.uid)
    rows, _ = first_rows(
        transaction, query, size, texts=["progress"], key=["uid"], descending=newest_first, uids=uids[:size]
    )
    page = [bare_snapshot(transaction, row) for row in rows]
    if only is None:
        page = contexts.fill_first(transaction, page)
    elif only:
        page = contexts.fill_first_with(transaction, page, only)
    return Slice(page, len(page) < len(uids))


def still_matching(
    transaction: Transaction, filter: Filter, uids: Collection[int], *, locks: bool
) -> list[Snapshot]:
    """Bare. One that was changed while its lock was waited for is judged as it is now."""
    query = filters.page_query({**filter, "uids": uids}, None, None)
    return [
        bare_snapshot(transaction, row)
        for row in transaction.run(query.with_for_update(of=INSTANCES) if locks else query)
    ]


def gather(
    database: Database, filter: Filter, look: Callable[[Transaction, list[Snapshot]], Iterable[Found]]
) -> list[Found]:
    """What `look` finds in each page. Each has a transaction of its own, so workers may run meanwhile."""
    found, last_uid = list[Found](), 0
    while True:
        with database.read() as transaction:
            page, has_more = page_after(transaction, filter, (last_uid,), _PAGE_SIZE)
            found += look(transaction, page) if page else ()
        if not has_more:
            return found
        last_uid = page[-1].uid


def names(transaction: Transaction, uids: Collection[int]) -> list[tuple[int, str, int]]:
    """The uid, id and version of each, in order."""
    return sorted(map(tuple, transaction.fetch(_NAMES, uids=uids))) if uids else []

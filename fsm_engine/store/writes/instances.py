"""Reading instances as snapshots."""

from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import ParentLink
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import phase_of
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import INSTANCES
from fsm_engine.store.writes import codec, contexts
from fsm_engine.store.writes.codec import UNREADABLE, WrittenByNewer
from fsm_engine.store.writes.instance_rows import VALUES_UNWRITTEN

_c = INSTANCES.c
_COLUMNS = _c.keys()
BY_IDS = sa.select(INSTANCES).where(among(_c.id, "ids"))
BY_UIDS = sa.select(INSTANCES).where(among(_c.uid, "uids"))
_LOCK_BY_ID = sa.select(INSTANCES).where(_c.id == sa.bindparam("id")).with_for_update()
LOCK_UNLESS_BUSY = BY_UIDS.with_for_update(skip_locked=True)
# In the order of their uids, as every transaction that waits for several instances must.
_LOCK = BY_UIDS.order_by(_c.uid).with_for_update()
_is_unfinished = _c.status.not_in(["completed", "cancelled"])
_ALL_CHILDREN = sa.select(INSTANCES).where(among(_c.parent_uid, "uids"), _c.root_uid.is_not(None))
_CHILDREN = _ALL_CHILDREN.where(_is_unfinished)


def by_ids(transaction: Transaction, ids: Collection[str]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(BY_IDS, ids=ids))


def by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(BY_UIDS, uids=uids)) if uids else []


def bare_by_uids(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return [bare_snapshot(transaction, row) for row in transaction.fetch(BY_UIDS, uids=uids)]


def bare_by_id(transaction: Transaction, id: str) -> Snapshot | None:
    return next((bare_snapshot(transaction, row) for row in transaction.fetch(BY_IDS, ids=[id])), None)


def lock(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return load(transaction, transaction.fetch(_LOCK, uids=uids))


def lock_bare(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    return [bare_snapshot(transaction, row) for row in transaction.fetch(_LOCK, uids=uids)]


def lock_by_id(transaction: Transaction, id: str) -> Snapshot | None:
    return next(iter(load(transaction, transaction.fetch(_LOCK_BY_ID, id=id))), None)


def children(transaction: Transaction, parents: Collection[int]) -> list[Snapshot]:
    """Bare, and without those that are detached."""
    return [bare_snapshot(transaction, row) for row in transaction.fetch(_ALL_CHILDREN, uids=parents)]


def unfinished_children(transaction: Transaction, parents: Collection[int], *, locks: bool) -> list[Snapshot]:
    """Bare."""
    query = (_CHILDREN.with_for_update() if locks else _CHILDREN).order_by(_c.uid)
    return [bare_snapshot(transaction, row) for row in transaction.run(query, uids=parents)]


def load(transaction: Transaction, rows: Iterable[Sequence[Any]]) -> list[Snapshot]:
    """Whole rows of the instance table, with their values."""
    found = [bare_snapshot(transaction, row) for row in rows]
    contexts.fill(transaction, found)
    return found


def can_spare_values(snapshot: Snapshot) -> bool:
    """A parent whose branches are under way is decided on again and again as they report.

    Its values may be as large as they are many, so they are left until a decision asks for them.
    """
    return bool(snapshot.progress.join and snapshot.progress.join.started)


def load_first(transaction: Transaction, rows: Sequence[Sequence[Any]], *, spare_values: bool) -> list[Snapshot]:
    """As `load`, but only as many as make a batch, by the size of their values."""
    found = [bare_snapshot(transaction, row) for row in rows]
    wanted = [each for each in found if not (spare_values and can_spare_values(each))]
    left = wanted[len(contexts.fill_first(transaction, wanted)) :]
    return list(takewhile(lambda each: each is not left[0], found)) if left else found


def values_of(transaction: Transaction, uid: int) -> dict[str, Any]:
    [whole] = by_uids(transaction, [uid])
    parts = (*VALUES_UNWRITTEN, "steps", "sizes", "sealed", "damage", "is_bare")
    return {name: getattr(whole, name) for name in parts}


def bare_snapshot(transaction: Transaction, row: Sequence[Any]) -> Snapshot:
    stored = dict(zip(_COLUMNS, row, strict=True))
    del stored["error_type"], stored["final_state"], stored["tenant_lane"]
    text, link, tenant = stored.pop("progress"), stored.pop("parent_link"), stored.pop("tenant_name")
    stored |= {"lease": stored.pop("lease_token"), "is_newer": stored.pop("format") > codec.FORMAT}
    progress = _readable(transaction, Progress, text, stored) or Progress(unreadable=text)
    stored["link"] = link and _readable(transaction, ParentLink, link, stored)
    if not stored["is_newer"] and (progress.unreadable is not None or (link and not stored["link"])):
        part = "what is stored of its parent" if progress.unreadable is None else "its stored progress"
        stored["damage"] = f"{part} cannot be read"
    if tenant:
        stored["tenant_key"] = stored["tenant"]
        try:
            stored["tenant"] = transaction.text(tenant, stored["uid"])
        except UNREADABLE:
            stored["damage"] = "its stored tenant cannot be read"
    phase = phase_of(stored.pop("status"), stored.pop("reason"), progress.is_cancelling)
    return Snapshot(**stored, phase=phase, progress=progress, input={}, is_bare=True)


def _readable(transaction: Transaction, kind: type[codec.Kind], sealed: str, stored: Row) -> codec.Kind | None:
    try:
        text = transaction.text(sealed, stored["uid"])
        return codec.load(kind, text)
    except WrittenByNewer:
        stored["is_newer"] = True
    except UNREADABLE:
        pass
    return None


def mark_awaited(transaction: Transaction, uid: int, until: int | None) -> None:
    """Like a heartbeat, this is a word between processes and no change to the instance."""
    transaction.run(INSTANCES.update().where(_c.uid == uid).values(awaited_until=until))

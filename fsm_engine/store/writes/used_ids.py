"""The ids that callers chose for instances which have since been deleted. Only a digest of each is kept."""

import hashlib
from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import INSTANCES, USED_IDS
from fsm_engine.store.writes import instances

_FIND = sa.select(USED_IDS.c.digest).where(among(USED_IDS.c.digest, "digests"))
_TO_KEEP = sa.select(INSTANCES.c.id).where(among(INSTANCES.c.uid, "uids"), INSTANCES.c.frees_id.is_(None))


def _digest(id: str) -> str:
    return hashlib.sha256(id.encode()).hexdigest()[:32]


def keep(transaction: Transaction, uids: Collection[int]) -> None:
    """Before these instances are deleted."""
    rows = [{"digest": _digest(id)} for (id,) in transaction.fetch(_TO_KEEP, uids=uids)]
    transaction.insert_absent(USED_IDS, rows, unique="digest", generated="digest")


def look_up(transaction: Transaction, ids: Collection[str]) -> tuple[list[Snapshot], set[str]]:
    """The instances that have these ids, and those of the ids that deleted instances had."""
    by_digest = {_digest(id): id for id in ids}
    # In this order, so that one which is being deleted just now is found in one place or the other.
    rows, used = transaction.fetch_each([instances.BY_IDS, _FIND], ids=ids, digests=by_digest)
    return instances.load(transaction, rows), {by_digest[digest] for (digest,) in used}

"""The ids that callers chose for instances which have since been deleted. Only digests are kept."""

import hashlib
import json
from collections.abc import Collection
from datetime import UTC, datetime
from decimal import Decimal
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import INSTANCES, USED_IDS
from fsm_engine.store.writes import contexts, instances
from fsm_engine.values import Value

_FIND = sa.select(USED_IDS).where(among(USED_IDS.c.digest, "digests"))
_TO_KEEP = sa.select(INSTANCES).where(among(INSTANCES.c.uid, "uids"), INSTANCES.c.frees_id.is_(None))
IS_TAKEN = sa.or_(
    sa.exists().where(INSTANCES.c.id == sa.bindparam("id")),
    sa.exists().where(USED_IDS.c.digest == sa.bindparam("digest")),
)
"""A statement sees one moment, so an instance that is just being deleted is found in one place or the other."""


class Use(NamedTuple):
    process: str
    revision: int
    input: str

    def had(self, transaction: Transaction, id: str, input: Value) -> bool:
        return self.input == transaction.vault.digest(digest_of([id, input]))


def keep(transaction: Transaction, uids: Collection[int]) -> None:
    """Before these instances are deleted."""
    waiting = [instances.bare_snapshot(transaction, row) for row in transaction.fetch(_TO_KEEP, uids=uids)]
    waiting.sort(key=attrgetter("uid"))
    rows = []
    while waiting:
        for each in (filled := contexts.fill_first_with(transaction, waiting, ["input", "first_input"])):
            rows.append(
                {
                    "digest": digest_of(each.id),
                    "process": each.process,
                    "revision": each.progress.first_revision or each.revision,
                    "input": digest_of([each.id, each.original_input]),
                }
            )
        del waiting[: len(filled)]
    transaction.insert_absent(USED_IDS, rows, unique="digest", generated="digest")


def look_up(transaction: Transaction, ids: Collection[str]) -> tuple[list[Snapshot], dict[str, Use]]:
    """The instances that have these ids, and by id the deleted ones that had them."""
    by_digest = {digest_of(id): id for id in ids}
    # In this order, so that one which is being deleted just now is found in one place or the other.
    existing, used = instances.by_ids(transaction, ids), transaction.fetch(_FIND, digests=by_digest)
    return existing, {by_digest[digest]: Use(*use) for digest, *use in used}


def digest_of(value: Value) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=_one_spelling)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _one_spelling(value: Value) -> str:
    if isinstance(value, Decimal):
        return str(value.as_integer_ratio())
    if isinstance(value, datetime) and value.tzinfo:
        return str(value - datetime.min.replace(tzinfo=UTC))
    return str(value)

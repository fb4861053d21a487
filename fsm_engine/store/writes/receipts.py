"""Receipts: the forms that were sent, so that each is carried out once and its outcome can be looked up."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import ERASED
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import INSTANCES, RECEIPT_ITEMS, RECEIPTS

_c, _items = RECEIPTS.c, RECEIPT_ITEMS.c
_STAYS_AFTER_AN_ERASURE = (
    "key",
    "command",
    "within",
    "is_done",
    "instance_id",
    "event",
    "state",
    "total",
    "actor",
)


class Stored(NamedTuple):
    body: str
    age: Micros
    """Since it was last heard of."""


def add(transaction: Transaction, key: str, digest: str, body: str, instance_id: str | None) -> bool:
    """False if the key has been used."""
    row = {"key": key, "digest": digest, "seen_at": transaction.now, "body": body, "instance_id": instance_id}
    return bool(transaction.insert_absent(RECEIPTS, [row], unique="key", generated="seen_at"))


def find(transaction: Transaction, key: str, *, locks: bool = False) -> Stored | None:
    query = sa.select(RECEIPTS).where(_c.key == key)
    row = transaction.run(query.with_for_update() if locks else query).first()
    return Stored(transaction.text(row.body, 0), transaction.now - row.seen_at) if row else None


def is_for(transaction: Transaction, key: str, digest: str) -> bool:
    """Whether that key was used for the very same form."""
    return bool(transaction.count(sa.select(_c.key).filter_by(key=key, digest=transaction.vault.digest(digest))))


def update(transaction: Transaction, key: str, body: str) -> None:
    """If an erasure has come meanwhile, the receipt does not get its values back."""
    if (stored := find(transaction, key, locks=True)) is None:
        return
    body = erased(body) if _fields(stored.body).get("is_erased") else body
    transaction.write(
        Write(batches.update, RECEIPTS, [{"where_key": key, "body": body, "seen_at": transaction.now}])
    )


def erased(body: str) -> str:
    """Without all that could quote an instance's values."""
    fields = _fields(body)
    left = {name: fields[name] for name in _STAYS_AFTER_AN_ERASURE if name in fields}
    troubles = {name: ERASED for name in ("refusal", "failure") if fields.get(name)}
    return json.dumps(left | troubles | {"is_erased": True})


def _fields(body: str) -> dict[str, Any]:
    with suppress(ValueError):
        return dict(json.loads(body))
    return {}


def add_items(transaction: Transaction, key: str, refusals: Mapping[int, str | None]) -> None:
    """By uid."""
    rows = [{"key": key, "instance_uid": uid, "refusal": why} for uid, why in refusals.items()]
    transaction.insert(RECEIPT_ITEMS, rows)
    transaction.run(RECEIPTS.update().where(_c.key == key).values(seen_at=transaction.now))


def uids(key: str, *, were_changed: bool) -> sa.Select[tuple[int]]:
    is_changed = _items.refusal.is_(None)
    return sa.select(_items.instance_uid).where(_items.key == key, is_changed if were_changed else ~is_changed)


def refusals(transaction: Transaction, key: str, most: int) -> dict[str, str]:
    """By id."""
    id = sa.select(INSTANCES.c.id).where(INSTANCES.c.uid == _items.instance_uid).scalar_subquery()
    query = uids(key, were_changed=False).add_columns(id, _items.refusal).order_by(_items.instance_uid)
    return {id: transaction.words(why, uid) for uid, id, why in transaction.run(query.limit(most))}


def forget_one(transaction: Transaction, before: Micros) -> bool:
    """One at a time, since each may have a great many items."""
    oldest = sa.select(_c.key).where(_c.seen_at < before).limit(1).with_for_update(skip_locked=True)
    if (key := transaction.run(oldest).scalar()) is not None:
        for table in RECEIPT_ITEMS, RECEIPTS:
            transaction.run(table.delete().where(table.c.key == key))
    return key is not None


def has_any(transaction: Transaction, before: Micros) -> bool:
    return bool(transaction.run(sa.select(sa.exists().where(_c.seen_at < before))).scalar())

"""What `send_to` stores: its keys, and the events that came before their instance."""

import hashlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.indexing import digest_of
from fsm_engine.machine.instance import Event
from fsm_engine.machine.reader import Early
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import ALERTS, EARLY_EVENTS, IDENTIFIER_KEYS, row_of
from fsm_engine.values import encode

_c, _k = EARLY_EVENTS.c, IDENTIFIER_KEYS.c
_now = sa.bindparam("now", type_=sa.BigInteger)
_KEY = sa.select(_k.expires_at, _k.taker_uid).where(_k.digest == sa.bindparam("digest"))
_FORGET_KEY = IDENTIFIER_KEYS.delete().where(_k.digest == sa.bindparam("digest"), _k.expires_at <= _now)
_WAITING = sa.select(EARLY_EVENTS).where(_c.digest == sa.bindparam("digest"), _c.lapses_at + 0 > _now)
_COUNT = sa.select(sa.func.count()).where(_c.process == sa.bindparam("process"), _c.lapses_at > _now)
_REMOVE = (
    EARLY_EVENTS.delete().where(among(_c.id, "ids")).returning(*(column for column in _c if column.name != "data"))
)
_LAPSED = sa.select(_c.id, _c.process, _c.identifier, _c.event, _c.lapses_at).where(
    _c.alerted_at.is_(None), _c.lapses_at <= _now
)


def digest_of_key(value_digest: str, event: str, key: str) -> str:
    return hashlib.sha256(f"{value_digest}/{event}/{key}".encode()).hexdigest()[:32]


def use_key(
    transaction: Transaction, digest: str, until: Micros, taker_uid: int | None
) -> tuple[bool, int | None]:
    """Whether it is new, and who was given its event. It waits for a repeat that has not committed yet."""
    row = {"digest": digest, "expires_at": until, "taker_uid": taker_uid}
    if transaction.insert_absent(IDENTIFIER_KEYS, [row], "digest", "expires_at"):
        return True, taker_uid
    stored = transaction.vault.digest(digest)
    for expires_at, earlier_taker in transaction.fetch(_KEY, digest=stored):
        if expires_at > transaction.now:
            return False, earlier_taker
    transaction.change(_FORGET_KEY, digest=stored, now=transaction.now)
    if not transaction.insert_absent(IDENTIFIER_KEYS, [row], "digest", "expires_at"):
        raise Collision("another caller used the key")
    return True, taker_uid


def add(transaction: Transaction, event: Event, **about: str) -> None:
    """The caller has the lock of its value."""
    given = {"event": event.name, "data": encode(event.data), "alerted_at": None}
    transaction.insert(EARLY_EVENTS, [row_of(EARLY_EVENTS, event, **given, **about)])


def count_waiting(transaction: Transaction, process: str) -> int:
    return int(transaction.fetch(_COUNT, process=process, now=transaction.now)[0][0])


def waiting_for(transaction: Transaction, digest: str) -> list[Early]:
    rows = transaction.run(_WAITING, digest=transaction.vault.digest(digest), now=transaction.now)
    return [Early(row.id, transaction.text(row.key, 0), _event(transaction, row)) for row in rows]


def _event(transaction: Transaction, row: sa.Row[Any]) -> Event:
    data, note = transaction.value(row.data, 0), transaction.words(row.note, 0)
    return Event(row.event, data, row.actor, note, row.sent_at, row.lapses_at, identifier=row.identifier)


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    takers, keys = {id: each.after.uid for each in decisions for id in each.early_events_taken}, []
    for row in transaction.run(_REMOVE, ids=takers).all() if takers else ():
        value = digest_of(row.process, row.identifier, transaction.text(row.value, 0))
        key = digest_of_key(value, row.event, transaction.text(row.key, 0))
        keys.append({"where_digest": key, "taker_uid": takers[row.id]})
    transaction.write(Write(batches.update, IDENTIFIER_KEYS, keys))


def mark_lapsed(transaction: Transaction, most: int) -> Sequence[sa.Row[Any]]:
    """Those that have lapsed since the last call."""
    rows = transaction.run(_LAPSED.limit(most).with_for_update(skip_locked=True), now=transaction.now).all()
    transaction.update(EARLY_EVENTS, [{"where_id": row.id, "alerted_at": transaction.now} for row in rows])
    return rows


def keys_to_forget(now: Micros) -> sa.Select[tuple[str]]:
    return sa.select(_k.digest).where(_k.expires_at <= now)


def to_forget(before: Micros) -> sa.Select[tuple[int]]:
    """Those whose alerts were closed by then."""
    closed = sa.select(ALERTS.c.episode).where(
        ALERTS.c.instance_uid.is_(None), ALERTS.c.kind == "unmatched_event", ALERTS.c.resolved_at < before
    )
    return sa.select(_c.id).where(_c.alerted_at < before, _c.id.in_(closed))

"""What `send_to` stores: its keys, and the events that came before their instance."""

import hashlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Event
from fsm_engine.machine.reader import Early
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import ALERTS, EARLY_EVENTS, IDENTIFIER_KEYS, row_of
from fsm_engine.values import decode, encode

_c, _k = EARLY_EVENTS.c, IDENTIFIER_KEYS.c
_now = sa.bindparam("now", type_=sa.BigInteger)
_KEY = sa.select(_k.expires_at, _k.taker_uid).where(_k.digest == sa.bindparam("digest"))
_FORGET_KEY = IDENTIFIER_KEYS.delete().where(_k.digest == sa.bindparam("digest"), _k.expires_at <= _now)
_WAITING = sa.select(EARLY_EVENTS).where(_c.digest == sa.bindparam("digest"), _c.lapses_at + 0 > _now)
_COUNT = sa.select(sa.func.count()).where(_c.process == sa.bindparam("process"), _c.lapses_at > _now)
_REMOVE = EARLY_EVENTS.delete().where(among(_c.id, "ids")).returning(_c.id, _c.digest, _c.event, _c.key)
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
    for expires_at, earlier_taker in transaction.fetch(_KEY, digest=digest):
        if expires_at > transaction.now:
            return False, earlier_taker
    transaction.change(_FORGET_KEY, digest=digest, now=transaction.now)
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
    return [
        Early(row.id, row.key, _event(row))
        for row in transaction.run(_WAITING, digest=digest, now=transaction.now)
    ]


def _event(row: sa.Row[Any]) -> Event:
    data, times = decode(row.data), (row.sent_at, row.lapses_at)
    return Event(row.event, data, row.actor, row.note, *times, identifier=row.identifier)


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    takers = {id: each.after.uid for each in decisions for id in each.early_events_taken}
    keys = [
        {"where_digest": digest_of_key(*key), "taker_uid": takers[id]}
        for id, *key in (transaction.fetch(_REMOVE, ids=takers) if takers else ())
    ]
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

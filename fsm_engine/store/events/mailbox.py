"""Kept events, and the keys of all events that had one."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Event
from fsm_engine.store.budget import first_rows
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.tables import EVENT_KEYS, MAILBOX, row_of
from fsm_engine.values import Value, encode

_SMALL = 1_000
_of_instance = MAILBOX.c.instance_uid == sa.bindparam("uid")
_KEPT = sa.select(MAILBOX).where(_of_instance).order_by(MAILBOX.c.version)
_if_small = sa.case((sa.func.length(sa.func.substr(MAILBOX.c.data, 1, _SMALL + 1)) <= _SMALL, MAILBOX.c.data))
_KEPT_IF_SMALL = _KEPT.with_only_columns(
    *(column for column in MAILBOX.c if column.name != "data"), _if_small.label("data")
)
_DATA = sa.select(MAILBOX.c.data).where(_of_instance, MAILBOX.c.version == sa.bindparam("kept_at"))
_REMOVE = MAILBOX.delete().where(_of_instance, MAILBOX.c.version == sa.bindparam("kept_at"))


def kept(transaction: Transaction, uid: int) -> list[Event]:
    """Oldest first."""
    return [_event(transaction, row) for row in transaction.run(_KEPT, uid=uid)]


def kept_if_small(transaction: Transaction, uid: int) -> list[tuple[Event, bool]]:
    """Each with whether it is whole. One that is large comes with no data."""
    return [(_event(transaction, row), row.data is not None) for row in transaction.run(_KEPT_IF_SMALL, uid=uid)]


def data_of(transaction: Transaction, uid: int, version: int) -> dict[str, Value]:
    [(text,)] = transaction.fetch(_DATA, uid=uid, kept_at=version)
    data: dict[str, Value] = transaction.value(text, uid)
    return data


def oldest_kept(transaction: Transaction, uid: int, most: int) -> list[Event]:
    """They are fewer than `most` if they are large."""
    rows, _ = first_rows(transaction, _KEPT, most, texts=["data", "note"], key=["version"], uid=uid)
    return [_event(transaction, row) for row in rows]


def _event(transaction: Transaction, row: sa.Row[Any]) -> Event:
    data = {} if row.data is None else transaction.value(row.data, row.instance_uid)
    note = transaction.words(row.note, row.instance_uid)
    place = row.version, row.instance_uid, row.identifier
    return Event(row.name, data, row.actor, note, row.sent_at, row.lapses_at, *place)


def has_key(transaction: Transaction, uid: int, event: str, *keys: str) -> bool:
    stored = {f"key{at}": transaction.vault.digest(key) for at, key in enumerate(keys)}
    return bool(keys and transaction.fetch(_any_key(len(keys)), uid=uid, event=event, **stored))


@cache
def _any_key(count: int) -> sa.CompoundSelect[Any]:
    """A lookup for each: given a list, PostgreSQL reads every key that the instance has for the event."""
    c = EVENT_KEYS.c
    of_event = sa.select(c.key).where(c.instance_uid == sa.bindparam("uid"), c.name == sa.bindparam("event"))
    return sa.union_all(*(of_event.where(c.key == sa.bindparam(f"key{at}")) for at in range(count)))


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    added, keys, gone = [], [], []
    for decision in decisions:
        uid = decision.after.uid
        added += [row_of(MAILBOX, each, instance_uid=uid, data=encode(each.data)) for each in decision.events_kept]
        keys += [{"instance_uid": uid, "name": name, "key": key} for name, key in decision.event_keys]
        # A new instance had no uid when it kept them.
        gone += [{"uid": event.holder or uid, "kept_at": event.version} for event in decision.events_gone]
    transaction.insert(MAILBOX, added)
    transaction.insert(EVENT_KEYS, keys)
    if gone and transaction.connection.execute(_REMOVE, gone).rowcount < len(gone):
        raise Collision("another instance of the tree took the event")

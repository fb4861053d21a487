"""A row for each feed."""

from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.store.db.database import Horizon, Transaction
from fsm_engine.store.reads.search import Place
from fsm_engine.store.tables import FEED_MEMBERS, FEEDS

_c = FEEDS.c
_ALL = sa.select(FEEDS).order_by(_c.name)
_NAMED = sa.select(FEEDS).where(_c.name == sa.bindparam("name"))
_NO_FAILURE = {"failures": 0, "retry_at": None, "error_type": None, "error": None}


class Bookmark(msgspec.Struct, frozen=True, array_like=True):
    """A reader's place. The log is read in windows, each with what was committed between two horizons.

    So a record that commits late is in a later window. Within one, records go by time, which keeps each instance's
    in order. All up to `seen` are handled, and of the window up to `horizon`, those up to `after`.
    """

    seen: Horizon = Horizon()
    horizon: Horizon = Horizon()
    after: Place | None = None
    """None once the whole window is handled."""


class StoredFeed(NamedTuple):
    name: str
    filter: dict[str, Any]
    place: Bookmark
    created_at: Micros
    is_subscribed: bool
    alert_after: Micros | None
    token: str | None
    reader: str | None
    leased_until: Micros
    offered: Bookmark | None
    failures: int
    retry_at: Micros | None
    error_type: str | None
    error: str | None
    missed: int

    @property
    def reads(self) -> dict[str, Any]:
        """Its filter, for a search."""
        return self.filter | {"feed": self.name}

    def behind_since(self, next_records_time: Micros) -> Micros:
        """A new feed is not to blame for the age of the log."""
        return max(next_records_time, self.created_at)

    @property
    def free_at(self) -> Micros:
        """When a new reader may take it."""
        return max(self.leased_until, self.retry_at or 0)


def stored(transaction: Transaction) -> list[StoredFeed]:
    return [_feed(transaction, row) for row in transaction.fetch(_ALL)]


def find(transaction: Transaction, name: str, *, locks: bool = False) -> StoredFeed | None:
    rows = transaction.run(_NAMED.with_for_update(), name=name) if locks else transaction.fetch(_NAMED, name=name)
    return next((_feed(transaction, row) for row in rows), None)


def _feed(transaction: Transaction, row: Any) -> StoredFeed:
    fields = dict(zip(StoredFeed._fields, row, strict=True))
    fields["filter"] = msgspec.json.decode(transaction.text(fields["filter"], 0))
    fields["error"] = transaction.words(fields["error"], 0)
    for name in "place", "offered":
        fields[name] = fields[name] and msgspec.json.decode(fields[name], type=Bookmark)
    return StoredFeed(**fields)


def add(transaction: Transaction, name: str, filter: dict[str, Any]) -> None:
    """Unless it exists."""
    row = {"name": name, "filter": _text(filter), "place": _text(Bookmark()), "created_at": transaction.now}
    row |= {"is_subscribed": False, "leased_until": 0, "failures": 0, "missed": 0}
    transaction.insert_absent(FEEDS, [row], unique="name", generated="created_at")


def set_terms(transaction: Transaction, name: str, alert_after: Micros | None, is_subscribed: bool) -> None:
    transaction.run(
        FEEDS.update().filter_by(name=name).values(alert_after=alert_after, is_subscribed=is_subscribed)
    )


def drop(transaction: Transaction, name: str) -> None:
    transaction.run(FEEDS.delete().where(_c.name == name))
    transaction.run(FEED_MEMBERS.delete().where(FEED_MEMBERS.c.feed == name))


def grant(transaction: Transaction, locked: StoredFeed, token: str, reader: str, until: Micros) -> None:
    """Whoever had it before can change nothing any more."""
    # The place is compared as text, so it is written as this code spells it.
    given = {"token": token, "reader": reader, "leased_until": until, **at(locked.place, has_moved=False)}
    transaction.run(FEEDS.update().where(_c.name == locked.name).values(given))


def change_if_held(
    transaction: Transaction, name: str, token: str, place: Bookmark, values: dict[str, Any]
) -> bool:
    """The one way that a place moves. False if the feed has another token by now, or is not at `place`."""
    is_held = _c.name == name, _c.token == token, _c.place == _text(place)
    return transaction.run(FEEDS.update().where(*is_held).values(values)).rowcount > 0


def set_lease(transaction: Transaction, name: str, token: str, until: Micros) -> None:
    """Unless it has been released meanwhile."""
    is_held = _c.name == name, _c.token == token, _c.leased_until > 0
    transaction.run(FEEDS.update().where(*is_held).values(leased_until=until))


def at(place: Bookmark, *, has_moved: bool) -> dict[str, Any]:
    """This and the next two give values for `change_if_held`."""
    return {"place": _text(place), "offered": None, **(_NO_FAILURE if has_moved else {})}


def offering(place: Bookmark) -> dict[str, Any]:
    return {"offered": _text(place)}


def failing(transaction: Transaction, failure: Failure, failures: int, retry_at: Micros) -> dict[str, Any]:
    error = transaction.vault.seal(failure.message, 0)
    return {"failures": failures, "retry_at": retry_at, "error_type": failure.type, "error": error}


def add_missed(transaction: Transaction, name: str, count: int) -> None:
    if count:
        transaction.run(FEEDS.update().where(_c.name == name).values(missed=_c.missed + count))


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""Creating feeds, and what an operator does to them."""

import logging
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput, InvalidTransition, NotFound, VersionConflict
from fsm_engine.models import Feed
from fsm_engine.runtime import arguments
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.feeds.feeds import StoredFeed
from fsm_engine.support.text import did_you_mean, listing

log = logging.getLogger("fsm_engine")

ALERT_AFTER = "15m"


class Terms(NamedTuple):
    """What a reader says of its feed."""

    name: str
    filter: dict[str, Any]
    """Without `since`, which only says where a new one begins."""
    alert_after: Micros | None
    is_subscribed: bool = False

    @classmethod
    def of(cls, name: object, filter: Mapping[str, Any], alert_after: object) -> "Terms":
        given = {key: sorted(each) if key == "processes" else each for key, each in filter.items() if each != {}}
        threshold = None if alert_after == "never" else arguments.duration(alert_after, "alert_after")
        return cls(arguments.feed_name(name), given, threshold)

    def require_same(self, feed: StoredFeed) -> None:
        stored = {key: each for key, each in feed.filter.items() if key != "since"}
        if differ := sorted(key for key in {*stored, *self.filter} if stored.get(key) != self.filter.get(key)):
            raise InvalidInput(
                f"the feed {self.name!r} exists with other filters, which differ in: {listing(differ)}. "
                "Give those that `fsm feeds` shows, choose another name, or drop that feed"
            )
        if feed.is_subscribed and not self.is_subscribed:
            raise InvalidInput(
                f"the feed {self.name!r} belongs to a subscription, whose handler would miss what another reads. "
                "Choose another name"
            )


def check(database: Database, terms: Terms) -> StoredFeed | None:
    """Raises InvalidInput if the name is taken on other terms. It only reads."""
    with database.read() as transaction:
        if known := feeds.find(transaction, terms.name):
            terms.require_same(known)
    return known


def ensure(database: Database, terms: Terms, since: object) -> None:
    def create(transaction: Transaction) -> None:
        start = {} if since is None else {"since": arguments.moment(since, "since", transaction.now)}
        feeds.add(transaction, terms.name, terms.filter | start)
        terms.require_same(find(transaction, terms.name, locks=True))
        feeds.set_terms(transaction, terms.name, terms.alert_after, terms.is_subscribed)

    known = check(database, terms)
    if known is None or (known.alert_after, known.is_subscribed) != (terms.alert_after, terms.is_subscribed):
        database.retry_until_done(create)


def find(transaction: Transaction, name: str, *, locks: bool = False) -> StoredFeed:
    if (feed := feeds.find(transaction, name, locks=locks)) is None:
        known = [each.name for each in feeds.stored(transaction)]
        raise NotFound(f"there is no feed {name!r}{did_you_mean(name, known)}")
    return feed


def all_shown(database: Database) -> list[Feed]:
    with database.read() as transaction:
        return [backlog.shown(transaction, each) for each in feeds.stored(transaction)]


def drop(database: Database, name: str, actor: str) -> None:
    database.retry_until_done(lambda each: feeds.drop(each, find(each, name, locks=True).name))
    log.info("%s has dropped the feed %r", actor, name)


def skip(database: Database, name: str, expected: tuple[str, int] | None, actor: str) -> tuple[str, int]:
    """It takes the token from any reader. Returns the instance and the version of the record."""

    def work(transaction: Transaction) -> tuple[str, int]:
        feed, token = find(transaction, name, locks=True), secrets.token_hex(16)
        if (head := backlog.head(transaction, feed)) is None:
            raise InvalidTransition(f"the feed {name!r} has no record to skip: it has handled them all")
        if expected is None and not feed.failures and feed.leased_until > transaction.now:
            raise InvalidTransition(
                f"the feed {name!r} has a reader and is not failing, so name the record to skip"
            )
        if expected not in (None, head[:2]):
            raise VersionConflict(f"the next record of {name!r} is version {head.version} of {head.instance_id!r}")
        feeds.grant(transaction, feed, token, actor, until=0)
        feeds.change_if_held(transaction, name, token, feed.place, feeds.at(head.bookmark, has_moved=True))
        return head.instance_id, head.version

    id, version = database.retry_until_done(work, by_key=False)
    log.warning("%s has made the feed %r skip version %d of %r", actor, name, version, id)
    return id, version

"""Reading a feed over HTTP, where no thread waits for the reader: a poll hands out records and their token."""

from typing import NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.errors import Conflict
from fsm_engine.models import AuditRecord
from fsm_engine.runtime.feeds import registry
from fsm_engine.runtime.feeds.reader import FeedReader
from fsm_engine.runtime.feeds.registry import Terms
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.feeds import backlog, feeds

# With so many records passed that are not for it, saving its place costs less than passing them again.
_WORTH_SAVING = 1_000


class Delivery(NamedTuple):
    records: list[AuditRecord]
    token: str


def poll(database: Database, terms: Terms, most: int, lease: Micros, reader_name: str) -> Delivery | None:
    """None if it has nothing, or another reader has it. It writes nothing then, so it may be called often."""
    with database.read() as transaction:
        feed = registry.find(transaction, terms.name)
        terms.require_same(feed)
        if feed.free_at > transaction.now:
            return None
        entries, end = backlog.next_batch(transaction, feed.reads, feed.place, 1)
    reader = FeedReader(database, terms, lease, reader_name)
    if (entries or end.horizon.last > feed.place.horizon.last + _WORTH_SAVING) and reader.take():
        if entries := reader.next_entries(most):
            reader.offer(entries[-1])
            return Delivery([each.record for each in entries], reader.token) if reader.token else None
        reader.release()
    return None


def acknowledge(database: Database, name: str, token: str) -> None:
    """It counts even after the lease has lapsed, unless another reader has come. A repeat changes nothing."""

    def work(transaction: Transaction) -> None:
        feed = feeds.find(transaction, name, locks=True)
        if feed is None or feed.token != token:
            raise Conflict(f"that token is not the latest of the feed {name!r}; poll again, and expect repeats")
        if feed.offered:
            released = feeds.at(feed.offered, has_moved=True) | {"leased_until": 0}
            feeds.change_if_held(transaction, name, token, feed.place, released)

    database.retry_until_done(work)

"""One reader of a feed.

Theory of operation. A reader takes the feed with a new token and a lease, and reads its place under the same lock.
Every change of the place names the token, so a reader that has been replaced changes nothing. After any doubt, as
when the reply to a commit is lost, a reader takes the feed anew, and so goes on from what is really stored.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import StorageError
from fsm_engine.machine.failures import Failure
from fsm_engine.runtime.feeds import registry
from fsm_engine.runtime.feeds.registry import Terms
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.feeds.backlog import Entry
from fsm_engine.store.feeds.feeds import Bookmark, StoredFeed

BATCH = 500
_LONGEST_BACKOFF = 300 * SECOND
# Each record gets a commit of its own until this many are used up. They come back at a steady rate, so a reader
# that has a great deal to do saves its place only that often, and keeps up with workers that commit in groups.
_SAVES_IN_A_ROW, _SAVES_A_SECOND = 200, 20
# One that had to wait for other writers counts as several.
_SECONDS_FOR_A_SAVE = 0.005


class FeedReader:
    """For one thread. If a write raises StorageError, it no longer counts as holding the feed."""

    def __init__(self, database: Database, terms: Terms, lease: Micros, name: str | None = None) -> None:
        self._database, self.terms, self._lease = database, terms, lease
        self._name = name or f"reader:{socket.gethostname()}:{os.getpid()}"
        self._id = secrets.token_hex(16)
        self.token: str | None = None
        """Set while it holds the feed, as far as it knows."""
        self._last_token: str | None = None
        self.failures = 0
        self._filter: dict[str, Any] = {}
        self._place = self._saved = Bookmark()
        self._has_moved = False
        self._saves_left, self._saved_at = float(_SAVES_IN_A_ROW), time.monotonic()

    def take(self) -> bool:
        """Whether it holds the feed now. Raises NotFound once that has been dropped."""
        if self.token is None:
            with self._database.read() as transaction:
                is_free = self._may_take(transaction, registry.find(transaction, self.terms.name))
            if is_free and (feed := self._database.retry_until_done(self._take)):
                self.token, self.failures, self._filter = feed.token, feed.failures, feed.reads
                self._place = self._saved = feed.place
                self._has_moved, self._last_token = False, feed.token
        return self.token is not None

    def _may_take(self, transaction: Transaction, feed: StoredFeed) -> bool:
        self.terms.require_same(feed)
        is_own = (feed.token or "").startswith(self._id)
        return ((feed.retry_at or 0) if is_own else feed.free_at) <= transaction.now

    def _take(self, transaction: Transaction) -> StoredFeed | None:
        feed, token = registry.find(transaction, self.terms.name, locks=True), self._id + secrets.token_hex(8)
        if not self._may_take(transaction, feed):
            return None
        feeds.grant(transaction, feed, token, self._name, transaction.now + self._lease)
        return feed._replace(token=token)

    def next_entries(self, most: int = BATCH) -> list[Entry]:
        """There are none if it has caught up, or if another has taken the feed."""
        with self._database.read() as transaction:
            feed = feeds.find(transaction, self.terms.name)
            if feed is None or feed.token != self.token:
                self.token = None
                return []
            entries, end = backlog.next_batch(transaction, self._filter, self._place, most)
        if not entries:
            # It may have passed records that are not for it, which nobody should have to pass again.
            self._place = end
            is_stale = end.horizon.last != self._saved.horizon.last and time.monotonic() > self._saved_at + 1
            if self._has_moved or is_stale:
                self._save()
        return entries

    def note_handled(self, entry: Entry) -> None:
        self._place, self._has_moved, self.failures = entry.bookmark, True, 0
        if self._allowance() >= 1:
            self._save()

    def _allowance(self) -> float:
        return min(self._saves_left + (time.monotonic() - self._saved_at) * _SAVES_A_SECOND, _SAVES_IN_A_ROW)

    def commit_with(self, transaction: Transaction, entry: Entry) -> bool:
        """The place moves if that transaction commits. Then call `note_committed`."""
        values = feeds.at(entry.bookmark, has_moved=True)
        return feeds.change_if_held(transaction, self.terms.name, self.token or "", self._saved, values)

    def note_committed(self, entry: Entry) -> None:
        self._place = self._saved = entry.bookmark
        self._has_moved, self.failures = False, 0

    def offer(self, entry: Entry) -> None:
        """The place is to move there once the token comes back as an acknowledgement."""
        self._save(**feeds.offering(entry.bookmark))

    def fail(self, failure: Failure) -> Micros:
        """On the next record. Any reader may try again after the wait that this returns."""
        failures = self.failures + 1
        backoff = min(SECOND << min(failures - 1, 20), _LONGEST_BACKOFF)
        self._save(failure=(failure, failures, backoff), leased_until=0)
        self.token = self._last_token = None
        return backoff

    def release(self) -> None:
        """If the database is away, the lease lapses instead."""
        with suppress(StorageError):
            if self.token:
                self._save(leased_until=0)
            elif token := self._last_token:
                # A save was cut short, as by Ctrl-C.
                self._database.retry_until_done(lambda each: feeds.set_lease(each, self.terms.name, token, 0))
        self.token = self._last_token = None

    def _save(self, failure: tuple[Failure, int, Micros] | None = None, **more: Any) -> None:
        token, self.token, allowance, began_at = self.token, None, self._allowance(), time.monotonic()

        def work(transaction: Transaction) -> bool:
            values = feeds.at(self._place, has_moved=self._has_moved) | more
            if failure:
                values |= feeds.failing(transaction, *failure[:2], transaction.now + failure[2])
            return feeds.change_if_held(transaction, self.terms.name, token or "", self._saved, values)

        if token and self._database.retry_until_done(work):
            self.token, self._saved, self._has_moved = token, self._place, False
            self._saved_at = time.monotonic()
            cost = max((self._saved_at - began_at) / _SECONDS_FOR_A_SAVE, 1)
            self._saves_left = max(allowance - cost, -_SAVES_A_SECOND)

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """A thread renews its lease, however long a record takes. The feed is released at the end."""
        ended = threading.Event()

        def renew() -> None:
            while not (ended.wait(self._lease / SECOND / 4) or self._database.is_closed):
                with suppress(StorageError):
                    self._renew()

        threading.Thread(target=renew, name="fsm-feed-lease", daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self.release()

    def _renew(self) -> None:
        if token := self.token:
            name, lease = self.terms.name, self._lease
            self._database.retry_until_done(lambda each: feeds.set_lease(each, name, token, each.now + lease))

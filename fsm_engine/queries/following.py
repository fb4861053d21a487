"""Following the audit log, with a place that is kept in memory or in a feed. It waits out an outage."""

import itertools
import logging
import math
from collections.abc import Callable, Generator
from functools import partial
from time import monotonic
from typing import Any

from fsm_engine.clock import SECOND, Micros, to_micros
from fsm_engine.errors import StorageError
from fsm_engine.models import AuditRecord
from fsm_engine.runtime.feeds.reader import BATCH, FeedReader
from fsm_engine.runtime.feeds.registry import Terms
from fsm_engine.store.db.database import Answer, Collision, Database, Transaction
from fsm_engine.store.feeds import backlog
from fsm_engine.store.feeds.feeds import Bookmark

log = logging.getLogger("fsm_engine")

Pages = Generator[list[AuditRecord], None, None]
"""An empty one means that there is nothing new yet."""

FOLLOW_SECONDS = 0.1
_LEASE = 10 * SECOND
_PAUSES_TO_RECONNECT = 5
_WARN_EVERY_SECONDS = 60
# A record takes its time before it commits, so one from just before `until` may still be on its way.
_LONGEST_COMMIT = 60 * SECOND


class Follower:
    def __init__(
        self, database: Database, filter_at: Callable[[Transaction, Micros], dict[str, Any]], limit: int | None
    ) -> None:
        self._database, self._filter_at, self._left = database, filter_at, limit or math.inf

    def pages(self) -> Pages:
        filter = yield from self._patiently(partial(self._read, lambda each: self._filter_at(each, each.now)))
        bookmark, ends_at = Bookmark(), filter.get("until", math.inf) + _LONGEST_COMMIT

        def look(transaction: Transaction) -> tuple[Micros, backlog.Batch]:
            return transaction.now, backlog.next_batch(transaction, filter, bookmark, int(min(BATCH, self._left)))

        while self._left:
            now, (entries, bookmark) = yield from self._patiently(partial(self._read, look))
            if not entries and now >= ends_at:
                return
            self._left -= len(entries)
            yield [each.record for each in entries]

    def pages_of(self, terms: Terms) -> Pages:
        """Each has one record at most. It stops at the first from `until` on, and leaves that unhandled."""
        until = yield from self._patiently(partial(self._read, self._until))
        reader = FeedReader(self._database, terms, _LEASE)
        with reader.kept_alive():
            while self._left:
                is_over = until < math.inf and (yield from self._patiently(partial(self._has_passed, until)))
                entries = yield from self._patiently(lambda: reader.next_entries() if reader.take() else [])
                if not entries:
                    if is_over and reader.token:
                        return
                    yield []
                for entry in entries:
                    if to_micros(entry.record.at) >= until:
                        return
                    yield [entry.record]
                    self._left -= 1
                    yield from self._patiently(partial(reader.note_handled, entry))
                    if not (self._left and reader.token):
                        break

    def _until(self, transaction: Transaction) -> float:
        return float(self._filter_at(transaction, transaction.now).get("until", math.inf))

    def _has_passed(self, until: float) -> bool:
        return self._read(lambda transaction: transaction.now >= until + _LONGEST_COMMIT)

    def _read(self, work: Callable[[Transaction], Answer]) -> Answer:
        with self._database.read() as transaction:
            return work(transaction)

    def _patiently(self, work: Callable[[], Answer]) -> Generator[list[AuditRecord], None, Answer]:
        """Yields empty pages while the database is away, and then returns the answer."""
        warned_at = -math.inf
        while True:
            try:
                return work()
            except StorageError as error:
                if not (self._database.is_outage(error) or isinstance(error, Collision)):
                    raise
                if (now := monotonic()) >= warned_at + _WARN_EVERY_SECONDS:
                    log.warning("waiting for the database, to follow its audit log: %s", error)
                    warned_at = now
            yield from itertools.repeat([], _PAUSES_TO_RECONNECT)

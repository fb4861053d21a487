"""A lazy query of the audit log, which can also be followed."""

import itertools
import logging
import math
from collections.abc import Callable, Generator, Iterator
from functools import partial
from time import monotonic, sleep
from typing import ClassVar

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import StorageError
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.queries.paging import PAGE_SIZE, Query
from fsm_engine.runtime import arguments
from fsm_engine.store.db.database import Answer, Transaction
from fsm_engine.store.reads import audit_queries
from fsm_engine.store.reads.search import Filter, Place

log = logging.getLogger("fsm_engine")

FOLLOW_SECONDS = 0.1
_PAUSES_TO_RECONNECT = 5
_WARN_EVERY_SECONDS = 60
# A record takes its time before it commits, so one from just before `until` may still be on its way.
_LONGEST_COMMIT = 60 * SECOND


class AuditQuery(Query[AuditRecord]):
    """The audit records that match, oldest first."""

    _READERS: ClassVar = {
        "process": arguments.name,
        "instance": arguments.instance_id,
        "actor": arguments.short_text,
        "trigger": arguments.one_of(Trigger),
        "from_state": arguments.name,
        "to_state": arguments.name,
        "to_status": arguments.one_of(Status),
    }
    _page_after, _count = staticmethod(audit_queries.page_after), staticmethod(audit_queries.count)

    def follow(self) -> Iterator[AuditRecord]:
        """Those that there are, and then each new one, once, as it commits.

        Only `limit` or `until` ends it: it waits out an outage of the database.
        """
        for page in self._followed_pages():
            yield from page
            if not page:
                sleep(FOLLOW_SECONDS)

    def _followed_pages(self) -> Iterator[list[AuditRecord]]:
        """An empty one means that there is nothing new yet."""
        left = self._limit
        for page in self._follow():
            yield page[:left]
            if left is not None and (left := left - len(page)) <= 0:
                return

    def _follow(self) -> Iterator[list[AuditRecord]]:
        # Each round takes what was committed between two horizons, so a late commit is in a later round.
        now, (filter, commits) = yield from self._read(
            lambda transaction: (
                self._filter(transaction, transaction.now),
                audit_queries.commits_so_far(transaction),
            )
        )
        yield from self._all(filter | {"commits": commits}, None)
        while "until" not in filter or now < filter["until"] + _LONGEST_COMMIT:
            now, (commits, earliest) = yield from self._read(partial(audit_queries.commits_since, last=commits))
            if earliest is None:
                yield []
            else:
                yield from self._all(filter | {"commits": commits}, (earliest, 0))

    def _all(self, filter: Filter, place: Place | None) -> Iterator[list[AuditRecord]]:
        while True:
            _, (page, has_more) = yield from self._read(
                partial(audit_queries.page_after, filter=filter, after=place, size=PAGE_SIZE)
            )
            if page:
                yield [record for _, record in page]
            if not has_more:
                return
            place = page[-1][0]

    def _read(
        self, work: Callable[[Transaction], Answer]
    ) -> Generator[list[AuditRecord], None, tuple[Micros, Answer]]:
        """Yields empty pages while the database is away, and then returns its time and the answer."""
        warned_at = -math.inf
        while True:
            try:
                with self._database.read() as transaction:
                    return transaction.now, work(transaction)
            except StorageError as error:
                if not self._database.is_outage(error):
                    raise
                if (now := monotonic()) >= warned_at + _WARN_EVERY_SECONDS:
                    log.warning("waiting for the database, to follow its audit log: %s", error)
                    warned_at = now
            yield from itertools.repeat([], _PAUSES_TO_RECONNECT)

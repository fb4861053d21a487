"""A lazy query of the audit log, which can also be followed."""

import time
from collections.abc import Iterator
from typing import ClassVar

from fsm_engine.clock import SECOND
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.queries.paging import PAGE_SIZE, Query
from fsm_engine.runtime import arguments
from fsm_engine.store.reads import audit_queries
from fsm_engine.store.reads.search import Filter, Place

FOLLOW_SECONDS = 0.1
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
        """Those that there are, and then each new one, once, as it commits. Only `limit` or `until` ends it."""
        for page in self._followed_pages():
            yield from page
            if not page:
                time.sleep(FOLLOW_SECONDS)

    def _followed_pages(self) -> Iterator[list[AuditRecord]]:
        """An empty one means that there is nothing new yet."""
        left = self._limit
        for page in self._follow():
            yield page[:left]
            if left is not None and (left := left - len(page)) <= 0:
                return

    def _follow(self) -> Iterator[list[AuditRecord]]:
        # Each round takes what was committed between two horizons, so a late commit is in a later round.
        with self._database.read() as transaction:
            now, commits = transaction.now, audit_queries.commits_so_far(transaction)
            filter = self._filter(transaction, now)
        yield from self._all(filter | {"commits": commits}, None)
        while "until" not in filter or now < filter["until"] + _LONGEST_COMMIT:
            with self._database.read() as transaction:
                commits, earliest = audit_queries.commits_since(transaction, commits)
                now = transaction.now
            if earliest is None:
                yield []
            else:
                yield from self._all(filter | {"commits": commits}, (earliest, 0))

    def _all(self, filter: Filter, place: Place | None) -> Iterator[list[AuditRecord]]:
        while True:
            with self._database.read() as transaction:
                page = audit_queries.page_after(transaction, filter, place, PAGE_SIZE)
            if page:
                yield [record for _, record in page]
            if len(page) < PAGE_SIZE:
                return
            place = page[-1][0]

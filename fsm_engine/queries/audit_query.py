"""A lazy query of the audit log, which can also be followed."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from fsm_engine.clock import SECOND, Micros
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.queries.paging import PAGE_SIZE, Place, Query
from fsm_engine.runtime import arguments
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.reads import audit_queries
from fsm_engine.store.reads.audit_queries import Filter

_COLUMNS: dict[str, Callable[[object, str], str]] = {
    "actor": arguments.short_text,
    "trigger": arguments.one_of(Trigger),
    "from_state": arguments.name,
    "to_state": arguments.name,
    "to_status": arguments.one_of(Status),
}
FOLLOW_SECONDS = 0.1
# A record takes its time before it commits, so one from just before `until` may still be on its way.
_LONGEST_COMMIT = 60 * SECOND


class AuditQuery(Query[AuditRecord]):
    """The audit records that match, oldest first."""

    def __init__(self, database: Database, given: Mapping[str, object]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        super().__init__(database, given.get("limit"))
        self._fixed = Filter(
            columns={name: read(given[name], name) for name, read in _COLUMNS.items() if name in given},
            process=arguments.name(given["process"], "process") if "process" in given else None,
            instance=arguments.instance_id(given["instance"]) if "instance" in given else None,
        )
        self._period = arguments.period(given.get("since"), given.get("until"))

    def _filter(self, now: Micros) -> Filter:
        since, until = self._period(now)
        return replace(self._fixed, since=since, until=until)

    def _after(
        self, transaction: Transaction, now: Micros, place: Place | None, size: int, newest_first: bool
    ) -> list[tuple[Place, AuditRecord]]:
        return audit_queries.page_after(
            transaction, replace(self._filter(now), newest_first=newest_first), place, size
        )

    def _count(self, transaction: Transaction) -> int:
        return audit_queries.count(transaction, self._filter(transaction.now), self._limit)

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
            now, horizon = transaction.now, audit_queries.horizon(transaction)
            restored = audit_queries.last_restored(transaction, horizon)
        filter = replace(self._filter(now), horizon=horizon, restored=restored)
        yield from self._all(filter, None)
        while filter.until is None or now < filter.until + _LONGEST_COMMIT:
            with self._database.read() as transaction:
                filter = replace(filter, seen=filter.horizon, horizon=audit_queries.horizon(transaction))
                now, earliest = transaction.now, audit_queries.earliest_new(transaction, filter)
            if earliest is None:
                yield []
            else:
                yield from self._all(filter, (earliest, 0))

    def _all(self, filter: Filter, place: Place | None) -> Iterator[list[AuditRecord]]:
        while True:
            with self._database.read() as transaction:
                page = audit_queries.page_after(transaction, filter, place, PAGE_SIZE)
            if page:
                yield [record for _, record in page]
            if len(page) < PAGE_SIZE:
                return
            place = page[-1][0]

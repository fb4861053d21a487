"""A lazy query of the audit log, which can also be followed."""

from collections.abc import Generator
from contextlib import closing
from time import sleep
from typing import Any, ClassVar

from fsm_engine.clock import Micros
from fsm_engine.durations import Duration
from fsm_engine.models import AuditRecord, Status, Trigger
from fsm_engine.queries.following import FOLLOW_SECONDS, Follower, Pages
from fsm_engine.queries.paging import Query
from fsm_engine.runtime import arguments
from fsm_engine.runtime.feeds import registry
from fsm_engine.runtime.feeds.registry import ALERT_AFTER, Terms
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import audit_queries


class AuditQuery(Query[AuditRecord]):
    """The audit records that match, oldest first."""

    _READERS: ClassVar = {
        "process": arguments.name,
        "instance": arguments.instance_id,
        "actor": arguments.short_text,
        "trigger": arguments.one_of(Trigger),
        "event": arguments.name,
        "step": arguments.name,
        "labels": arguments.labels,
        "from_state": arguments.name,
        "to_state": arguments.name,
        "to_status": arguments.one_of(Status),
    }
    _page_after, _count = staticmethod(audit_queries.page_after), staticmethod(audit_queries.count)

    def _filter(self, transaction: Transaction, now: Micros) -> dict[str, Any]:
        return audit_queries.as_stored(transaction, super()._filter(transaction, now))

    def follow(
        self, name: str | None = None, *, alert_after: Duration = ALERT_AFTER
    ) -> Generator[AuditRecord, None, None]:
        """Those that there are, and then each new one as it commits. Only `limit` or `until` ends it.

        With a `name` it is a feed, whose place is stored. A record counts as handled when the next is asked for.
        It waits while another reader has the name, and an alert opens if it is `alert_after` behind.
        """
        return _records(self._followed_pages(name, alert_after))

    def _followed_pages(self, name: str | None = None, alert_after: Duration = ALERT_AFTER) -> Pages:
        follower = Follower(self._database, super()._filter, self._limit)
        return follower.pages() if name is None else follower.pages_of(self._feed(self._terms(name, alert_after)))

    def _terms(self, name: str, alert_after: Duration) -> Terms:
        return Terms.of(name, self._fixed, alert_after)

    def _feed(self, terms: Terms) -> Terms:
        """It is created if it is new."""
        registry.ensure(self._database, terms, self._period.get("since"))
        return terms


def _records(pages: Pages) -> Generator[AuditRecord, None, None]:
    with closing(pages):
        for page in pages:
            yield from page
            if not page:
                sleep(FOLLOW_SECONDS)

"""The watchdog: one pass, and what people ask of its alerts."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fsm_engine.clock import SECOND, Micros, to_optional_datetime
from fsm_engine.errors import FsmError, StorageError, VersionConflict
from fsm_engine.machine.triggers import Cancel
from fsm_engine.models import Alert, Health
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import command
from fsm_engine.runtime.follow_up import wake
from fsm_engine.store.alerts import alerts, outbox, stamps
from fsm_engine.store.branches import branch_messages
from fsm_engine.store.db.database import Transaction
from fsm_engine.support import links
from fsm_engine.support.text import listing
from fsm_engine.watchdog.acknowledging import Change
from fsm_engine.watchdog.feeds import find_behind, review_feeds
from fsm_engine.watchdog.missed_ticks import review_schedules
from fsm_engine.watchdog.notify import Deliverer, compose
from fsm_engine.watchdog.pools_down import review_pools
from fsm_engine.watchdog.scan import review
from fsm_engine.watchdog.sinks import LOG, Sink
from fsm_engine.watchdog.surges import surges
from fsm_engine.watchdog.unmatched_events import review_early_events

log = logging.getLogger("fsm_engine.watchdog")

_STALE_AFTER = 300 * SECOND
_MESSAGE_IS_OLD_AFTER = 60 * SECOND
_MOST_FOLLOW_UPS = 2_000
_BATCH = 500


class Watchdog:
    """Any number may run at once: their transactions take turns, and each finds what the last one left."""

    def __init__(self, catalog: Catalog, sinks: Sequence[Sink]) -> None:
        self.catalog = catalog
        self._public_url = links.public_url()
        self.only_logs = list(sinks) == [LOG]
        self._deliverers = [Deliverer(catalog.database, sink) for sink in sinks]

    def run(self) -> list[Alert]:
        """One pass, with its notifications sent. Returns the alerts that it opened."""
        opened = [alert for batch in self._pass() for alert in batch]
        for deliverer in self._deliverers:
            deliverer.set_out(waits_its_turn=True)
        self.await_deliveries(None)
        return opened

    def tally(self) -> tuple[int, int]:
        """How many deliveries succeeded in the last pass, and how many are still owed."""
        return sum(each.sent for each in self._deliverers), sum(each.unsent for each in self._deliverers)

    def await_deliveries(self, timeout: Micros | None) -> None:
        for deliverer in self._deliverers:
            deliverer.await_return(timeout)

    def run_in_background(self, stopping: threading.Event) -> None:
        """One pass that waits for no sink."""
        for _ in self._pass():
            if stopping.is_set():
                return
        for deliverer in self._deliverers:
            deliverer.set_out(waits_its_turn=False)

    def _pass(self) -> Iterator[list[Alert]]:
        self._deliver_old_messages()
        yield from self._scan()
        if self._abandon():
            yield from self._scan()
        with self._turn() as transaction:
            of_no_instance = review_schedules(self.catalog, transaction) + review_pools(self.catalog, transaction)
            unmatched = review_early_events(self.catalog, transaction)
        yield of_no_instance
        with self.catalog.database.read() as transaction:
            behind = find_behind(transaction)
        if behind is not None:
            with self._turn() as transaction:
                of_feeds = review_feeds(transaction, behind)
            yield of_feeds
        while unmatched:
            yield unmatched
            with self._turn() as transaction:
                unmatched = review_early_events(self.catalog, transaction)
        if unreadable := self.catalog.abilities().unreadable:
            log.error(
                "upgrade fsm-engine: this watchdog cannot watch the revisions %s", listing(sorted(unreadable))
            )
        with self._turn() as transaction:
            for deliverer in self._deliverers:
                deliverer.enrol(transaction)
            compose(transaction, self._public_url)
            stamps.put(transaction, "watchdog")

    def _deliver_old_messages(self) -> None:
        """With no worker, a parent and its branches would wait for each other, and neither would look stuck."""
        with self.catalog.database.read() as transaction:
            recipients = branch_messages.waiting_since(transaction, transaction.now - _MESSAGE_IS_OLD_AFTER)
        self._wake(recipients)

    def _wake(self, uids: list[int]) -> None:
        """They share commits. If one fails, each half is tried apart, so a bad instance stops no pass."""
        try:
            wake(self.catalog, uids, "watchdog", len(uids) + _MOST_FOLLOW_UPS)
        except Exception as error:
            if isinstance(error, StorageError) and self.catalog.database.is_outage(error):
                raise
            if len(uids) > 1:
                self._wake(uids[: len(uids) // 2])
                self._wake(uids[len(uids) // 2 :])
            else:
                is_a_bug = not isinstance(error, FsmError)
                log.error("cannot deliver the messages of an instance: %s", error, exc_info=is_a_bug)

    def _scan(self) -> Iterator[list[Alert]]:
        newer: set[int] = set()
        with self.catalog.database.read() as transaction:
            surging = surges(self.catalog, transaction)
            changed = sorted(alerts.changed_uids(transaction) | alerts.uids_not_yet_due(transaction, surging))
        for first in range(0, len(changed), _BATCH):
            with self._turn() as transaction:
                opened = review(self.catalog, transaction, changed[first : first + _BATCH], surging, newer)
            yield opened
        while True:
            with self._turn() as transaction:
                due = alerts.due_uids(transaction, self.catalog.abilities()._replace(set_aside=newer), _BATCH)
                if not due:
                    break
                opened = review(self.catalog, transaction, due, surging, newer)
            yield opened
        if newer:
            log.error("upgrade fsm-engine: this watchdog cannot watch %d instances of a newer release", len(newer))

    def _abandon(self) -> bool:
        with self.catalog.database.read() as transaction:
            stuck = alerts.to_abandon(transaction)
        for id, version in stuck:
            note = "its alert was open for longer than `abandon_after`"
            cancel = Cancel(undo=True, is_abandonment=True, actor="watchdog", note=note)
            try:
                # If someone has just dealt with it, the version has moved on.
                with suppress(VersionConflict):
                    command(self.catalog, id, cancel, version)
            except FsmError as error:
                log.warning("cannot abandon %r: %s", id, error)
        return bool(stuck)

    @contextmanager
    def _turn(self) -> Iterator[Transaction]:
        with self.catalog.database.write() as transaction:
            transaction.take_turn("watchdog")
            yield transaction

    def change_alert(self, id: int, change: Change) -> Alert:
        with self._turn() as transaction:
            change(transaction, id)
            return alerts.matching(transaction, id=id)[0]

    def change_alerts(self, ids: Sequence[int], change: Change) -> dict[int, str | None]:
        """By id: why it is as it was, or None if it has been changed."""
        refusals: dict[int, str | None] = {}
        for first in range(0, len(ids), _BATCH):
            with self._turn() as transaction:
                refusals |= {id: change(transaction, id) for id in ids[first : first + _BATCH]}
        return refusals

    def health(self) -> Health:
        with self.catalog.database.read() as transaction:
            unacknowledged = alerts.count(transaction, {"open": True, "acknowledged": False})
            undelivered = outbox.count_undelivered(transaction, transaction.now - _STALE_AFTER)
            last_pass = stamps.last(transaction, "watchdog")
            is_stale = last_pass is None or transaction.now - last_pass >= _STALE_AFTER
        return Health(
            ok=not (unacknowledged or undelivered or is_stale),
            unacknowledged=unacknowledged,
            undelivered=undelivered,
            last_pass_at=to_optional_datetime(last_pass),
            is_stale=is_stale,
        )

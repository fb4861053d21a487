"""Surges: so many instances are in error for one cause that their alerts do not wait for the threshold."""

from collections import Counter
from contextlib import suppress

from fsm_engine.errors import StorageError
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts
from fsm_engine.store.alerts.alerts import Failed
from fsm_engine.store.db.database import Transaction


def surges(catalog: Catalog, transaction: Transaction) -> set[Failed]:
    """Those with an alert still to come. All revisions count, and each has its own `surge`."""
    groups, totals = alerts.failures(transaction), Counter[tuple[str, str, str]]()
    for group, count, _ in groups:
        totals[group.cause] += count
    found = set()
    for group in (group for group, _, not_yet_due in groups if not_yet_due):
        # The pass reports a revision that it cannot read.
        with suppress(StorageError):
            surge = catalog.table(transaction, group.process, group.revision).definition.watchdog.surge
            if surge != "never" and totals[group.cause] >= surge:
                found.add(group)
    return found

"""Retention."""

import threading

from fsm_engine.clock import SECOND, Micros, span
from fsm_engine.limits import LONGEST_TTL
from fsm_engine.store import retention
from fsm_engine.store.db.database import Database
from fsm_engine.store.events import early_events, identifiers
from fsm_engine.store.feeds import members
from fsm_engine.store.queues import pools
from fsm_engine.store.writes import receipts

_BATCH = 200
_RECEIPTS_KEPT_FOR = 7 * 86_400 * SECOND
_LAPSED_KEPT_FOR = 30 * 86_400 * SECOND


def prune(
    database: Database,
    older_than: Micros | None = None,
    process: str | None = None,
    *,
    dry_run: bool = False,
    stopping: threading.Event | None = None,
) -> int:
    """Delete, a batch at a time, what finished that long ago, or else what is past its `keep_for`."""
    with database.read() as transaction:
        finished_by = None if older_than is None else transaction.now - older_than
        if dry_run:
            return retention.count(transaction, finished_by, process)
    deleted, last_uid = 0, 0
    while not (stopping and stopping.is_set()):
        # The search may pass over many that a feed has yet to read, so it holds up no writer.
        with database.read() as transaction:
            found = retention.find_some(transaction, finished_by, process, last_uid, _BATCH)
        if not found:
            break
        with database.write() as transaction:
            uids = retention.delete_some(transaction, finished_by, found)
        if not uids and finished_by is None:
            # Another host is at the same work.
            break
        deleted, last_uid = deleted + len(uids), (uids or found)[-1]
    return deleted


def forget_old_receipts(database: Database, stopping: threading.Event) -> None:
    with database.read() as transaction:
        before = transaction.now - _RECEIPTS_KEPT_FOR
        has_more = receipts.has_any(transaction, before)
    while has_more and not stopping.is_set():
        with database.write() as transaction:
            has_more = receipts.forget_one(transaction, before)


def forget_what_send_to_is_done_with(database: Database, stopping: threading.Event) -> None:
    with database.read() as transaction:
        now = transaction.now
        kinds = (
            early_events.keys_to_forget(now),
            early_events.to_forget(now - _LAPSED_KEPT_FOR),
            identifiers.to_forget(now - span(LONGEST_TTL)),
        )
        due = [keys for keys in kinds if retention.has_any(transaction, keys)]
    while due and not stopping.is_set():
        with database.write() as transaction:
            due = due if retention.forget_some(transaction, due[0], 5 * _BATCH) else due[1:]


def forget_erased_members_of_feeds(database: Database) -> None:
    with database.read() as transaction:
        has_any = members.has_any(transaction)
    if has_any:
        database.retry_until_done(members.forget_those_read, by_key=False)


def forget_idle_tenants(database: Database) -> None:
    with database.read() as transaction:
        names = pools.with_lapsed_pacing(transaction)
    if names:
        with database.write() as transaction:
            pools.forget_lapsed_pacing(transaction, names)

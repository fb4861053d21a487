"""Retention."""

import threading

from fsm_engine.clock import SECOND, Micros
from fsm_engine.store.db.database import Database
from fsm_engine.store.writes import receipts, retention

_BATCH = 200
_RECEIPTS_KEPT_FOR = 7 * 86_400 * SECOND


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
        with database.write() as transaction:
            uids = retention.delete_some(transaction, finished_by, process, last_uid, _BATCH)
        if not uids:
            break
        deleted, last_uid = deleted + len(uids), uids[-1]
    return deleted


def forget_old_receipts(database: Database, stopping: threading.Event) -> None:
    with database.read() as transaction:
        before = transaction.now - _RECEIPTS_KEPT_FOR
        has_more = receipts.has_any(transaction, before)
    while has_more and not stopping.is_set():
        with database.write() as transaction:
            has_more = receipts.forget_one(transaction, before)

"""The schema. It is private: every table is prefixed `fsm_`, on metadata apart from the host's.

Times are microseconds since 1970 and values are JSON text (see `values.encode`), because the
databases' own date and JSON types each change what they are given. There are no foreign keys: they
would cost a lookup for every row on the hot path, and `verify` finds orphans.

A column that can hold users' values is declared `columns.data`. That says how an encrypted database stores
it. It must also have a fate in `store/erasure.py`.
"""

from functools import cache
from typing import Any

from sqlalchemy import Column, Table

# Importing a module declares its tables.
from fsm_engine.store.tables import alerts, audit, branches, events, instances, operations, workers  # noqa: F401
from fsm_engine.store.tables.columns import SERIAL, Kept
from fsm_engine.store.tables.columns import metadata as metadata

REVISIONS = metadata.tables["fsm_revisions"]
REVISIONS_IN_FORCE = metadata.tables["fsm_revisions_in_force"]
WORKERS = metadata.tables["fsm_workers"]
USED_IDS = metadata.tables["fsm_used_ids"]
SCHEDULES = metadata.tables["fsm_schedules"]
POOLS = metadata.tables["fsm_pools"]
POOL_VERDICTS = metadata.tables["fsm_pool_verdicts"]
POOL_TENANTS = metadata.tables["fsm_pool_tenants"]
PROGRESS = metadata.tables["fsm_progress"]
TOKENS = metadata.tables["fsm_tokens"]
INSTANCES = metadata.tables["fsm_instances"]
VALUES = metadata.tables["fsm_values"]
CHECKPOINTS = metadata.tables["fsm_checkpoints"]
AUDIT = metadata.tables["fsm_audit"]
MAILBOX = metadata.tables["fsm_mailbox"]
EVENT_KEYS = metadata.tables["fsm_event_keys"]
IDENTIFIERS = metadata.tables["fsm_identifiers"]
IDENTIFIER_KEYS = metadata.tables["fsm_identifier_keys"]
EARLY_EVENTS = metadata.tables["fsm_early_events"]
TASKS = metadata.tables["fsm_tasks"]
REFUSALS = metadata.tables["fsm_refusals"]
ARGUMENTS = metadata.tables["fsm_arguments"]
DEBTS = metadata.tables["fsm_debts"]
GIVEN_UP = metadata.tables["fsm_given_up"]
BRANCHES = metadata.tables["fsm_branches"]
BRANCH_ADDRESSES = metadata.tables["fsm_branch_addresses"]
FRAMES = metadata.tables["fsm_frames"]
BRANCH_MESSAGES = metadata.tables["fsm_branch_messages"]
LABELS = metadata.tables["fsm_labels"]
ALERTS = metadata.tables["fsm_alerts"]
NOTIFICATIONS = metadata.tables["fsm_notifications"]
SINKS = metadata.tables["fsm_sinks"]
DELIVERIES = metadata.tables["fsm_deliveries"]
STAMPS = metadata.tables["fsm_stamps"]
RECEIPTS = metadata.tables["fsm_receipts"]
RECEIPT_ITEMS = metadata.tables["fsm_receipt_items"]
FEEDS = metadata.tables["fsm_feeds"]
FEED_MEMBERS = metadata.tables["fsm_feed_members"]
KEYRING = metadata.tables["fsm_keyring"]
MOVES = metadata.tables["fsm_moves"]

DATA: dict[Column[Any], Kept] = {
    column: column.info["kept"] for table in metadata.sorted_tables for column in table.c if column.info
}
BELONGING_TO_INSTANCES = [table for table in metadata.sorted_tables if "instance_uid" in table.c]


def row_of(table: Table, source: object, **given: Any) -> dict[str, Any]:
    """Each column that the database does not fill in: from `given`, or else the attribute of that name."""
    return {name: given[name] if name in given else getattr(source, name) for name in _written(table)}


@cache
def _written(table: Table) -> list[str]:
    return [column.name for column in table.c if column.type is not SERIAL and column.server_default is None]

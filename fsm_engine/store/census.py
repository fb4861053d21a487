"""The counts that `verify` compares."""

from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.store.database import Transaction
from fsm_engine.store.portable import among
from fsm_engine.store.tables import BELONGING_TO_INSTANCES, INSTANCES, MAILBOX, UNDOS


def kept_events(transaction: Transaction, uids: Collection[int]) -> dict[int, int]:
    return _rows_per_instance(transaction, MAILBOX, uids)


def owed_undos(transaction: Transaction, uids: Collection[int]) -> dict[int, int]:
    return _rows_per_instance(transaction, UNDOS, uids)


def _rows_per_instance(transaction: Transaction, table: sa.Table, uids: Collection[int]) -> dict[int, int]:
    owner = table.c.instance_uid
    counts = sa.select(owner, sa.func.count()).where(among(owner, "uids")).group_by(owner)
    return {row[0]: row[1] for row in transaction.run(counts, uids=uids)}


def orphans(transaction: Transaction) -> dict[str, int]:
    """By table, how many rows belong to no instance."""
    found = {}
    for table in BELONGING_TO_INSTANCES:
        has_owner = sa.exists().where(INSTANCES.c.uid == table.c.instance_uid)
        found[table.name] = transaction.run(
            sa.select(sa.func.count()).select_from(table).where(~has_owner)
        ).scalar_one()
    return {name: count for name, count in found.items() if count}

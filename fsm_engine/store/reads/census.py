"""What `verify` compares."""

from collections import Counter, defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import (
    BELONGING_TO_INSTANCES,
    BRANCH_MESSAGES,
    BRANCHES,
    DEBTS,
    INSTANCES,
    LABELS,
    MAILBOX,
    TASKS,
)

_ORPHANS = sa.select(
    *(
        sa.select(sa.func.count())
        .select_from(table)
        .where(~sa.exists().where(INSTANCES.c.uid == table.c.instance_uid))
        .label(table.name)
        for table in BELONGING_TO_INSTANCES
    )
)


def kept_events(transaction: Transaction, uids: Collection[int]) -> Counter[int]:
    """With those that branches have taken, and that the instance has yet to hear of."""
    taken = _rows_per_instance(transaction, BRANCH_MESSAGES, uids, BRANCH_MESSAGES.c.kind == "taken")
    return _rows_per_instance(transaction, MAILBOX, uids) + taken


def owed_undos(transaction: Transaction, uids: Collection[int]) -> Counter[int]:
    return _rows_per_instance(transaction, DEBTS, uids, DEBTS.c.status != "paid")


def in_the_inbox(transaction: Transaction, uids: Collection[int]) -> Counter[int]:
    return _rows_per_instance(transaction, TASKS, uids)


def labels(transaction: Transaction, uids: Collection[int]) -> dict[int, dict[str, str]]:
    """As the index has them."""
    c, found = LABELS.c, defaultdict[int, dict[str, str]](dict)
    query = sa.select(c.instance_uid, c.name, c.value).where(among(c.instance_uid, "uids"))
    for uid, name, value in transaction.run(query, uids=uids):
        found[uid][name] = value
    return found


def statuses(transaction: Transaction, uids: Collection[int]) -> list[tuple[int, int, str, int]]:
    """By parent, visit and status, how many branches there are."""
    alike = BRANCHES.c.instance_uid, BRANCHES.c.visit, BRANCHES.c.status
    query = sa.select(*alike, sa.func.count()).where(among(alike[0], "uids")).group_by(*alike)
    return [(uid, visit, status, count) for uid, visit, status, count in transaction.run(query, uids=uids)]


def with_messages_under_way(transaction: Transaction, uids: Collection[int]) -> set[int]:
    """Those that have sent a message which is not yet read, or have one to read."""
    ends = BRANCH_MESSAGES.c.instance_uid, BRANCH_MESSAGES.c.sender_uid
    query = sa.select(*ends).where(sa.or_(*(among(end, "uids") for end in ends))).distinct()
    return {uid for row in transaction.run(query, uids=uids) for uid in row}


def _rows_per_instance(
    transaction: Transaction, table: sa.Table, uids: Collection[int], *conditions: sa.ColumnElement[bool]
) -> Counter[int]:
    owner = table.c.instance_uid
    counts = sa.select(owner, sa.func.count()).where(among(owner, "uids"), *conditions).group_by(owner)
    return Counter({row[0]: row[1] for row in transaction.run(counts, uids=uids)})


def orphans(transaction: Transaction) -> dict[str, int]:
    """By table, how many rows belong to no instance."""
    return {name: count for name, count in transaction.run(_ORPHANS).one()._asdict().items() if count}

"""Going through every column of users' values, to store them under a key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.store import tables
from fsm_engine.store.budget import first_rows
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import FINDS, Row, Write
from fsm_engine.store.db.database import Fence, Transaction
from fsm_engine.store.db.vault import HAS_NO_KEY, MARK, Vault
from fsm_engine.store.encryption.cipher import PREFIX_LENGTH
from fsm_engine.store.encryption.keyed_vault import KeyedVault, owner_of
from fsm_engine.store.tables import DATA
from fsm_engine.values import Undecodable

_BATCH = 500
_NO_PLAIN_TEXT = Fence("needs_a_key", HAS_NO_KEY)
# Every step writes these, and never without its instance, whose fence does for them all.
_UNFENCED = (tables.AUDIT, tables.CHECKPOINTS, tables.VALUES, tables.ARGUMENTS, tables.DEBTS)


class Swept(NamedTuple):
    changed: int
    damaged: int
    after: Sequence[Any] | None
    """The key of the last row, if more may follow."""


def has_values(transaction: Transaction) -> bool:
    # Any other row belongs to an instance, and looking through those could take long.
    own = [column for column in DATA if not owner_of(column.table) or column is tables.INSTANCES.c.progress]
    queries = (sa.exists().where(each.is_not(None)) for each in (*own, tables.ALERTS.c.message))
    return bool(transaction.run(sa.select(sa.or_(*queries))).scalar())


def shut_out_writers(transaction: Transaction) -> None:
    transaction.shut_out_others(list(dict.fromkeys(column.table for column in DATA)))


def refuse_plain_text(transaction: Transaction) -> None:
    """An engine that was opened with no keys asks nothing before it writes, so the database must stop it."""
    for column, kept in DATA.items():
        is_with_progress = column.table is tables.INSTANCES and column.name != "progress"
        if kept == "sealed" and column.table not in _UNFENCED and not is_with_progress:
            transaction.add_fence(_NO_PLAIN_TEXT, column.table, column.name, unless_it_begins=MARK)


def sweep_some(
    transaction: Transaction, column: sa.Column[Any], after: Sequence[Any] | None, *, takes_plain_text: bool
) -> Swept:
    """One batch of the rows that are not yet as the transaction's vault would store them."""
    vault, table = transaction.vault, column.table
    assert isinstance(vault, KeyedVault)
    key, owner = table.primary_key.columns.keys(), owner_of(table)
    query = sa.select(*(table.c[name] for name in dict.fromkeys([*key, column.name, owner or key[0]])))
    if DATA[column] == "sealed":
        query = query.where(sa.func.substr(column, 1, PREFIX_LENGTH) != vault.writer.prefix)
    else:
        query = query.where(~column.contains(MARK), sa.func.replace(column, "\n", "") != "")
    if after:
        last = (sa.literal(part, table.c[name].type) for name, part in zip(key, after, strict=True))
        query = query.where(sa.tuple_(*table.primary_key.columns) > sa.tuple_(*last))
    query = query.order_by(*table.primary_key.columns).with_for_update()
    rows, has_more = first_rows(
        transaction, query, _BATCH, texts=[] if column.name in key else [column.name], key=key
    )

    changes, store = list[Row](), vault.way(DATA[column])
    for row in (each._asdict() for each in rows):
        text, uid = row[column.name], (row[owner] if owner else 0) or 0
        try:
            if DATA[column] == "sealed" and not takes_plain_text:
                text = vault.open(transaction, text, uid)
        except Undecodable:
            continue
        changes.append({FINDS + name: row[name] for name in key} | {column.name: store(text, uid)})
    # They are as they are to be stored, and so are their keys.
    transaction.vault = Vault()
    transaction.write(Write(batches.update, table, changes))
    transaction.vault = vault
    return Swept(
        len(changes), len(rows) - len(changes), [getattr(rows[-1], name) for name in key] if has_more else None
    )

"""The mark on a database that takes part in a copy. While it has one, triggers refuse every write to it."""

from typing import Literal, NamedTuple

import sqlalchemy as sa

from fsm_engine.store.db.database import Fence, Transaction
from fsm_engine.store.tables import MOVES, metadata

Stage = Literal["leaving", "moved", "filling"]
"""The first two are a source's, and the last is a target's."""

TABLES = [table for table in metadata.sorted_tables if table is not MOVES]
_LOCKED = Fence(
    "copy",
    "`fsm copy` has locked this database, so that nothing runs in two places. Point this program at the copy. "
    "`fsm list` on this database tells where that is, and whether it is finished",
)


class Move(NamedTuple):
    id: str
    stage: Stage
    peer: str


def read(transaction: Transaction) -> Move | None:
    return next((Move(*row) for row in transaction.run(sa.select(MOVES))), None)


def hold(transaction: Transaction) -> Move | None:
    """As `read`, once all writers have ended. Until this transaction does too, no other writes."""
    transaction.shut_out_others([MOVES, *TABLES])
    return read(transaction)


def mark(transaction: Transaction, move: Move | None) -> None:
    """The caller holds the database. None takes the mark off."""
    was_marked = bool(transaction.run(MOVES.delete()).rowcount)
    transaction.insert(MOVES, [move._asdict()] if move else [])
    for table in TABLES if was_marked != bool(move) else ():
        (transaction.add_fence if move else transaction.remove_fence)(_LOCKED, table)

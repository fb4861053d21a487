"""Moving a whole database into an empty one.

Theory of operation. At no moment can both be written to. Each line is one commit:

    source: leaving          it refuses every write
    target: filling          it cannot be opened
    target: filling          with all the rows, compared with the source's
    source: moved            from here on, the copy can only be finished
    target: no mark          it is the database now

A failure before the fourth takes the source's mark off. After a kill at any line, the copy can be run again.
"""

import secrets
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Literal

from fsm_engine.errors import InvalidInput, InvalidTransition, StorageError
from fsm_engine.runtime.maintenance.quiet import require_no_work
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.connect import Address, connect
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.sqlite.backend import IN_MEMORY
from fsm_engine.store.encryption import keyring, sweep
from fsm_engine.store.moving import moves, rows
from fsm_engine.store.moving.moves import TABLES, Move
from fsm_engine.store.opening import require_whole

Progress = Callable[[Literal["copied", "compared"], int, int], object]
"""It is told how many rows, of how many."""

# While one database is slow, the other's transaction says nothing.
_IDLE_SECONDS = 3_600


def copy(source: Backend, to: Address, progress: Progress = lambda *_: None) -> int:
    """Returns how many rows the target has. The source is opened with no keys, since nothing is unsealed."""
    with source.read() as transaction:
        if (earlier := moves.read(transaction)) is None:
            require_no_work(transaction, "copy the database")
        elif earlier.stage == "filling":
            require_whole(source, transaction)
    is_moved = earlier is not None and earlier.stage == "moved"
    try:
        target = connect(to, source.clock, may_create=not is_moved, may_upgrade=False)
    except StorageError as error:
        raise (_already_moved(source, earlier) if earlier and is_moved else error) from error.__cause__
    with closing(target):
        if target.place == IN_MEMORY:
            raise InvalidInput("a database in memory would be gone when the copy ends")
        with target.read() as transaction:
            if not (earlier and is_moved):
                _require_empty(source, target, transaction)
            elif (found := moves.read(transaction)) is None or (found.id, found.stage) != (earlier.id, "filling"):
                raise _already_moved(source, earlier)
        id = earlier.id if earlier and is_moved else _fill(source, target, progress)
        target.retry_until_unlocked(partial(_change_if_ours, id, None))
        with target.read() as transaction:
            return sum(rows.count(transaction, table) for table in TABLES)


def _already_moved(source: Backend, move: Move) -> InvalidTransition:
    return InvalidTransition(
        f"{source.name} has been copied to {move.peer} already, and a second copy would run the same steps. "
        "Copy from there. If that one is never to be used, run `fsm copy --unlock` here first"
    )


def _require_empty(source: Backend, target: Backend, transaction: Transaction) -> None:
    """What an unfinished copy of the same source has left there counts for nothing."""
    move = moves.read(transaction)
    if move and move.stage != "filling":
        raise InvalidInput(f"{target.name} is not empty: it is the source of an earlier copy. Use a new database")
    if move is None:
        if used := rows.first_in_use(transaction):
            raise InvalidInput(
                f"{target.name} is not empty: its table {used} has rows. Copy into a new database, and start no "
                "program on it before the copy has finished"
            )
    elif move.peer != source.place and rows.first_in_use(transaction):
        raise InvalidInput(
            f"{target.name} holds a complete copy of {move.peer}. Run the copy from there again to finish it, "
            "or copy into a new database"
        )


def _fill(source: Backend, target: Backend, progress: Progress) -> str:
    """Returns the id of the move, once the source counts as moved."""
    id = secrets.token_hex(16)
    leaving, filling = Move(id, "leaving", target.place), Move(id, "filling", source.place)

    def lock_source(transaction: Transaction) -> None:
        if (earlier := moves.hold(transaction)) and earlier.stage != "leaving":
            raise _already_moved(source, earlier)
        require_no_work(transaction, "copy the database")
        moves.mark(transaction, leaving)

    def lock_target(transaction: Transaction) -> None:
        moves.hold(transaction)
        _require_empty(source, target, transaction)
        moves.mark(transaction, filling)

    try:
        source.retry_until_unlocked(lock_source)
        target.retry_until_unlocked(lock_target)
        with source.read() as reading:
            target.retry_until_unlocked(partial(_carry_and_compare, filling, progress, reading), _IDLE_SECONDS)
        source.retry_until_unlocked(partial(_change_if_ours, id, leaving._replace(stage="moved")))
    except BaseException as error:
        try:
            source.retry_until_unlocked(partial(_give_up, leaving))
        except StorageError as second:
            raise StorageError(
                f"the copy has stopped ({str(error) or type(error).__name__}), and its source may still be locked "
                f"({second}). Run it again, or give it up with `fsm copy --unlock`"
            ) from error
        raise
    return id


def _carry_and_compare(filling: Move, progress: Progress, source: Transaction, target: Transaction) -> None:
    _change_if_ours(filling.id, None, target)
    counts = {table: rows.count(source, table) for table in TABLES}
    done = {"copied": 0, "compared": 0}

    def tell(stage: Literal["copied", "compared"], count: int) -> None:
        done[stage] += count
        progress(stage, done[stage], sum(counts.values()))

    if keyring.read(target) and keyring.read(source) is None:
        raise InvalidInput("the target has been given a key, and the source has none. Copy into a new database")
    for table in TABLES:
        rows.empty(target, table)
    read = {table: rows.carry(source, target, table, partial(tell, "copied")) for table in TABLES}
    for table in TABLES:
        if not (
            read[table].rows == counts[table]
            and read[table] == rows.summarise(target, table, partial(tell, "compared"))
        ):
            raise StorageError(f"the table {table.name} differs between the source and its copy")
    if keyring.read(target):
        sweep.refuse_plain_text(target)
    moves.mark(target, filling)


def _change_if_ours(id: str, to: Move | None, transaction: Transaction) -> None:
    if (found := moves.hold(transaction)) is None or found.id != id:
        raise StorageError("another `fsm copy` has taken over, or has unlocked the database")
    moves.mark(transaction, to)


def _give_up(leaving: Move, transaction: Transaction) -> None:
    if moves.read(transaction) == leaving and moves.hold(transaction) == leaving:
        moves.mark(transaction, None)


def mark_of(database: Backend) -> Move | None:
    with database.read() as transaction:
        return moves.read(transaction)


def unlock(source: Backend, seen: Move) -> None:
    """Whoever asks for this vouches that the copy is not in use, and never will be."""
    source.retry_until_unlocked(partial(_change_if_ours, seen.id, None))

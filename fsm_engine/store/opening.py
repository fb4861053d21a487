"""Opening a database for an engine: it must be whole, and the engine's keys must fit it."""

import logging

from fsm_engine.errors import StorageError
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.vault import HAS_NO_KEY, MissingKey
from fsm_engine.store.encryption import keyring, sweep
from fsm_engine.store.encryption.cipher import Key
from fsm_engine.store.encryption.keyed_vault import KeyedVault
from fsm_engine.store.moving import moves

log = logging.getLogger("fsm_engine")


def admit(database: Backend, keys: list[Key], *, only_looks: bool = False) -> None:
    """One that holds no values yet is encrypted by the first engine with keys, unless that `only_looks`."""
    with database.read() as transaction:
        require_whole(database, transaction)
        found = keyring.read(transaction)
        is_new = bool(keys) and found is None and not sweep.has_values(transaction)
    if keys and found is None:
        if is_new and only_looks:
            return
        found = database.retry_until_unlocked(lambda each: _encrypt_if_empty(each, keys[0])) if is_new else None
        if found is None:
            raise StorageError(
                f"{database.name} is not encrypted, and this engine has keys. Stop all that writes to it, and run "
                "`fsm rekey` with those keys"
            )
    if found is None:
        return
    if found[1].has_plain_text:
        raise StorageError(f"{database.name} is only partly encrypted; run `fsm rekey` again to finish that")
    try:
        if not keys:
            raise MissingKey(HAS_NO_KEY)
        database.vault = KeyedVault(database, keys, *found)
    except MissingKey as error:
        raise MissingKey(f"{database.name}: {error}") from None


def require_whole(database: Backend, transaction: Transaction) -> None:
    if (move := moves.read(transaction)) and move.stage == "filling":
        raise StorageError(
            f"{database.name} is the target of a copy from {move.peer}, which has not finished. If that has "
            "stopped, run `fsm copy` again"
        )
    if move and move.stage == "moved":
        log.warning("%s has been copied to %s, so it can only be read", database.name, move.peer)
    elif move:
        log.warning(
            "%s is being copied to %s, so it can only be read. If that has stopped, run `fsm copy` again, or give "
            "it up with `fsm copy --unlock`",
            *(database.name, move.peer),
        )


def _encrypt_if_empty(transaction: Transaction, key: Key) -> tuple[int, keyring.Keyring] | None:
    transaction.take_turn("registrar")
    if keyring.read(transaction) is None:
        sweep.shut_out_writers(transaction)
        if sweep.has_values(transaction):
            return None
        sweep.refuse_plain_text(transaction)
        keyring.save(transaction, keyring.Keyring.new(key, has_plain_text=False))
    return keyring.read(transaction)

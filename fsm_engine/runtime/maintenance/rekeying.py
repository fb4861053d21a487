"""Encrypting a database, and changing its key. `store/encryption/keyring.py` has the theory.

Each batch is a commit, and what is left to do can be told from the rows, so it is safe to interrupt and repeat.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.runtime.maintenance.quiet import require_no_work
from fsm_engine.store import opening
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.encryption import keyring, sweep
from fsm_engine.store.encryption.cipher import Key
from fsm_engine.store.encryption.keyed_vault import KeyedVault
from fsm_engine.store.encryption.keyring import Keyring
from fsm_engine.store.queues import pools
from fsm_engine.store.tables import DATA, KEYRING


class Rekeyed(NamedTuple):
    key_id: str
    was_plain: bool
    changed: int
    """How many stored values."""
    damaged: int
    """Those that no key opens. They are left as they are."""


def rekey(database: Backend, keys: list[Key], progress: Callable[[int], object] = lambda _: None) -> Rekeyed:
    """It takes a database that was opened with no keys, and leaves the first of these the only one in use.

    `progress` is told how many values are done.
    """
    if not keys:
        raise InvalidInput(
            "there is no key: put the new one first in FSM_ENCRYPTION_KEYS, and any old ones after it"
        )
    with database.read() as transaction:
        opening.require_whole(database, transaction)
    version, ring = database.retry_until_unlocked(partial(_begin, keys))
    database.vault = KeyedVault(database, keys, version, ring)
    changed = damaged = 0
    for column in (each for each, kept in DATA.items() if kept == "sealed" or ring.has_plain_text):
        after = None
        while True:
            work = partial(sweep.sweep_some, column=column, after=after, takes_plain_text=ring.has_plain_text)
            swept = database.retry_until_done(work, by_key=False)
            changed, damaged, after = changed + swept.changed, damaged + swept.damaged, swept.after
            progress(changed)
            if after is None:
                break
    if ring.has_plain_text:
        database.retry_until_done(partial(pools.forget_tenants, tenants=None), by_key=False)
        # The free pages still have plain text. Before the end, so that a repeat would do it.
        database.rebuild()
    database.retry_until_done(partial(_finish, keys[0], version))
    return Rekeyed(keys[0].id, ring.has_plain_text, changed, damaged)


def _begin(keys: list[Key], transaction: Transaction) -> tuple[int, Keyring]:
    """Once this has committed, nothing is written but under the first key."""
    transaction.take_turn("registrar")
    transaction.shut_out_others([KEYRING], readers_too=True)
    first, found = keys[0], keyring.read(transaction)
    if found is None:
        sweep.shut_out_writers(transaction)
        require_no_work(transaction, "encrypt the database")
        sweep.refuse_plain_text(transaction)
        keyring.save(transaction, Keyring.new(first, has_plain_text=True))
    else:
        ring = found[1]
        permanent_key = ring.permanent_key(keys)
        if ring.has_plain_text and first.id not in ring.in_use:
            raise InvalidInput("an earlier `fsm rekey` has not finished; put its key first, and rotate afterwards")
        if (wanted := ring.with_sole_writer(first, keys, permanent_key)) != ring:
            keyring.save(transaction, wanted)
    found = keyring.read(transaction)
    assert found is not None
    return found


def _finish(key: Key, begun_at: int, transaction: Transaction) -> None:
    found = keyring.read(transaction, locks=True)
    if found and key.id in found[1].in_use and found[1] == found[1].with_only(key):
        return
    # By the version, since a keyring that has been changed and changed back may have let another key write.
    if found is None or found[0] != begun_at:
        raise StorageError(
            "another key has come into use meanwhile; give every host the same keys, and repeat this"
        )
    keyring.save(transaction, found[1].with_only(key))

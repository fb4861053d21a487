"""What stands between users' values and their columns. This one lets them pass. `encryption/` has the other."""

from __future__ import annotations

from typing import TYPE_CHECKING

import sqlalchemy as sa

from fsm_engine.errors import StorageError
from fsm_engine.store.db.batches import Row
from fsm_engine.store.tables import KEYRING

if TYPE_CHECKING:
    from fsm_engine.store.db.database import Transaction

MARK = "\x01"
"""All that is sealed begins with this, and so does every keyed digest. No JSON and no searchable text does."""
HOW_TO_GIVE_KEYS = "in FSM_ENCRYPTION_KEYS or Engine(keys=)"
HAS_NO_KEY = f"the database is encrypted, and this engine has no key; give it one {HOW_TO_GIVE_KEYS}"
KEYRING_VERSION = sa.select(KEYRING.c.version)


class MissingKey(StorageError):
    """It is this engine that cannot read or write, so it says nothing about what is stored."""


class Vault:
    encrypts = False
    version: int | None = None
    """Of the keyring, when it was last found to fit this engine's keys."""

    def sealed(self, table: sa.Table, rows: list[Row]) -> list[Row]:
        """As they are to be stored. It does not change those that it is given."""
        return rows

    def seal(self, text: str, owner: int) -> str:
        return text

    def digest(self, text: str) -> str:
        """What to search a column of digests for. Given a keyed digest, it returns that."""
        return text

    def open(self, transaction: Transaction, stored: str, owner: int) -> str:
        if stored[:1] == MARK:
            self.before_searching(transaction)
        return stored

    def before_searching(self, transaction: Transaction) -> None:
        """If the database has been encrypted since it was opened, a search for plain text would find nothing."""
        if transaction.fetch(KEYRING_VERSION):
            raise MissingKey(HAS_NO_KEY)

    def for_writing(self, transaction: Transaction) -> Vault:
        """The one that fits the keyring. Raises if this engine may not write; with no keys, triggers do that."""
        return self

    def before_commit(self, transaction: Transaction) -> None:
        """For a transaction that has written without asking `for_writing`."""

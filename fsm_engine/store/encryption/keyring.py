"""What an encrypted database knows of its keys. It holds none of them.

Theory of operation. A key is *in use* from the commit of the first write under it, and an engine must have every
key that is in use. Digests are made with one permanent key, which is stored sealed under each of those. A rotation
first *retires* all keys but one, so that nothing more is written under them. When it has sealed everything anew,
they are no longer in use. They stay retired, so that a host with an old list cannot bring one back.
"""

import secrets

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fsm_engine.errors import StorageError
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.vault import HOW_TO_GIVE_KEYS, MissingKey
from fsm_engine.store.encryption.cipher import KEY_BYTES, Key
from fsm_engine.store.tables import KEYRING
from fsm_engine.values import Undecodable

_READ = sa.select(KEYRING)


class Keyring(msgspec.Struct, frozen=True):
    """The field names are stored."""

    in_use: dict[str, str]
    """By the id of each key, the permanent one, sealed under it."""
    retired: tuple[str, ...] = ()
    has_plain_text: bool = False
    """The database was in use before it was given a key, and its encryption has not finished."""

    @classmethod
    def new(cls, key: Key, *, has_plain_text: bool) -> "Keyring":
        return cls({key.id: key.seal(secrets.token_hex(KEY_BYTES), 0)}, (), has_plain_text)

    def permanent_key(self, keys: list[Key]) -> bytes:
        """Raises MissingKey unless `keys` has all that are in use."""
        own = {key.id: key for key in keys}
        if lacking := sorted(self.in_use.keys() - own.keys()):
            raise MissingKey(
                f"the database is encrypted with a key that this engine lacks, whose id is {', '.join(lacking)}. "
                f"The ids of its own are {', '.join(own)}. Add that key {HOW_TO_GIVE_KEYS}"
            )
        try:
            return next(bytes.fromhex(own[id].open(sealed, 0)) for id, sealed in self.in_use.items())
        except Undecodable:
            raise StorageError("the table fsm_keyring is damaged; restore it from a backup") from None

    def writer(self, keys: list[Key]) -> Key:
        """Of keys that include all those in use, one of which is not retired."""
        return next(key for key in keys if key.id not in self.retired)

    def with_key(self, key: Key, permanent_key: bytes) -> "Keyring":
        return replace(self, in_use={key.id: key.seal(permanent_key.hex(), 0), **self.in_use})

    def with_sole_writer(self, key: Key, others: list[Key], permanent_key: bytes) -> "Keyring":
        retired = {*self.retired, *self.in_use, *(each.id for each in others)} - {key.id}
        return replace(self.with_key(key, permanent_key), retired=tuple(sorted(retired)))

    def with_only(self, key: Key) -> "Keyring":
        return Keyring({key.id: self.in_use[key.id]}, self.retired)


def read(transaction: Transaction, *, locks: bool = False) -> tuple[int, Keyring] | None:
    """With its version."""
    for version, body in transaction.run(_READ.with_for_update()) if locks else transaction.fetch(_READ):
        return version, msgspec.json.decode(body, type=Keyring)
    return None


def save(transaction: Transaction, keyring: Keyring) -> None:
    """The version is random, so that no other database's keyring has the same."""
    row = {"version": secrets.randbits(62) + 1, "body": msgspec.json.encode(keyring).decode()}
    if not transaction.run(KEYRING.update().values(row)).rowcount:
        transaction.insert(KEYRING, [row])

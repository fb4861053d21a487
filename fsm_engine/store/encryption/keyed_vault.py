"""The vault of an engine that has keys."""

from collections.abc import Callable
from functools import cache
from hashlib import blake2b

import sqlalchemy as sa

from fsm_engine.machine.steps.lanes import apart_from_tenant, of_tenant
from fsm_engine.store.db.batches import FINDS, Row
from fsm_engine.store.db.database import Collision, Database, Transaction
from fsm_engine.store.db.vault import KEYRING_VERSION, MARK, MissingKey, Vault
from fsm_engine.store.encryption import keyring
from fsm_engine.store.encryption.cipher import PREFIX_LENGTH, Key
from fsm_engine.store.encryption.keyring import Keyring
from fsm_engine.store.tables import DATA
from fsm_engine.store.tables.columns import Kept
from fsm_engine.values import Undecodable

# A caller's transaction may see the past. It is then refused this lock, if the row has changed since.
_SHARE_VERSION = KEYRING_VERSION.with_for_update(read=True)
_UNCHECKED = 0


class KeyedVault(Vault):
    """It is for one version of the keyring, and then gives its database another. A transaction keeps to one."""

    encrypts = True

    def __init__(self, database: Database, keys: list[Key], version: int, ring: Keyring) -> None:
        self._database = database
        self.keys, self.permanent_key = keys, ring.permanent_key(keys)
        self.writer = ring.writer(keys)
        self.version = version if self.writer.id in ring.in_use else _UNCHECKED
        self._by_prefix = {key.prefix: key for key in keys}

    def way(self, kept: Kept) -> Callable[[str, int], str]:
        """What turns a text and its owner into what is stored. It is for one batch."""
        match kept:
            case "sealed":
                return self.writer.sealer()
            case "digest":
                return lambda text, _: self.digest(text)
            case "digest after a lane":
                return self._digest_after_a_lane

    def sealed(self, table: sa.Table, rows: list[Row]) -> list[Row]:
        owner, fields = _layout(table, tuple(rows[0]))
        rows = [row.copy() for row in rows] if fields else rows
        for kept, names in fields.items():
            store = self.way(kept)
            for row in rows:
                for name in names:
                    if (text := row[name]) is not None:
                        row[name] = store(text, row.get(owner) or 0)
        return rows

    def seal(self, text: str, owner: int) -> str:
        return self.writer.seal(text, owner)

    def digest(self, text: str) -> str:
        """Of each line, so that a column can list several."""
        if "\n" in text:
            return "\n".join(map(self.digest, text.split("\n")))
        if not text or text[0] == MARK:
            return text
        return MARK + blake2b(text.encode(), key=self.permanent_key, digest_size=16).hexdigest()

    def _digest_after_a_lane(self, text: str, owner: int) -> str:
        lane, tenant = apart_from_tenant(text)
        return of_tenant(lane, self.digest(tenant))

    def open(self, transaction: Transaction, stored: str, owner: int) -> str:
        if key := self._by_prefix.get(stored[:PREFIX_LENGTH]):
            return key.open(stored, owner)
        self._checked(keyring.read(transaction))
        raise Undecodable("it is not encrypted with any key of the database's")

    def before_searching(self, transaction: Transaction) -> None:
        """A rotation changes no digest."""

    def for_writing(self, transaction: Transaction) -> "KeyedVault":
        """On PostgreSQL the query also holds a lock, which a rotation waits for before it retires a key."""
        if transaction.fetch(_SHARE_VERSION if transaction.is_guest else KEYRING_VERSION) == [(self.version,)]:
            return self
        version, ring = self._checked(keyring.read(transaction))
        if ring.writer(self.keys).id not in ring.in_use:
            version, ring = self._checked(keyring.read(transaction, locks=True))
        vault = self._database.vault = KeyedVault(self._database, self.keys, version, ring)
        if vault.writer.id not in ring.in_use:
            # With its first write and not on opening, so that a mere look with a new key shuts no engine out.
            keyring.save(transaction, ring.with_key(vault.writer, self.permanent_key))
        return vault

    def before_commit(self, transaction: Transaction) -> None:
        if self.for_writing(transaction).writer.id != self.writer.id:
            raise Collision("the key that it wrote with has just been retired")

    def _checked(self, found: tuple[int, Keyring] | None) -> tuple[int, Keyring]:
        if found is None or found[1].permanent_key(self.keys) != self.permanent_key:
            raise MissingKey("the database has been replaced since this engine opened it; restart its program")
        return found


def owner_of(table: sa.Table) -> str | None:
    """The column with the uid that its rows are sealed for. A debt changes hands, but its origin stays."""
    return next((name for name in ("origin_uid", "instance_uid", "uid") if name in table.c), None)


@cache
def _layout(table: sa.Table, fields: tuple[str, ...]) -> tuple[str, dict[Kept, list[str]]]:
    """The field that has the owner, and by how they are kept, those that have users' values."""
    names = {field: field.removeprefix(FINDS) for field in fields}
    kept: dict[Kept, list[str]] = {}
    for field, name in names.items():
        if table.c[name] in DATA:
            kept.setdefault(DATA[table.c[name]], []).append(field)
    owner = next((field for field, name in names.items() if name == owner_of(table)), "")
    assert owner or not owner_of(table) or "sealed" not in kept, "it needs its owner"
    return owner, kept

"""What operators leave behind: the Monitor's receipts, the keyring, and the mark of a copy."""

from sqlalchemy import Index

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base, partial_index


class Receipts(Base, table=True):
    """A form that was sent, under its one-time `key`. `body` says what it asked, and then what came of it."""

    __table_args__ = (
        Index("fsm_receipts_by_time", "seen_at"),
        partial_index("fsm_receipts_by_instance", "instance_id", where="instance_id IS NOT NULL"),
    )

    key: str = columns.text(primary_key=True)
    digest: str = columns.data("digest")
    seen_at: int = columns.big()
    body: str = columns.data()
    instance_id: str | None = columns.text()


class ReceiptItems(Base, table=True):
    """An instance that a bulk command has dealt with, written in the same commit. `refusal` says why not."""

    __table_args__ = (Index("fsm_receipt_items_by_instance", "instance_uid"),)

    key: str = columns.text(primary_key=True)
    instance_uid: int = columns.big(primary_key=True)
    refusal: str | None = columns.data()


class Keyring(Base, table=True):
    """The one row of an encrypted database. Each change of `body` has a new `version`."""

    version: int = columns.big(primary_key=True, sa_column_kwargs={"autoincrement": False})
    body: str = columns.text()


class Moves(Base, table=True):
    """The one row of a database that is the source or the target of a copy. `peer` names the other."""

    id: str = columns.text(primary_key=True)
    stage: str = columns.text()
    peer: str = columns.text()

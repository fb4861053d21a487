"""The audit log, and the feeds that read it."""

from sqlalchemy import Index, UniqueConstraint

from fsm_engine.store.db.portable import TransactionId
from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base, partial_index

IS_ENDING = (
    "(to_status = 'completed' OR to_status = 'cancelled' OR to_status = 'error')"
    " AND (from_status IS NULL OR from_status <> to_status)"
)
"""Of an audit record. A query must repeat these very words to be given their index."""


class Audit(Base, table=True):
    """`txid` is PostgreSQL's id of the writing transaction, since `seq` is not in the order of commits there."""

    __table_args__ = (
        UniqueConstraint("instance_uid", "version", name="fsm_audit_version"),
        Index("fsm_audit_by_time", "at", "seq"),
        Index("fsm_audit_by_actor", "actor", "at", "seq"),
        Index("fsm_audit_by_from_state", "from_state", "at", "seq"),
        Index("fsm_audit_by_to_state", "to_state", "at", "seq"),
        partial_index("fsm_audit_endings", "at", "to_status", "instance_uid", where=IS_ENDING),
        partial_index("fsm_audit_by_event", "event", "at", "seq", where="event IS NOT NULL"),
        partial_index("fsm_audit_by_transaction", "txid", where="txid IS NOT NULL"),
        {"sqlite_autoincrement": True},
    )

    seq: int = columns.serial()
    txid: int | None = columns.big(sa_column_kwargs={"server_default": TransactionId()})
    instance_uid: int = columns.big()
    version: int = columns.big()
    at: int = columns.big()
    trigger: str = columns.text()
    from_state: str | None = columns.text()
    to_state: str = columns.text()
    from_status: str | None = columns.text()
    to_status: str = columns.text()
    actor: str = columns.text()
    note: str | None = columns.data()
    stayed: int | None = columns.big()
    detail: str = columns.data()
    event: str | None = columns.text()
    step: str | None = columns.text()
    """These two repeat names from `detail`, which SQL may be unable to read."""


class Feeds(Base, table=True):
    """A named reader's `place` in the audit log. It moves only under the `token` of the one reader that has it."""

    name: str = columns.text(primary_key=True)
    filter: str = columns.data()
    place: str = columns.text()
    created_at: int = columns.big()
    is_subscribed: bool
    """Then it is for the handler alone."""
    alert_after: int | None = columns.big()
    token: str | None = columns.text()
    reader: str | None = columns.text()
    leased_until: int = columns.big()
    offered: str | None = columns.text()
    """The place after the records that a reader over HTTP has yet to acknowledge."""
    failures: int
    retry_at: int | None = columns.big()
    error_type: str | None = columns.text()
    error: str | None = columns.data()
    missed: int = columns.big()
    """How many of its records retention has deleted unread, since a watchdog last looked."""


class FeedMembers(Base, table=True):
    """An erased instance that had the labels of a feed. The row goes once that feed has read its records."""

    instance_uid: int = columns.big(primary_key=True)
    feed: str = columns.text(primary_key=True)

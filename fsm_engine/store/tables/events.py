"""Kept events, identifiers and tasks."""

from sqlalchemy import Index

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base, partial_index

IS_HELD, IS_FREE = "holder_uid <> 0", "holder_uid = 0"
"""Of an identifier. A query must repeat these very words to be given their index."""


class Mailbox(Base, table=True):
    instance_uid: int = columns.big(primary_key=True)
    version: int = columns.big(primary_key=True)
    name: str = columns.text()
    actor: str = columns.text()
    note: str | None = columns.data()
    sent_at: int = columns.big()
    lapses_at: int | None = columns.big()
    data: str = columns.data()
    identifier: str | None = columns.text()


class EventKeys(Base, table=True):
    instance_uid: int = columns.big(primary_key=True)
    name: str = columns.text(primary_key=True)
    key: str = columns.data("digest", primary_key=True)


class Identifiers(Base, table=True):
    """One value of one identifier, by its digest. The key gives it one holder at most, and the row is its lock.

    `holder_uid` is 0 while nobody holds it. The row outlasts its holder, to say when the last one ended.
    """

    __table_args__ = (
        partial_index("fsm_identifiers_held", "holder_uid", where=IS_HELD),
        partial_index("fsm_identifiers_free", "touched_at", where=IS_FREE),
    )

    digest: str = columns.data("digest", primary_key=True)
    holder_uid: int = columns.big()
    touched_at: int = columns.big()
    ended_at: int | None = columns.big()
    awaited_until: int | None = columns.big()
    """When the last of the events that were kept for it lapses."""


class IdentifierKeys(Base, table=True):
    """The key of a `send_to`, in one digest with its value and its event. `taker_uid` was given the event."""

    __table_args__ = (Index("fsm_identifier_keys_by_time", "expires_at"),)

    digest: str = columns.data("digest", primary_key=True)
    expires_at: int = columns.big()
    taker_uid: int | None = columns.big()


class EarlyEvents(Base, table=True):
    """Kept for whoever comes to hold the value `digest`. Once it has lapsed, `alerted_at` is set."""

    __table_args__ = (
        Index("fsm_early_events_by_value", "digest"),
        Index("fsm_early_events_by_process", "process", "lapses_at"),
        Index("fsm_early_events_by_time", "alerted_at", "lapses_at"),
        {"sqlite_autoincrement": True},
    )

    id: int = columns.serial()
    digest: str = columns.data("digest")
    process: str = columns.text()
    identifier: str = columns.text()
    value: str = columns.data()
    event: str = columns.text()
    key: str = columns.data()
    actor: str = columns.text()
    note: str | None = columns.data()
    sent_at: int = columns.big()
    lapses_at: int = columns.big()
    alerted_at: int | None = columns.big()
    data: str = columns.data()


class Tasks(Base, table=True):
    """The inbox: a row for each role of each task that can be decided now. An empty role is anyone.

    `barred` has those who may not, each between two line breaks.
    """

    __table_args__ = (Index("fsm_tasks_by_role", "role", "due_at", "instance_uid"),)

    instance_uid: int = columns.big(primary_key=True)
    role: str = columns.data("digest", primary_key=True)
    due_at: int = columns.big()
    process: str = columns.text()
    barred: str = columns.data("digest")
    shown: str = columns.data()


class Refusals(Base, table=True):
    """The latest events that a task or a row turned down."""

    instance_uid: int = columns.big(primary_key=True)
    seq: int = columns.big(primary_key=True)
    version: int = columns.big()
    at: int = columns.big()
    state: str = columns.text()
    event: str = columns.text()
    actor: str = columns.text()
    reason: str = columns.data()

"""Alerts, and the notifications about them."""

from sqlalchemy import Index

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base, partial_index


class StoredAlert(Base):
    """One that a decision raised has no `opened_at` until the next pass. An empty `error_type` is none.

    One about a `schedule`, a `pool` or a `feed` has that one's key or name, and no instance.
    """

    id: int = columns.serial()
    instance_uid: int | None = columns.big()
    kind: str = columns.text()
    episode: int = columns.big()
    process: str = columns.text()
    state: str = columns.text()
    error_type: str = columns.text()
    message: str = columns.data(default="")
    since: int = columns.big()
    checked_version: int = columns.big()
    opened_at: int | None = columns.big(default=None)
    resolved_at: int | None = columns.big(default=None)
    abandon_at: int | None = columns.big(default=None)
    repeat_every: int | None = columns.big(default=None)
    notify_at: int | None = columns.big(default=None)
    notified_at: int | None = columns.big(default=None)
    acknowledged_by: str | None = columns.text(default=None)
    acknowledged_at: int | None = columns.big(default=None)
    note: str | None = columns.data(default=None)
    schedule: str | None = columns.text(default=None)
    pool: str | None = columns.text(default=None)
    feed: str | None = columns.text(default=None)


class Alerts(StoredAlert, table=True):
    __table_args__ = (
        partial_index(
            "fsm_alerts_open", "instance_uid", "kind", "episode", where="resolved_at IS NULL", unique=True
        ),
        partial_index("fsm_alerts_to_tell", "notify_at", where="notify_at IS NOT NULL"),
        partial_index("fsm_alerts_resolved", "resolved_at", where="resolved_at IS NOT NULL"),
        Index("fsm_alerts_by_instance", "instance_uid"),
        {"sqlite_autoincrement": True},
    )


class Notifications(Base, table=True):
    """The outbox. `cause` is the same for all messages on one process, state, kind and error type."""

    __table_args__ = (Index("fsm_notifications_by_cause", "cause", "id"), {"sqlite_autoincrement": True})

    id: int = columns.serial()
    cause: str = columns.text()
    created_at: int = columns.big()
    is_recovery: int
    still_open: int
    body: str = columns.data()


class Sinks(Base, table=True):
    """`sink` is a digest, never the URL. One watchdog at a time delivers to it, under `lease`."""

    sink: str = columns.text(primary_key=True)
    since: int = columns.big()
    lease: str | None = columns.text()
    leased_until: int = columns.big()
    seen_at: int | None = columns.big()
    """The last pass of a watchdog that has it."""


class Deliveries(Base, table=True):
    """With no `failures`, the sink is no longer owed the message."""

    notification_id: int = columns.big(primary_key=True)
    sink: str = columns.text(primary_key=True)
    failures: int | None


class Stamps(Base, table=True):
    """When something last happened, such as a watchdog's pass."""

    name: str = columns.text(primary_key=True)
    at: int = columns.big()

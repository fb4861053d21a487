"""The schema. It is private: every table is prefixed `fsm_`, on metadata apart from the host's.

Times are microseconds since 1970 and values are JSON text (see `values.encode`), because the
databases' own date and JSON types each change what they are given. There are no foreign keys: they
would cost a lookup for every row on the hot path, and `verify` finds orphans.

A column that can hold users' values is declared `_data`. That says how an encrypted database stores it, and it
must also have a fate in `erasure.py`.
"""

from functools import cache
from typing import Any, Literal, cast

from pydantic.alias_generators import to_snake
from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.orm import declared_attr, registry
from sqlmodel import Field, SQLModel

from fsm_engine.store.db.portable import TransactionId

metadata = MetaData(naming_convention={"pk": "%(table_name)s_pk"})

IS_ENDING = (
    "(to_status = 'completed' OR to_status = 'cancelled' OR to_status = 'error')"
    " AND (from_status IS NULL OR from_status <> to_status)"
)
"""Of an audit record. A query must repeat these very words to be given their index."""
IS_SUSPECT = "company = 'suspect'"
"""Of an instance, likewise."""
IS_FINISHED = "CASE status WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 1 END = 1"
"""Likewise. No planner can take these words to the index of statuses instead."""
IS_HELD, IS_FREE = "holder_uid <> 0", "holder_uid = 0"
"""Of an identifier. A query must repeat these very words too."""
# SQLite numbers only a column that is declared INTEGER.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")
# In the order of its bytes, whatever the server's language, so that a prefix is a range.
_PATH = Text().with_variant(Text(collation="C"), "postgresql")


class Base(SQLModel, registry=registry(metadata=metadata)):
    @declared_attr.directive
    def __tablename__(cls: Any) -> str:
        return f"fsm_{to_snake(cls.__name__)}"


def _big(**options: Any) -> Any:
    return Field(sa_type=BigInteger, **options)


def _text(**options: Any) -> Any:
    return Field(sa_type=Text, **options)


def _path(**options: Any) -> Any:
    return Field(sa_type=cast(Any, _PATH), **options)


Kept = Literal["sealed", "digest", "digest after a lane"]
"""What is sealed can be read with a key. A digest can only be searched for."""


def _data(kept: Kept = "sealed", type: Any = Text, **options: Any) -> Any:
    return Field(sa_type=type, sa_column_kwargs={"info": {"kept": kept}}, **options)


def _serial() -> Any:
    return Field(None, sa_type=_SERIAL, primary_key=True)


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


class Revisions(Base, table=True):
    """`parameters` has, by step, the names that it took in the code which registered the revision first."""

    __table_args__ = (UniqueConstraint("process", "digest", name="fsm_revisions_digest"),)

    process: str = _text(primary_key=True)
    revision: int = Field(primary_key=True)
    digest: str = _text()
    definition: str = _text()
    created_at: int = _big()
    parameters: str | None = _text()


class RevisionsInForce(Base, table=True):
    """The highest that live workers have, or last had. A process that no worker has had has no row."""

    process: str = _text(primary_key=True)
    revision: int


class Workers(Base, table=True):
    """A row for each engine that works. It is deleted by the next one that is seen after `live_until`."""

    id: str = _text(primary_key=True)
    seen_at: int = _big()
    live_until: int = _big()
    declares: str = _text()
    name: str | None = _text()
    """Its actor in the audit log. None once it has stopped."""
    stays: int | None
    """Unless it is 1, the engine works only until it is idle, and says nothing when it stops."""


class StoredSchedule(Base):
    """In force unless it has been rolled back. `last_id` is the instance of the last tick."""

    process: str = _text(primary_key=True)
    key: str = _text(primary_key=True)
    revision: int
    next_at: int | None = _big()
    last_id: str | None = _text(default=None)
    owed_from: int | None = _big(default=None)
    owed_until: int | None = _big(default=None)
    rolled_back_at: int | None = _big(default=None)


class Schedules(StoredSchedule, table=True):
    pass


class Pools(Base, table=True):
    """`allowance` has the limits that are in force. No attempt begins before `next_at`."""

    name: str = _text(primary_key=True)
    next_at: int = _big()
    allowance: str = _text()
    breaker: str | None = _data()
    offers: str | None = _text()
    reopened_at: int | None = _big()
    paused_at: int | None = _big()
    changed_by: str | None = _text()
    changed_at: int | None = _big()
    note: str | None = _data()


class PoolVerdicts(Base, table=True):
    """They are written with no lock on their pool. Whoever next has that lock takes them into its breaker."""

    __table_args__ = (Index("fsm_pool_verdicts_by_pool", "pool", "seq"),)

    seq: int = _serial()
    pool: str = _text()
    body: str = _text()


class PoolTenants(Base, table=True):
    """A tenant whose rate lets no attempt begin before `next_at`. The row goes once that has passed."""

    __table_args__ = (Index("fsm_pool_tenants_by_time", "pool", "next_at"),)

    pool: str = _text(primary_key=True)
    tenant: str = _data("digest", _PATH, primary_key=True)
    next_at: int = _big()


class Instances(Base, table=True):
    """Rewritten by every move, so it holds nothing large."""

    __table_args__ = (
        UniqueConstraint("id", name="fsm_instances_id"),
        CheckConstraint(
            # No IN lists: SQLite would build a table for each, for every row that it writes.
            "CASE status"
            " WHEN 'running' THEN reason IS NOT NULL"
            " AND (reason = 'executing' OR reason = 'ready' OR reason = 'retrying' OR reason = 'undoing')"
            " WHEN 'paused' THEN reason IS NOT NULL"
            " AND (reason = 'waiting' OR reason = 'children' OR reason = 'operator')"
            " ELSE reason IS NULL"
            " AND (status = 'started' OR status = 'error' OR status = 'completed' OR status = 'cancelled') END",
            name="fsm_instances_status",
        ),
        CheckConstraint(
            "lease_token IS NULL OR (due_at IS NOT NULL AND ready_at IS NULL)", name="fsm_instances_lease_ends"
        ),
        CheckConstraint(
            "status NOT IN ('completed', 'cancelled') OR (due_at IS NULL AND ready_at IS NULL)",
            name="fsm_instances_final_rests",
        ),
        _partial_index("fsm_instances_due", "due_at", where="due_at IS NOT NULL"),
        _partial_index("fsm_instances_ready", "lane", "ready_at", "uid", where="lane IS NOT NULL"),
        _partial_index("fsm_instances_turns", "tenant_lane", "ready_at", "uid", where="tenant_lane IS NOT NULL"),
        _partial_index("fsm_instances_pooled", "pool", "ready_at", "uid", where="pool IS NOT NULL"),
        _partial_index("fsm_instances_by_tenant", "tenant", "uid", where="tenant IS NOT NULL"),
        _partial_index("fsm_instances_suspects", "ready_at", where=IS_SUSPECT),
        _partial_index("fsm_instances_watched", "watch_at", where="watch_at IS NOT NULL"),
        _partial_index("fsm_instances_expiring", "expires_at", where="expires_at IS NOT NULL"),
        _partial_index("fsm_instances_to_erase", "erase_at", where="erase_at IS NOT NULL"),
        _partial_index("fsm_instances_by_parent", "parent_uid", "uid", where="parent_uid IS NOT NULL"),
        _partial_index("fsm_instances_by_root", "root_uid", where="root_uid IS NOT NULL"),
        # An instance enters these two once, so no step has to keep them up.
        _partial_index("fsm_instances_finished_by_state", "final_state", "process", "uid", where=IS_FINISHED),
        _partial_index("fsm_instances_finished_by_start", "created_at", "uid", where=IS_FINISHED),
        Index("fsm_instances_by_status", "status", "uid"),
        Index("fsm_instances_by_process", "process", "uid"),
        {"sqlite_autoincrement": True},
    )

    uid: int = _serial()
    id: str = _text()
    nonce: str = _text()
    process: str = _text()
    revision: int
    state: str = _text()
    status: str = _text()
    reason: str | None = _text()
    version: int = _big()
    created_at: int = _big()
    updated_at: int = _big()
    lease_token: str | None = _text()
    due_at: int | None = _big()
    ready_at: int | None = _big()
    step: str | None = _text()
    lookup: str | None = _text()
    pool: str | None = _text()
    wake_at: int | None = _big()
    awaited_until: int | None = _big()
    status_since: int = _big()
    watch_at: int | None = _big()
    expires_at: int | None = _big()
    error_type: str | None = _text()
    parent_uid: int | None = _big()
    root_uid: int | None = _big()
    path: str | None = _text()
    parent_link: str | None = _data()
    trace: str | None = _text()
    progress: str = _data()
    format: int = Field(sa_column_kwargs={"server_default": "2"})
    signature: str | None = _text()
    company: str | None = _text()
    frees_id: int | None
    tenant: str | None = _data("digest")
    priority: int = Field(sa_column_kwargs={"server_default": "5"})
    lane: str | None = _path()
    tenant_lane: str | None = _data("digest after a lane", _PATH)
    """One column and not two, so that no planner can look for one tenant by walking through the whole lane."""
    final_state: str | None = _text()
    """Its state, once it has finished. With any index on `state`, each step would have to rewrite every index."""
    tenant_name: str | None = _data()
    erase_at: int | None = _big()


class UsedIds(Base, table=True):
    """Of deleted instances whose ids must not start another. `input` is a digest too, as `revision` read it."""

    digest: str = _text(primary_key=True)
    process: str = _text()
    revision: int
    input: str = _data("digest")


class Values(Base, table=True):
    """An instance's `input`, `first_input`, `item`, `labels`, `identifiers`, `vars` or `output`.

    Each is written when it changes. A long list in `vars` may begin in rows of its own (`writes/list_pieces.py`).
    """

    instance_uid: int = _big(primary_key=True)
    name: str = _text(primary_key=True)
    value: str = _data()


class Arguments(Base, table=True):
    """Those of a visit's attempts, its lookup and its undo. They are written once, and not at all if empty."""

    instance_uid: int = _big(primary_key=True)
    visit: int = _big(primary_key=True)
    args: str = _data()


class Checkpoints(Base, table=True):
    """The key lets a visit finish once. `read_as` is the name of its result in `steps`, until a later one has it.

    That is the name of its state, unless a change of revision has renamed the state since.
    """

    __table_args__ = (
        CheckConstraint("kind IN ('run', 'undo')", name="fsm_checkpoints_kind"),
        _partial_index(
            "fsm_checkpoints_latest", "instance_uid", "read_as", where="read_as IS NOT NULL", unique=True
        ),
    )

    instance_uid: int = _big(primary_key=True)
    visit: int = _big(primary_key=True)
    kind: str = _text(primary_key=True)
    version: int = _big()
    read_as: str | None = _text()
    state: str = _text()
    step: str = _text()
    attempt: int
    idempotency_key: str = _data()
    started_at: int = _big()
    finished_at: int = _big()
    result: str = _data()


class Labels(Base, table=True):
    """An index of the labels, which are read from `fsm_values`."""

    __table_args__ = (Index("fsm_labels_by_value", "name", "value", "instance_uid"),)

    instance_uid: int = _big(primary_key=True)
    name: str = _data("digest", primary_key=True)
    value: str = _data("digest")


class Audit(Base, table=True):
    """`txid` is PostgreSQL's id of the writing transaction, since `seq` is not in the order of commits there."""

    __table_args__ = (
        UniqueConstraint("instance_uid", "version", name="fsm_audit_version"),
        Index("fsm_audit_by_time", "at", "seq"),
        Index("fsm_audit_by_actor", "actor", "at", "seq"),
        Index("fsm_audit_by_from_state", "from_state", "at", "seq"),
        Index("fsm_audit_by_to_state", "to_state", "at", "seq"),
        _partial_index("fsm_audit_endings", "at", "to_status", "instance_uid", where=IS_ENDING),
        _partial_index("fsm_audit_by_event", "event", "at", "seq", where="event IS NOT NULL"),
        _partial_index("fsm_audit_by_transaction", "txid", where="txid IS NOT NULL"),
        {"sqlite_autoincrement": True},
    )

    seq: int = _serial()
    txid: int | None = _big(sa_column_kwargs={"server_default": TransactionId()})
    instance_uid: int = _big()
    version: int = _big()
    at: int = _big()
    trigger: str = _text()
    from_state: str | None = _text()
    to_state: str = _text()
    from_status: str | None = _text()
    to_status: str = _text()
    actor: str = _text()
    note: str | None = _data()
    stayed: int | None = _big()
    detail: str = _data()
    event: str | None = _text()
    step: str | None = _text()
    """These two repeat names from `detail`, which SQL may be unable to read."""


class Mailbox(Base, table=True):
    instance_uid: int = _big(primary_key=True)
    version: int = _big(primary_key=True)
    name: str = _text()
    actor: str = _text()
    note: str | None = _data()
    sent_at: int = _big()
    lapses_at: int | None = _big()
    data: str = _data()
    identifier: str | None = _text()


class EventKeys(Base, table=True):
    instance_uid: int = _big(primary_key=True)
    name: str = _text(primary_key=True)
    key: str = _data("digest", primary_key=True)


class Identifiers(Base, table=True):
    """One value of one identifier, by its digest. The key gives it one holder at most, and the row is its lock.

    `holder_uid` is 0 while nobody holds it. The row outlasts its holder, to say when the last one ended.
    """

    __table_args__ = (
        _partial_index("fsm_identifiers_held", "holder_uid", where=IS_HELD),
        _partial_index("fsm_identifiers_free", "touched_at", where=IS_FREE),
    )

    digest: str = _data("digest", primary_key=True)
    holder_uid: int = _big()
    touched_at: int = _big()
    ended_at: int | None = _big()
    awaited_until: int | None = _big()
    """When the last of the events that were kept for it lapses."""


class IdentifierKeys(Base, table=True):
    """The key of a `send_to`, in one digest with its value and its event. `taker_uid` was given the event."""

    __table_args__ = (Index("fsm_identifier_keys_by_time", "expires_at"),)

    digest: str = _data("digest", primary_key=True)
    expires_at: int = _big()
    taker_uid: int | None = _big()


class EarlyEvents(Base, table=True):
    """Kept for whoever comes to hold the value `digest`. Once it has lapsed, `alerted_at` is set."""

    __table_args__ = (
        Index("fsm_early_events_by_value", "digest"),
        Index("fsm_early_events_by_process", "process", "lapses_at"),
        Index("fsm_early_events_by_time", "alerted_at", "lapses_at"),
        {"sqlite_autoincrement": True},
    )

    id: int = _serial()
    digest: str = _data("digest")
    process: str = _text()
    identifier: str = _text()
    value: str = _data()
    event: str = _text()
    key: str = _data()
    actor: str = _text()
    note: str | None = _data()
    sent_at: int = _big()
    lapses_at: int = _big()
    alerted_at: int | None = _big()
    data: str = _data()


class Tasks(Base, table=True):
    """The inbox: a row for each role of each task that can be decided now. An empty role is anyone.

    `barred` has those who may not, each between two line breaks.
    """

    __table_args__ = (Index("fsm_tasks_by_role", "role", "due_at", "instance_uid"),)

    instance_uid: int = _big(primary_key=True)
    role: str = _data("digest", primary_key=True)
    due_at: int = _big()
    process: str = _text()
    barred: str = _data("digest")
    shown: str = _data()


class Refusals(Base, table=True):
    """The latest events that a task or a row turned down."""

    instance_uid: int = _big(primary_key=True)
    seq: int = _big(primary_key=True)
    version: int = _big()
    at: int = _big()
    state: str = _text()
    event: str = _text()
    actor: str = _text()
    reason: str = _data()


class Debts(Base, table=True):
    """A visit of `origin_uid` that `instance_uid` must undo if it is cancelled, or has undone."""

    __table_args__ = (
        CheckConstraint("status = 'owed' OR status = 'urgent' OR status = 'paid'", name="fsm_debts_status"),
        Index("fsm_debts_by_instance", "instance_uid", "status", "seq"),
        Index("fsm_debts_by_visit", "origin_uid", "visit", unique=True),
    )

    seq: int = _serial()
    instance_uid: int = _big()
    origin_uid: int = _big()
    visit: int = _big()
    state: str = _text()
    idempotency_key: str = _data()
    effect: int
    status: str = _text()
    result: str | None = _data()


class GivenUp(Base, table=True):
    """The fields of `GivenUp`, in their order."""

    __table_args__ = (
        Index("fsm_given_up_by_instance", "instance_uid"),
        _partial_index("fsm_given_up_by_holder", "holder_uid", where="running_until IS NOT NULL"),
        _partial_index("fsm_given_up_running", "running_until", where="running_until IS NOT NULL"),
    )

    token: str = _text(primary_key=True)
    instance_uid: int = _big()
    holder_uid: int = _big()
    kind: str = _text()
    state: str = _text()
    visit: int = _big()
    step: str = _text()
    attempt: int
    key: str = _data()
    began_at: int = _big()
    version: int = _big()
    pool: str | None = _text()
    running_until: int | None = _big()
    released_at: int = _big()


class Progress(Base, table=True):
    """What a step or an undo last saved. It counts only while that visit's work is under way."""

    instance_uid: int = _big(primary_key=True)
    visit: int = _big()
    is_undo: int
    saved_at: int = _big()
    value: str = _data()


class Tokens(Base, table=True):
    """Each that an external worker was given, as a digest. They stay, to tell a repeat from a stranger's guess."""

    __table_args__ = (Index("fsm_tokens_by_instance", "instance_uid"),)

    digest: str = _text(primary_key=True)
    instance_uid: int = _big()
    actor: str = _text()
    is_lookup: int
    lease: int = _big()
    heard_until: int = _big()


class Branches(Base, table=True):
    """A branch as its parent, `instance_uid`, knows it."""

    __table_args__ = (Index("fsm_branches_by_status", "instance_uid", "visit", "status", "position"),)

    instance_uid: int = _big(primary_key=True)
    visit: int = _big(primary_key=True)
    position: int = _big(primary_key=True)
    branch_uid: int = _big()
    branch_id: str = _text()
    status: str = _text()
    failure: str | None = _data()


class BranchAddresses(Base, table=True):
    """An index of the branches of `instance_uid`, by what an event must hold for each to take it."""

    instance_uid: int = _big(primary_key=True)
    visit: int = _big(primary_key=True)
    address: str = _data("digest", primary_key=True)
    position: int = _big(primary_key=True)
    branch_id: str = _text()


class Frames(Base, table=True):
    """A value that an instance has set aside for its branches."""

    instance_uid: int = _big(primary_key=True)
    digest: str = _data("digest", primary_key=True)
    value: str = _data()


class BranchMessages(Base, table=True):
    """To `instance_uid`. Those to a damaged instance are parked, and wake no worker."""

    __table_args__ = (Index("fsm_branch_messages_by_recipient", "instance_uid", "seq"),)

    seq: int = _serial()
    instance_uid: int = _big()
    sender_uid: int = _big()
    sent_at: int = _big()
    is_parked: int
    kind: str = _text()
    body: str = _data()


class StoredAlert(Base):
    """One that a decision raised has no `opened_at` until the next pass. An empty `error_type` is none.

    One about a `schedule`, a `pool` or a `feed` has that one's key or name, and no instance.
    """

    id: int = _serial()
    instance_uid: int | None = _big()
    kind: str = _text()
    episode: int = _big()
    process: str = _text()
    state: str = _text()
    error_type: str = _text()
    message: str = _data(default="")
    since: int = _big()
    checked_version: int = _big()
    opened_at: int | None = _big(default=None)
    resolved_at: int | None = _big(default=None)
    abandon_at: int | None = _big(default=None)
    repeat_every: int | None = _big(default=None)
    notify_at: int | None = _big(default=None)
    notified_at: int | None = _big(default=None)
    acknowledged_by: str | None = _text(default=None)
    acknowledged_at: int | None = _big(default=None)
    note: str | None = _data(default=None)
    schedule: str | None = _text(default=None)
    pool: str | None = _text(default=None)
    feed: str | None = _text(default=None)


class Alerts(StoredAlert, table=True):
    __table_args__ = (
        _partial_index(
            "fsm_alerts_open", "instance_uid", "kind", "episode", where="resolved_at IS NULL", unique=True
        ),
        _partial_index("fsm_alerts_to_tell", "notify_at", where="notify_at IS NOT NULL"),
        _partial_index("fsm_alerts_resolved", "resolved_at", where="resolved_at IS NOT NULL"),
        Index("fsm_alerts_by_instance", "instance_uid"),
        {"sqlite_autoincrement": True},
    )


class Notifications(Base, table=True):
    """The outbox. `cause` is the same for all messages on one process, state, kind and error type."""

    __table_args__ = (Index("fsm_notifications_by_cause", "cause", "id"), {"sqlite_autoincrement": True})

    id: int = _serial()
    cause: str = _text()
    created_at: int = _big()
    is_recovery: int
    still_open: int
    body: str = _data()


class Sinks(Base, table=True):
    """`sink` is a digest, never the URL. One watchdog at a time delivers to it, under `lease`."""

    sink: str = _text(primary_key=True)
    since: int = _big()
    lease: str | None = _text()
    leased_until: int = _big()
    seen_at: int | None = _big()
    """The last pass of a watchdog that has it."""


class Deliveries(Base, table=True):
    """With no `failures`, the sink is no longer owed the message."""

    notification_id: int = _big(primary_key=True)
    sink: str = _text(primary_key=True)
    failures: int | None


class Stamps(Base, table=True):
    """When something last happened, such as a watchdog's pass."""

    name: str = _text(primary_key=True)
    at: int = _big()


class Receipts(Base, table=True):
    """A form that was sent, under its one-time `key`. `body` says what it asked, and then what came of it."""

    __table_args__ = (
        Index("fsm_receipts_by_time", "seen_at"),
        _partial_index("fsm_receipts_by_instance", "instance_id", where="instance_id IS NOT NULL"),
    )

    key: str = _text(primary_key=True)
    digest: str = _data("digest")
    seen_at: int = _big()
    body: str = _data()
    instance_id: str | None = _text()


class ReceiptItems(Base, table=True):
    """An instance that a bulk command has dealt with, written in the same commit. `refusal` says why not."""

    __table_args__ = (Index("fsm_receipt_items_by_instance", "instance_uid"),)

    key: str = _text(primary_key=True)
    instance_uid: int = _big(primary_key=True)
    refusal: str | None = _data()


class Feeds(Base, table=True):
    """A named reader's `place` in the audit log. It moves only under the `token` of the one reader that has it."""

    name: str = _text(primary_key=True)
    filter: str = _data()
    place: str = _text()
    created_at: int = _big()
    is_subscribed: bool
    """Then it is for the handler alone."""
    alert_after: int | None = _big()
    token: str | None = _text()
    reader: str | None = _text()
    leased_until: int = _big()
    offered: str | None = _text()
    """The place after the records that a reader over HTTP has yet to acknowledge."""
    failures: int
    retry_at: int | None = _big()
    error_type: str | None = _text()
    error: str | None = _data()
    missed: int = _big()
    """How many of its records retention has deleted unread, since a watchdog last looked."""


class FeedMembers(Base, table=True):
    """An erased instance that had the labels of a feed. The row goes once that feed has read its records."""

    instance_uid: int = _big(primary_key=True)
    feed: str = _text(primary_key=True)


class Keyring(Base, table=True):
    """The one row of an encrypted database. Each change of `body` has a new `version`."""

    version: int = _big(primary_key=True, sa_column_kwargs={"autoincrement": False})
    body: str = _text()


class Moves(Base, table=True):
    """The one row of a database that is the source or the target of a copy. `peer` names the other."""

    id: str = _text(primary_key=True)
    stage: str = _text()
    peer: str = _text()


REVISIONS = metadata.tables["fsm_revisions"]
REVISIONS_IN_FORCE = metadata.tables["fsm_revisions_in_force"]
WORKERS = metadata.tables["fsm_workers"]
USED_IDS = metadata.tables["fsm_used_ids"]
SCHEDULES = metadata.tables["fsm_schedules"]
POOLS = metadata.tables["fsm_pools"]
POOL_VERDICTS = metadata.tables["fsm_pool_verdicts"]
POOL_TENANTS = metadata.tables["fsm_pool_tenants"]
PROGRESS = metadata.tables["fsm_progress"]
TOKENS = metadata.tables["fsm_tokens"]
INSTANCES = metadata.tables["fsm_instances"]
VALUES = metadata.tables["fsm_values"]
CHECKPOINTS = metadata.tables["fsm_checkpoints"]
AUDIT = metadata.tables["fsm_audit"]
MAILBOX = metadata.tables["fsm_mailbox"]
EVENT_KEYS = metadata.tables["fsm_event_keys"]
IDENTIFIERS = metadata.tables["fsm_identifiers"]
IDENTIFIER_KEYS = metadata.tables["fsm_identifier_keys"]
EARLY_EVENTS = metadata.tables["fsm_early_events"]
TASKS = metadata.tables["fsm_tasks"]
REFUSALS = metadata.tables["fsm_refusals"]
ARGUMENTS = metadata.tables["fsm_arguments"]
DEBTS = metadata.tables["fsm_debts"]
GIVEN_UP = metadata.tables["fsm_given_up"]
BRANCHES = metadata.tables["fsm_branches"]
BRANCH_ADDRESSES = metadata.tables["fsm_branch_addresses"]
FRAMES = metadata.tables["fsm_frames"]
BRANCH_MESSAGES = metadata.tables["fsm_branch_messages"]
LABELS = metadata.tables["fsm_labels"]
ALERTS = metadata.tables["fsm_alerts"]
NOTIFICATIONS = metadata.tables["fsm_notifications"]
SINKS = metadata.tables["fsm_sinks"]
DELIVERIES = metadata.tables["fsm_deliveries"]
STAMPS = metadata.tables["fsm_stamps"]
RECEIPTS = metadata.tables["fsm_receipts"]
RECEIPT_ITEMS = metadata.tables["fsm_receipt_items"]
FEEDS = metadata.tables["fsm_feeds"]
FEED_MEMBERS = metadata.tables["fsm_feed_members"]
KEYRING = metadata.tables["fsm_keyring"]
MOVES = metadata.tables["fsm_moves"]

DATA: dict[Column[Any], Kept] = {
    column: column.info["kept"] for table in metadata.sorted_tables for column in table.c if column.info
}
BELONGING_TO_INSTANCES = [table for table in metadata.sorted_tables if "instance_uid" in table.c]


def row_of(table: Table, source: object, **given: Any) -> dict[str, Any]:
    """Each column that the database does not fill in: from `given`, or else the attribute of that name."""
    return {name: given[name] if name in given else getattr(source, name) for name in _written(table)}


@cache
def _written(table: Table) -> list[str]:
    return [column.name for column in table.c if column.type is not _SERIAL and column.server_default is None]

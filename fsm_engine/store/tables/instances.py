"""An instance and what its steps leave behind."""

from sqlalchemy import CheckConstraint, Index, UniqueConstraint
from sqlmodel import Field

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base, partial_index

IS_SUSPECT = "company = 'suspect'"
"""Of an instance. A query must repeat these very words to be given their index."""
IS_FINISHED = "CASE status WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 1 END = 1"
"""Likewise. No planner can take these words to the index of statuses instead."""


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
        partial_index("fsm_instances_due", "due_at", where="due_at IS NOT NULL"),
        partial_index("fsm_instances_ready", "lane", "ready_at", "uid", where="lane IS NOT NULL"),
        partial_index("fsm_instances_turns", "tenant_lane", "ready_at", "uid", where="tenant_lane IS NOT NULL"),
        partial_index("fsm_instances_pooled", "pool", "ready_at", "uid", where="pool IS NOT NULL"),
        partial_index("fsm_instances_by_tenant", "tenant", "uid", where="tenant IS NOT NULL"),
        partial_index("fsm_instances_suspects", "ready_at", where=IS_SUSPECT),
        partial_index("fsm_instances_watched", "watch_at", where="watch_at IS NOT NULL"),
        partial_index("fsm_instances_expiring", "expires_at", where="expires_at IS NOT NULL"),
        partial_index("fsm_instances_to_erase", "erase_at", where="erase_at IS NOT NULL"),
        partial_index("fsm_instances_by_parent", "parent_uid", "uid", where="parent_uid IS NOT NULL"),
        partial_index("fsm_instances_by_root", "root_uid", where="root_uid IS NOT NULL"),
        # An instance enters these two once, so no step has to keep them up.
        partial_index("fsm_instances_finished_by_state", "final_state", "process", "uid", where=IS_FINISHED),
        partial_index("fsm_instances_finished_by_start", "created_at", "uid", where=IS_FINISHED),
        Index("fsm_instances_by_status", "status", "uid"),
        Index("fsm_instances_by_process", "process", "uid"),
        {"sqlite_autoincrement": True},
    )

    uid: int = columns.serial()
    id: str = columns.text()
    nonce: str = columns.text()
    process: str = columns.text()
    revision: int
    state: str = columns.text()
    status: str = columns.text()
    reason: str | None = columns.text()
    version: int = columns.big()
    created_at: int = columns.big()
    updated_at: int = columns.big()
    lease_token: str | None = columns.text()
    due_at: int | None = columns.big()
    ready_at: int | None = columns.big()
    step: str | None = columns.text()
    lookup: str | None = columns.text()
    pool: str | None = columns.text()
    wake_at: int | None = columns.big()
    awaited_until: int | None = columns.big()
    status_since: int = columns.big()
    watch_at: int | None = columns.big()
    expires_at: int | None = columns.big()
    error_type: str | None = columns.text()
    parent_uid: int | None = columns.big()
    root_uid: int | None = columns.big()
    path: str | None = columns.text()
    parent_link: str | None = columns.data()
    trace: str | None = columns.text()
    progress: str = columns.data()
    format: int = Field(sa_column_kwargs={"server_default": "2"})
    signature: str | None = columns.text()
    company: str | None = columns.text()
    frees_id: int | None
    tenant: str | None = columns.data("digest")
    priority: int = Field(sa_column_kwargs={"server_default": "5"})
    lane: str | None = columns.path()
    tenant_lane: str | None = columns.data("digest after a lane", columns.PATH)
    """One column and not two, so that no planner can look for one tenant by walking through the whole lane."""
    final_state: str | None = columns.text()
    """Its state, once it has finished. With any index on `state`, each step would have to rewrite every index."""
    tenant_name: str | None = columns.data()
    erase_at: int | None = columns.big()


class UsedIds(Base, table=True):
    """Of deleted instances whose ids must not start another. `input` is a digest too, as `revision` read it."""

    digest: str = columns.text(primary_key=True)
    process: str = columns.text()
    revision: int
    input: str = columns.data("digest")


class Values(Base, table=True):
    """An instance's `input`, `first_input`, `item`, `labels`, `identifiers`, `vars` or `output`.

    Each is written when it changes. A long list in `vars` may begin in rows of its own (`writes/list_pieces.py`).
    """

    instance_uid: int = columns.big(primary_key=True)
    name: str = columns.text(primary_key=True)
    value: str = columns.data()


class Labels(Base, table=True):
    """An index of the labels, which are read from `fsm_values`."""

    __table_args__ = (Index("fsm_labels_by_value", "name", "value", "instance_uid"),)

    instance_uid: int = columns.big(primary_key=True)
    name: str = columns.data("digest", primary_key=True)
    value: str = columns.data("digest")


class Arguments(Base, table=True):
    """Those of a visit's attempts, its lookup and its undo. They are written once, and not at all if empty."""

    instance_uid: int = columns.big(primary_key=True)
    visit: int = columns.big(primary_key=True)
    args: str = columns.data()


class Checkpoints(Base, table=True):
    """The key lets a visit finish once. `read_as` is the name of its result in `steps`, until a later one has it.

    That is the name of its state, unless a change of revision has renamed the state since.
    """

    __table_args__ = (
        CheckConstraint("kind IN ('run', 'undo')", name="fsm_checkpoints_kind"),
        partial_index(
            "fsm_checkpoints_latest", "instance_uid", "read_as", where="read_as IS NOT NULL", unique=True
        ),
    )

    instance_uid: int = columns.big(primary_key=True)
    visit: int = columns.big(primary_key=True)
    kind: str = columns.text(primary_key=True)
    version: int = columns.big()
    read_as: str | None = columns.text()
    state: str = columns.text()
    step: str = columns.text()
    attempt: int
    idempotency_key: str = columns.data()
    started_at: int = columns.big()
    finished_at: int = columns.big()
    result: str = columns.data()


class Debts(Base, table=True):
    """A visit of `origin_uid` that `instance_uid` must undo if it is cancelled, or has undone."""

    __table_args__ = (
        CheckConstraint("status = 'owed' OR status = 'urgent' OR status = 'paid'", name="fsm_debts_status"),
        Index("fsm_debts_by_instance", "instance_uid", "status", "seq"),
        Index("fsm_debts_by_visit", "origin_uid", "visit", unique=True),
    )

    seq: int = columns.serial()
    instance_uid: int = columns.big()
    origin_uid: int = columns.big()
    visit: int = columns.big()
    state: str = columns.text()
    idempotency_key: str = columns.data()
    effect: int
    status: str = columns.text()
    result: str | None = columns.data()


class GivenUp(Base, table=True):
    """The fields of `GivenUp`, in their order."""

    __table_args__ = (
        Index("fsm_given_up_by_instance", "instance_uid"),
        partial_index("fsm_given_up_by_holder", "holder_uid", where="running_until IS NOT NULL"),
        partial_index("fsm_given_up_running", "running_until", where="running_until IS NOT NULL"),
    )

    token: str = columns.text(primary_key=True)
    instance_uid: int = columns.big()
    holder_uid: int = columns.big()
    kind: str = columns.text()
    state: str = columns.text()
    visit: int = columns.big()
    step: str = columns.text()
    attempt: int
    key: str = columns.data()
    began_at: int = columns.big()
    version: int = columns.big()
    pool: str | None = columns.text()
    running_until: int | None = columns.big()
    released_at: int = columns.big()


class Progress(Base, table=True):
    """What a step or an undo last saved. It counts only while that visit's work is under way."""

    instance_uid: int = columns.big(primary_key=True)
    visit: int = columns.big()
    is_undo: int
    saved_at: int = columns.big()
    value: str = columns.data()

"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False) for name in names]


def _optional(type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type) for name in names]


def _serial(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False)


def _table(name: str, key: tuple[str, ...], *parts: Any, **options: Any) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key, name=f"{name}_pk"), **options)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    _processes()
    _instances()
    _trees()
    _audit_log(is_postgres=op.get_bind().dialect.name == "postgresql")
    _watchdog()


def _processes() -> None:
    _table(
        "fsm_revisions",
        ("process", "revision"),
        *_required(sa.Text, "process"),
        *_required(sa.Integer, "revision"),
        *_required(sa.Text, "digest", "definition"),
        *_required(sa.BigInteger, "created_at"),
        sa.UniqueConstraint("process", "digest", name="fsm_revisions_digest"),
    )
    _table(
        "fsm_schedules",
        ("process", "key"),
        *_required(sa.Text, "process", "key"),
        *_required(sa.Integer, "revision"),
        *_optional(sa.BigInteger, "next_at"),
        *_optional(sa.Text, "last_id"),
    )
    _table(
        "fsm_pools",
        ("name",),
        *_required(sa.Text, "name", "process"),
        *_optional(sa.Integer, "concurrency"),
        *_optional(sa.Text, "rate"),
        *_required(sa.BigInteger, "gap", "slack", "next_at"),
    )


def _instances() -> None:
    _table(
        "fsm_instances",
        ("uid",),
        _serial("uid"),
        *_required(sa.Text, "id", "nonce", "process"),
        *_required(sa.Integer, "revision"),
        *_required(sa.Text, "state", "status"),
        *_optional(sa.Text, "reason"),
        *_required(sa.BigInteger, "version", "created_at", "updated_at"),
        *_optional(sa.Text, "lease"),
        *_optional(sa.BigInteger, "due_at", "ready_at"),
        *_optional(sa.Text, "step", "lookup", "pool"),
        *_optional(sa.BigInteger, "wake_at", "awaited_until"),
        *_required(sa.BigInteger, "status_since"),
        *_optional(sa.BigInteger, "watch_at", "expires_at"),
        *_optional(sa.Text, "error_type"),
        *_optional(sa.BigInteger, "parent_uid", "root_uid"),
        *_optional(sa.Text, "path", "kin", "trace"),
        *_required(sa.Text, "progress"),
        sa.UniqueConstraint("id", name="fsm_instances_id"),
        sa.CheckConstraint(
            "CASE status"
            " WHEN 'running' THEN reason IS NOT NULL"
            " AND (reason = 'executing' OR reason = 'ready' OR reason = 'retrying' OR reason = 'undoing')"
            " WHEN 'paused' THEN reason IS NOT NULL"
            " AND (reason = 'waiting' OR reason = 'children' OR reason = 'operator')"
            " ELSE reason IS NULL"
            " AND (status = 'started' OR status = 'error' OR status = 'completed' OR status = 'cancelled') END",
            name="fsm_instances_status",
        ),
        sa.CheckConstraint(
            "lease IS NULL OR (due_at IS NOT NULL AND ready_at IS NULL)", name="fsm_instances_lease_ends"
        ),
        sa.CheckConstraint(
            "status NOT IN ('completed', 'cancelled') OR (due_at IS NULL AND ready_at IS NULL)",
            name="fsm_instances_final_rests",
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("fsm_instances_due", "fsm_instances", ["due_at"], **_where("due_at IS NOT NULL"))
    op.create_index(
        "fsm_instances_ready",
        "fsm_instances",
        ["ready_at", "uid"],
        **_where("ready_at IS NOT NULL AND pool IS NULL"),
    )
    op.create_index(
        "fsm_instances_pooled", "fsm_instances", ["pool", "ready_at", "uid"], **_where("pool IS NOT NULL")
    )
    op.create_index("fsm_instances_watched", "fsm_instances", ["watch_at"], **_where("watch_at IS NOT NULL"))
    op.create_index("fsm_instances_expiring", "fsm_instances", ["expires_at"], **_where("expires_at IS NOT NULL"))
    op.create_index("fsm_instances_by_status", "fsm_instances", ["status", "uid"])
    op.create_index("fsm_instances_by_process", "fsm_instances", ["process", "uid"])
    _table(
        "fsm_values",
        ("instance_uid", "name"),
        *_required(sa.BigInteger, "instance_uid"),
        *_required(sa.Text, "name", "value"),
    )
    _table(
        "fsm_checkpoints",
        ("instance_uid", "visit", "kind"),
        *_required(sa.BigInteger, "instance_uid", "visit"),
        *_required(sa.Text, "kind"),
        *_required(sa.BigInteger, "version"),
        *_optional(sa.Text, "read_as"),
        *_required(sa.Text, "state", "step"),
        *_required(sa.Integer, "attempt"),
        *_required(sa.Text, "idempotency_key"),
        *_required(sa.BigInteger, "started_at", "finished_at"),
        *_required(sa.Text, "args", "result"),
        sa.CheckConstraint("kind IN ('run', 'undo')", name="fsm_checkpoints_kind"),
    )
    op.create_index(
        "fsm_checkpoints_latest",
        "fsm_checkpoints",
        ["instance_uid", "read_as"],
        unique=True,
        **_where("read_as IS NOT NULL"),
    )
    _table(
        "fsm_labels",
        ("instance_uid", "name"),
        *_required(sa.BigInteger, "instance_uid"),
        *_required(sa.Text, "name", "value"),
    )
    op.create_index("fsm_labels_by_value", "fsm_labels", ["name", "value", "instance_uid"])
    _table(
        "fsm_mailbox",
        ("instance_uid", "version"),
        *_required(sa.BigInteger, "instance_uid", "version"),
        *_required(sa.Text, "name", "actor"),
        *_optional(sa.Text, "note"),
        *_required(sa.BigInteger, "sent_at"),
        *_optional(sa.BigInteger, "lapses_at"),
        *_required(sa.Text, "data"),
    )
    _table(
        "fsm_event_keys",
        ("instance_uid", "name", "key"),
        *_required(sa.BigInteger, "instance_uid"),
        *_required(sa.Text, "name", "key"),
    )
    _table(
        "fsm_undos",
        ("seq",),
        _serial("seq"),
        *_required(sa.BigInteger, "instance_uid", "origin_uid"),
        *_required(sa.Integer, "is_urgent"),
        *_required(sa.BigInteger, "visit"),
        *_required(sa.Text, "state", "idempotency_key"),
        *_optional(sa.Text, "args"),
    )
    op.create_index("fsm_undos_by_instance", "fsm_undos", ["instance_uid", "seq"])


def _trees() -> None:
    op.create_index(
        "fsm_instances_by_parent", "fsm_instances", ["parent_uid", "uid"], **_where("parent_uid IS NOT NULL")
    )
    op.create_index("fsm_instances_by_root", "fsm_instances", ["root_uid"], **_where("root_uid IS NOT NULL"))
    _table(
        "fsm_branches",
        ("instance_uid", "visit", "position"),
        *_required(sa.BigInteger, "instance_uid", "visit", "position", "branch_uid"),
        *_required(sa.Text, "branch_id", "standing"),
        *_optional(sa.Text, "failure"),
    )
    op.create_index("fsm_branches_by_standing", "fsm_branches", ["instance_uid", "visit", "standing", "position"])
    _table(
        "fsm_frames",
        ("instance_uid", "digest"),
        *_required(sa.BigInteger, "instance_uid"),
        *_required(sa.Text, "digest", "value"),
    )
    _table(
        "fsm_letters",
        ("seq",),
        _serial("seq"),
        *_required(sa.BigInteger, "instance_uid", "sender_uid", "sent_at"),
        *_required(sa.Integer, "is_parked"),
        *_required(sa.Text, "kind", "body"),
    )
    op.create_index("fsm_letters_by_recipient", "fsm_letters", ["instance_uid", "seq"])


def _audit_log(is_postgres: bool) -> None:
    transaction_id = "(pg_current_xact_id()::text::bigint)" if is_postgres else "NULL"
    _table(
        "fsm_audit",
        ("seq",),
        _serial("seq"),
        sa.Column("txid", sa.BigInteger, server_default=sa.text(transaction_id)),
        *_required(sa.BigInteger, "instance_uid", "version", "at"),
        *_required(sa.Text, "trigger"),
        *_optional(sa.Text, "from_state"),
        *_required(sa.Text, "to_state"),
        *_optional(sa.Text, "from_status"),
        *_required(sa.Text, "to_status", "actor"),
        *_optional(sa.Text, "note"),
        *_optional(sa.BigInteger, "stayed"),
        *_required(sa.Text, "detail"),
        sa.UniqueConstraint("instance_uid", "version", name="fsm_audit_version"),
        sqlite_autoincrement=True,
    )
    op.create_index("fsm_audit_by_time", "fsm_audit", ["at", "seq"])
    for column in ("actor", "from_state", "to_state"):
        op.create_index(f"fsm_audit_by_{column}", "fsm_audit", [column, "at", "seq"])
    is_ending = (
        "(to_status = 'completed' OR to_status = 'cancelled' OR to_status = 'error')"
        " AND (from_status IS NULL OR from_status <> to_status)"
    )
    op.create_index("fsm_audit_endings", "fsm_audit", ["at", "to_status", "instance_uid"], **_where(is_ending))
    op.create_index("fsm_audit_by_transaction", "fsm_audit", ["txid"], **_where("txid IS NOT NULL"))
    at = (
        "timestamptz 'epoch' + a.at * interval '1 microsecond'"
        if is_postgres
        else "datetime(a.at / 1000000, 'unixepoch') || printf('.%06d', a.at % 1000000)"
    )
    op.execute(
        f"CREATE VIEW fsm_audit_log AS SELECT i.id AS instance_id, i.process, a.version, {at} AS at,"
        ' a."trigger", a.from_state, a.to_state, a.from_status, a.to_status, a.actor, a.note, a.detail'
        " FROM fsm_audit AS a JOIN fsm_instances AS i ON i.uid = a.instance_uid"
    )


def _watchdog() -> None:
    _table(
        "fsm_alerts",
        ("id",),
        _serial("id"),
        *_required(sa.BigInteger, "instance_uid"),
        *_required(sa.Text, "kind"),
        *_required(sa.BigInteger, "episode"),
        *_required(sa.Text, "process", "state", "error_type", "message"),
        *_required(sa.BigInteger, "since", "checked_version"),
        *_optional(sa.BigInteger, "opened_at", "resolved_at", "abandon_at"),
        *_optional(sa.BigInteger, "repeat_every", "notify_at", "notified_at"),
        *_optional(sa.Text, "acknowledged_by"),
        *_optional(sa.BigInteger, "acknowledged_at"),
        *_optional(sa.Text, "note"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "fsm_alerts_open",
        "fsm_alerts",
        ["instance_uid", "kind", "episode"],
        unique=True,
        **_where("resolved_at IS NULL"),
    )
    op.create_index("fsm_alerts_to_tell", "fsm_alerts", ["notify_at"], **_where("notify_at IS NOT NULL"))
    op.create_index("fsm_alerts_by_instance", "fsm_alerts", ["instance_uid"])
    _table(
        "fsm_notifications",
        ("id",),
        _serial("id"),
        *_required(sa.Text, "cause"),
        *_required(sa.BigInteger, "created_at"),
        *_required(sa.Integer, "is_recovery", "still_open"),
        *_required(sa.Text, "body"),
        sqlite_autoincrement=True,
    )
    op.create_index("fsm_notifications_by_cause", "fsm_notifications", ["cause", "id"])
    _table(
        "fsm_sinks",
        ("sink",),
        *_required(sa.Text, "sink"),
        *_required(sa.BigInteger, "since"),
        *_optional(sa.Text, "lease"),
        *_required(sa.BigInteger, "leased_until"),
    )
    _table(
        "fsm_deliveries",
        ("notification_id", "sink"),
        *_required(sa.BigInteger, "notification_id"),
        *_required(sa.Text, "sink"),
    )
    _table("fsm_stamps", ("name",), *_required(sa.Text, "name"), *_required(sa.BigInteger, "at"))

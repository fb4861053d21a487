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


def _table(name: str, key: tuple[str, ...], *parts: Any, **options: Any) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key, name=f"{name}_pk"), **options)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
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
        "fsm_instances",
        ("uid",),
        *_required(sa.BigInteger().with_variant(sa.Integer, "sqlite"), "uid"),
        *_required(sa.Text, "id", "nonce", "process"),
        *_required(sa.Integer, "revision"),
        *_required(sa.Text, "state", "status"),
        *_optional(sa.Text, "reason"),
        *_required(sa.BigInteger, "version", "created_at", "updated_at"),
        *_optional(sa.Text, "lease"),
        *_optional(sa.BigInteger, "due_at", "ready_at"),
        *_optional(sa.Text, "step", "lookup"),
        *_optional(sa.BigInteger, "wake_at", "awaited_until"),
        *_required(sa.Text, "progress"),
        sa.UniqueConstraint("id", name="fsm_instances_id"),
        sa.CheckConstraint(
            "(status IN ('started', 'error', 'completed', 'cancelled') AND reason IS NULL)"
            " OR (status = 'running' AND coalesce(reason, '') IN ('ready', 'executing', 'retrying', 'undoing'))"
            " OR (status = 'paused' AND coalesce(reason, '') IN ('waiting', 'operator'))",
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
    op.create_index("fsm_instances_ready", "fsm_instances", ["ready_at", "uid"], **_where("ready_at IS NOT NULL"))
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
        *_required(sa.Integer, "is_latest"),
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
        ["instance_uid", "state"],
        unique=True,
        **_where("is_latest = 1"),
    )
    _table(
        "fsm_audit",
        ("instance_uid", "version"),
        *_required(sa.BigInteger, "instance_uid", "version", "at"),
        *_required(sa.Text, "trigger"),
        *_optional(sa.Text, "from_state"),
        *_required(sa.Text, "to_state"),
        *_optional(sa.Text, "from_status"),
        *_required(sa.Text, "to_status", "actor"),
        *_optional(sa.Text, "note"),
        *_required(sa.Text, "detail"),
    )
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
        ("instance_uid", "visit"),
        *_required(sa.BigInteger, "instance_uid", "visit"),
        *_required(sa.Text, "state", "idempotency_key"),
        *_optional(sa.Text, "args"),
    )

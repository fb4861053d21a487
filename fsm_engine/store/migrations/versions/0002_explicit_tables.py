"""Attempts, joins and cancels as tagged unions; arguments, debts and given-up attempts in tables of their own.

This is the only code that knows format 0001. It renames columns that every statement of the old code names, so an
old process that is still running fails instead of writing.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from fsm_engine.errors import StorageError

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

_PAGE = 1_000
_IN_DOUBT, _HAPPENED, _RECORDED = 1, 2, 3
_KEPT_AS_IT_IS = (
    *("visit", "resumed_at", "timers", "moves_in_a_row", "has_rested", "deadline", "undos_owed", "undos_urgent"),
    *("kept", "next_lapse", "holds", "frozen", "first_revision", "reported", "error", "unreadable"),
)
_PATH = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        _run("LOCK TABLE fsm_instances IN ACCESS EXCLUSIVE MODE")
        # Unlike any other writer, this one reads whole tables.
        for setting in "enable_seqscan", "enable_hashjoin", "enable_mergejoin":
            _run(f"SET LOCAL {setting} = on")
    if not context.config.attributes["force"]:
        _refuse_beside_old_workers(context.config.attributes["now"])
    _create_tables()
    _create_identifiers()
    _create_tasks()
    _renumber_undos_of_branches()
    _move_arguments()
    doubts = _move_messages()
    doubts |= _convert_progress()
    _move_debts(doubts)
    _note_paid_debts()
    # Such an alert held only the key, until the watchdog opened it.
    _run(
        "UPDATE fsm_alerts SET message = 'its step may have happened under the key ''' || message"
        " || ''', and nothing undid it' WHERE kind = 'unknown_outcome' AND opened_at IS NULL"
    )
    _alter_tables()
    _alter_alerts()
    _make_lanes()
    _alter_pools()
    _index_finished_instances()
    _create_feeds()
    _prepare_for_erasure_and_encryption()
    _name_events_and_steps()


def _run(sql: str, parameters: Any = None, /, **named: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(sql), parameters or named)


def _pages(sql: str) -> Iterator[list[Any]]:
    """The query selects its ordering column first, and takes `:after`."""
    after = 0
    while rows := _run(f"{sql} ORDER BY 1 LIMIT {_PAGE}", after=after).all():
        yield list(rows)
        after = rows[-1][0]


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _refuse_beside_old_workers(now: int) -> None:
    began = (
        "SELECT actor FROM fsm_audit WHERE instance_uid = uid AND detail LIKE :began ORDER BY version DESC LIMIT 1"
    )
    workers = _run(
        f"SELECT DISTINCT ({began}) FROM fsm_instances WHERE lease IS NOT NULL AND due_at > :now",
        began='%"began":{"step":%',
        now=now,
    ).scalars()
    if names := ", ".join(sorted(map(repr, workers))):
        raise StorageError(
            f"the database needs an upgrade, but workers of the older fsm-engine are running steps: {names}. "
            "Stop them, or wait until their leases lapse. `fsm upgrade --force` upgrades anyway, and leaves "
            "those steps in doubt"
        )


def _columns(type: Any, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=nullable) for name in names]


def _table(name: str, key: tuple[str, ...], *parts: Any, **options: Any) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key, name=f"{name}_pk"), **options)


def _index_where_set(name: str, table: str, *columns: str) -> None:
    where = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, list(columns), sqlite_where=where, postgresql_where=where)


def _create_tables() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    _table(
        "fsm_arguments",
        ("instance_uid", "visit"),
        *_columns(sa.BigInteger, "instance_uid", "visit"),
        *_columns(sa.Text, "args"),
    )
    _table(
        "fsm_debts",
        ("seq",),
        *_columns(serial, "seq"),
        *_columns(sa.BigInteger, "instance_uid", "origin_uid", "visit"),
        *_columns(sa.Text, "state", "idempotency_key"),
        *_columns(sa.Integer, "effect"),
        *_columns(sa.Text, "status"),
        *_columns(sa.Text, "result", nullable=True),
        sa.CheckConstraint("status = 'owed' OR status = 'urgent' OR status = 'paid'", name="fsm_debts_status"),
    )
    op.create_index("fsm_debts_by_instance", "fsm_debts", ["instance_uid", "status", "seq"])
    op.create_index("fsm_debts_by_visit", "fsm_debts", ["origin_uid", "visit"], unique=True)
    _table(
        "fsm_given_up",
        ("token",),
        *_columns(sa.Text, "token"),
        *_columns(sa.BigInteger, "instance_uid", "holder_uid"),
        *_columns(sa.Text, "kind", "state"),
        *_columns(sa.BigInteger, "visit"),
        *_columns(sa.Text, "step"),
        *_columns(sa.Integer, "attempt"),
        *_columns(sa.Text, "key"),
        *_columns(sa.BigInteger, "began_at", "version"),
        *_columns(sa.Text, "pool", nullable=True),
        *_columns(sa.BigInteger, "running_until", nullable=True),
        *_columns(sa.BigInteger, "released_at"),
    )
    op.create_index("fsm_given_up_by_instance", "fsm_given_up", ["instance_uid"])
    is_running = sa.text("running_until IS NOT NULL")
    op.create_index(
        "fsm_given_up_by_holder",
        "fsm_given_up",
        ["holder_uid"],
        sqlite_where=is_running,
        postgresql_where=is_running,
    )
    _index_where_set("fsm_given_up_running", "fsm_given_up", "running_until")
    _table(
        "fsm_branch_messages",
        ("seq",),
        *_columns(serial, "seq"),
        *_columns(sa.BigInteger, "instance_uid", "sender_uid", "sent_at"),
        *_columns(sa.Integer, "is_parked"),
        *_columns(sa.Text, "kind", "body"),
    )
    op.create_index("fsm_branch_messages_by_recipient", "fsm_branch_messages", ["instance_uid", "seq"])
    _table(
        "fsm_branch_addresses",
        ("instance_uid", "visit", "address", "position"),
        *_columns(sa.BigInteger, "instance_uid", "visit"),
        *_columns(sa.Text, "address"),
        *_columns(sa.BigInteger, "position"),
        *_columns(sa.Text, "branch_id"),
    )
    _table(
        "fsm_used_ids",
        ("digest",),
        *_columns(sa.Text, "digest", "process"),
        *_columns(sa.Integer, "revision"),
        *_columns(sa.Text, "input"),
    )
    _table(
        "fsm_revisions_in_force", ("process",), *_columns(sa.Text, "process"), *_columns(sa.Integer, "revision")
    )
    _table(
        "fsm_workers",
        ("id",),
        *_columns(sa.Text, "id"),
        *_columns(sa.BigInteger, "seen_at", "live_until"),
        *_columns(sa.Text, "declares"),
        *_columns(sa.Text, "name", nullable=True),
        *_columns(sa.Integer, "stays", nullable=True),
    )
    _run("INSERT INTO fsm_workers SELECT name, at, 0, '', NULL, NULL FROM fsm_stamps WHERE name = 'worker'")
    _run("DELETE FROM fsm_stamps WHERE name = 'worker'")
    _table(
        "fsm_receipts",
        ("key",),
        *_columns(sa.Text, "key", "digest"),
        *_columns(sa.BigInteger, "seen_at"),
        *_columns(sa.Text, "body"),
        *_columns(sa.Text, "instance_id", nullable=True),
    )
    op.create_index("fsm_receipts_by_time", "fsm_receipts", ["seen_at"])
    _index_where_set("fsm_receipts_by_instance", "fsm_receipts", "instance_id")
    _table(
        "fsm_receipt_items",
        ("key", "instance_uid"),
        *_columns(sa.Text, "key"),
        *_columns(sa.BigInteger, "instance_uid"),
        *_columns(sa.Text, "refusal", nullable=True),
    )
    op.create_index("fsm_receipt_items_by_instance", "fsm_receipt_items", ["instance_uid"])
    _table(
        "fsm_progress",
        ("instance_uid",),
        *_columns(sa.BigInteger, "instance_uid", "visit"),
        *_columns(sa.Integer, "is_undo"),
        *_columns(sa.BigInteger, "saved_at"),
        *_columns(sa.Text, "value"),
    )
    _table(
        "fsm_tokens",
        ("digest",),
        *_columns(sa.Text, "digest"),
        *_columns(sa.BigInteger, "instance_uid"),
        *_columns(sa.Text, "actor"),
        *_columns(sa.Integer, "is_lookup"),
        *_columns(sa.BigInteger, "lease", "heard_until"),
    )
    op.create_index("fsm_tokens_by_instance", "fsm_tokens", ["instance_uid"])
    _table("fsm_pool_verdicts", ("seq",), *_columns(serial, "seq"), *_columns(sa.Text, "pool", "body"))
    op.create_index("fsm_pool_verdicts_by_pool", "fsm_pool_verdicts", ["pool", "seq"])
    key = *_columns(sa.Text, "pool"), *_columns(_PATH, "tenant")
    _table("fsm_pool_tenants", ("pool", "tenant"), *key, *_columns(sa.BigInteger, "next_at"))
    op.create_index("fsm_pool_tenants_by_time", "fsm_pool_tenants", ["pool", "next_at"])


def _create_identifiers() -> None:
    _table(
        "fsm_identifiers",
        ("digest",),
        *_columns(sa.Text, "digest"),
        *_columns(sa.BigInteger, "holder_uid", "touched_at"),
        *_columns(sa.BigInteger, "ended_at", "awaited_until", nullable=True),
    )
    for name, column, sign in ("held", "holder_uid", "<>"), ("free", "touched_at", "="):
        where = sa.text(f"holder_uid {sign} 0")
        op.create_index(
            f"fsm_identifiers_{name}", "fsm_identifiers", [column], sqlite_where=where, postgresql_where=where
        )
    _table(
        "fsm_identifier_keys",
        ("digest",),
        *_columns(sa.Text, "digest"),
        *_columns(sa.BigInteger, "expires_at"),
        *_columns(sa.BigInteger, "taker_uid", nullable=True),
    )
    op.create_index("fsm_identifier_keys_by_time", "fsm_identifier_keys", ["expires_at"])
    _table(
        "fsm_early_events",
        ("id",),
        *_columns(sa.BigInteger().with_variant(sa.Integer, "sqlite"), "id"),
        *_columns(sa.Text, "digest", "process", "identifier", "value", "event", "key", "actor"),
        *_columns(sa.Text, "note", nullable=True),
        *_columns(sa.BigInteger, "sent_at", "lapses_at"),
        *_columns(sa.BigInteger, "alerted_at", nullable=True),
        *_columns(sa.Text, "data"),
        sqlite_autoincrement=True,
    )
    indexes = {"value": ["digest"], "process": ["process", "lapses_at"], "time": ["alerted_at", "lapses_at"]}
    for name, columns in indexes.items():
        op.create_index(f"fsm_early_events_by_{name}", "fsm_early_events", columns)
    op.add_column("fsm_mailbox", sa.Column("identifier", sa.Text))


def _create_tasks() -> None:
    _table(
        "fsm_tasks",
        ("instance_uid", "role"),
        *_columns(sa.BigInteger, "instance_uid"),
        *_columns(sa.Text, "role"),
        *_columns(sa.BigInteger, "due_at"),
        *_columns(sa.Text, "process", "barred", "shown"),
    )
    op.create_index("fsm_tasks_by_role", "fsm_tasks", ["role", "due_at", "instance_uid"])
    _table(
        "fsm_refusals",
        ("instance_uid", "seq"),
        *_columns(sa.BigInteger, "instance_uid", "seq", "version", "at"),
        *_columns(sa.Text, "state", "event", "actor", "reason"),
    )


def _alter_tables() -> None:
    op.drop_table("fsm_letters")
    op.drop_table("fsm_undos")
    _run("ALTER TABLE fsm_checkpoints DROP COLUMN args")
    _run("ALTER TABLE fsm_instances RENAME COLUMN lease TO lease_token")
    _run("ALTER TABLE fsm_instances RENAME COLUMN kin TO parent_link")
    op.add_column("fsm_instances", sa.Column("format", sa.Integer, nullable=False, server_default="2"))
    # A queued attempt gets the first two when a worker first looks at it. Any id may have been a caller's.
    for column in *_columns(sa.Text, "signature", "company", nullable=True), sa.Column("frees_id", sa.Integer):
        op.add_column("fsm_instances", column)
    is_suspect = sa.text("company = 'suspect'")
    op.create_index(
        "fsm_instances_suspects",
        "fsm_instances",
        ["ready_at"],
        sqlite_where=is_suspect,
        postgresql_where=is_suspect,
    )
    for column in _columns(sa.BigInteger, "owed_from", "owed_until", "rolled_back_at", nullable=True):
        op.add_column("fsm_schedules", column)
    op.add_column("fsm_revisions", sa.Column("parameters", sa.Text))
    op.drop_index("fsm_branches_by_standing", "fsm_branches")
    _run("ALTER TABLE fsm_branches RENAME COLUMN standing TO status")
    op.create_index("fsm_branches_by_status", "fsm_branches", ["instance_uid", "visit", "status", "position"])


def _alter_alerts() -> None:
    with op.batch_alter_table("fsm_alerts", table_kwargs={"sqlite_autoincrement": True}) as alerts:
        alerts.alter_column("instance_uid", nullable=True)
        for column in _columns(sa.Text, "schedule", "pool", "feed", nullable=True):
            alerts.add_column(column)
    _index_where_set("fsm_alerts_resolved", "fsm_alerts", "resolved_at")
    op.add_column("fsm_sinks", sa.Column("seen_at", sa.BigInteger))
    op.add_column("fsm_deliveries", sa.Column("failures", sa.Integer))


def _make_lanes() -> None:
    op.add_column("fsm_instances", sa.Column("tenant", sa.Text))
    op.add_column("fsm_instances", sa.Column("priority", sa.Integer, nullable=False, server_default="5"))
    for column in _columns(_PATH, "lane", "tenant_lane", nullable=True):
        op.add_column("fsm_instances", column)
    for name in "ready", "pooled":
        op.drop_index(f"fsm_instances_{name}", "fsm_instances")
    # A parent that undoes the step of its child waits in the lane of the child's process.
    for page in _pages("SELECT uid, step, pool FROM fsm_instances WHERE ready_at IS NOT NULL AND uid > :after"):
        lanes = [(uid, (step or "").partition("/")[0], pool) for uid, step, pool in page]
        rows = [{"uid": uid, "lane": f"/{name}/5/{pool}//" if pool else name} for uid, name, pool in lanes]
        _run("UPDATE fsm_instances SET lane = :lane WHERE uid = :uid", rows)
    for name, columns in {
        "ready": ["lane", "ready_at", "uid"],
        "turns": ["tenant_lane", "ready_at", "uid"],
        "pooled": ["pool", "ready_at", "uid"],
        "by_tenant": ["tenant", "uid"],
    }.items():
        _index_where_set(f"fsm_instances_{name}", "fsm_instances", *columns)


def _alter_pools() -> None:
    old = _run("SELECT name, next_at, concurrency, rate, gap, slack FROM fsm_pools").all()
    op.drop_table("fsm_pools")
    _table(
        "fsm_pools",
        ("name",),
        *_columns(sa.Text, "name"),
        *_columns(sa.BigInteger, "next_at"),
        *_columns(sa.Text, "allowance"),
        *_columns(sa.Text, "breaker", "offers", nullable=True),
        *_columns(sa.BigInteger, "reopened_at", "paused_at", nullable=True),
        *_columns(sa.Text, "changed_by", nullable=True),
        *_columns(sa.BigInteger, "changed_at", nullable=True),
        *_columns(sa.Text, "note", nullable=True),
    )
    for row in old:
        limits = row._asdict()
        own = {"name": limits.pop("name"), "next_at": limits.pop("next_at"), "allowance": _text(limits)}
        _run("INSERT INTO fsm_pools (name, next_at, allowance) VALUES (:name, :next_at, :allowance)", own)


def _index_finished_instances() -> None:
    where = sa.text("CASE status WHEN 'completed' THEN 1 WHEN 'cancelled' THEN 1 END = 1")
    op.add_column("fsm_instances", sa.Column("final_state", sa.Text))
    _run(f"UPDATE fsm_instances SET final_state = state WHERE {where}")
    for name, columns in ("state", ["final_state", "process", "uid"]), ("start", ["created_at", "uid"]):
        op.create_index(
            f"fsm_instances_finished_by_{name}",
            "fsm_instances",
            columns,
            sqlite_where=where,
            postgresql_where=where,
        )


def _create_feeds() -> None:
    _table(
        "fsm_feeds",
        ("name",),
        *_columns(sa.Text, "name", "filter", "place"),
        *_columns(sa.BigInteger, "created_at"),
        *_columns(sa.Boolean, "is_subscribed"),
        *_columns(sa.BigInteger, "alert_after", nullable=True),
        *_columns(sa.Text, "token", "reader", nullable=True),
        *_columns(sa.BigInteger, "leased_until"),
        *_columns(sa.Text, "offered", nullable=True),
        *_columns(sa.Integer, "failures"),
        *_columns(sa.BigInteger, "retry_at", nullable=True),
        *_columns(sa.Text, "error_type", "error", nullable=True),
        *_columns(sa.BigInteger, "missed"),
    )
    key = *_columns(sa.BigInteger, "instance_uid"), *_columns(sa.Text, "feed")
    _table("fsm_feed_members", ("instance_uid", "feed"), *key)


def _prepare_for_erasure_and_encryption() -> None:
    version = sa.Column("version", sa.BigInteger, nullable=False, autoincrement=False)
    _table("fsm_keyring", ("version",), version, *_columns(sa.Text, "body"))
    _table("fsm_moves", ("id",), *_columns(sa.Text, "id", "stage", "peer"))
    op.add_column("fsm_instances", sa.Column("tenant_name", sa.Text))
    op.add_column("fsm_instances", sa.Column("erase_at", sa.BigInteger))
    _index_where_set("fsm_instances_to_erase", "fsm_instances", "erase_at")


def _name_events_and_steps() -> None:
    for column in _columns(sa.Text, "event", "step", nullable=True):
        op.add_column("fsm_audit", column)
    may_name_one = "(detail LIKE '%\"event\":%' OR detail LIKE '%\"step\":%')"
    name = sa.text("UPDATE fsm_audit SET event = :event, step = :step WHERE seq IN :seqs")
    for page in _pages(f"SELECT seq, detail FROM fsm_audit WHERE {may_name_one} AND seq > :after"):
        alike = defaultdict(list)
        for seq, text in page:
            with suppress(ValueError, AttributeError):
                detail = json.loads(text)
                alike[detail.get("event", {}).get("name"), detail.get("step")].append(seq)
        for (event, step), seqs in alike.items():
            if event or step:
                given = {"event": event, "step": step, "seqs": seqs}
                op.get_bind().execute(name.bindparams(sa.bindparam("seqs", expanding=True)), given)
    _index_where_set("fsm_audit_by_event", "fsm_audit", "event", "at", "seq")

    is_postgres = op.get_bind().dialect.name == "postgresql"
    at = (
        "timestamptz 'epoch' + a.at * interval '1 microsecond'"
        if is_postgres
        else "datetime(a.at / 1000000, 'unixepoch') || printf('.%06d', a.at % 1000000)"
    )
    note, detail = (
        f"CASE WHEN NOT EXISTS (SELECT 1 FROM fsm_keyring) THEN a.{each} END AS {each}"
        for each in ("note", "detail")
    )
    # Replacing it keeps the grants on it, and the users' own views that read it.
    if not is_postgres:
        _run("DROP VIEW fsm_audit_log")
    _run(
        f"CREATE {'OR REPLACE ' * is_postgres}VIEW fsm_audit_log AS"
        f' SELECT i.id AS instance_id, i.process, a.version, {at} AS at, a."trigger", a.from_state, a.to_state,'
        f" a.from_status, a.to_status, a.actor, {note}, {detail}, a.event, a.step"
        " FROM fsm_audit AS a JOIN fsm_instances AS i ON i.uid = a.instance_uid"
    )


def _renumber_undos_of_branches() -> None:
    """A parent's own step could take the number that it had given to such an undo."""
    undos = (
        "SELECT a.seq, a.detail, c.instance_uid, c.visit FROM fsm_checkpoints AS c JOIN fsm_audit AS a"
        " ON a.instance_uid = c.instance_uid AND a.version = c.version"
        " WHERE c.kind = 'undo' AND a.detail LIKE '%\"of\":%' AND a.seq > :after"
    )
    for page in _pages(undos):
        if rows := [{"uid": row.instance_uid, "visit": row.visit} for row in page if _is_of_a_branch(row.detail)]:
            _run(
                "UPDATE fsm_checkpoints SET visit = -visit"
                " WHERE instance_uid = :uid AND visit = :visit AND kind = 'undo'",
                rows,
            )


def _is_of_a_branch(detail: str) -> bool:
    try:
        return "of" in json.loads(detail)
    except ValueError:
        return False


def _move_arguments() -> None:
    _run(
        "INSERT INTO fsm_arguments SELECT instance_uid, visit, args FROM fsm_checkpoints WHERE args <> '{}'"
        " ON CONFLICT DO NOTHING"
    )
    _run(
        "INSERT INTO fsm_arguments SELECT origin_uid, visit, args FROM fsm_undos WHERE args <> '{}'"
        " ON CONFLICT DO NOTHING"
    )


def _holders_of_doubts() -> set[int]:
    return set(_run("SELECT DISTINCT instance_uid FROM fsm_undos WHERE args IS NOT NULL").scalars())


def _doubts(uid: int, listed: list[Json]) -> set[tuple[int, int]]:
    return {(doubt.get("origin", uid), doubt["visit"]) for doubt in listed}


def _move_messages() -> set[tuple[int, int]]:
    """Returns the visits in doubt that unread reports hand over."""
    doubts, holders = set[tuple[int, int]](), _holders_of_doubts()
    for page in _pages("SELECT * FROM fsm_letters WHERE seq > :after"):
        rows = [row._asdict() for row in page]
        for row in rows:
            try:
                if row["kind"] == "report":
                    body = json.loads(row["body"])
                    doubts |= _doubts(row["sender_uid"], body.pop("doubts", []))
                    body["owes_doubts"] = row["sender_uid"] in holders
                    row["body"] = _text(_with_status(body))
            except (ValueError, LookupError, TypeError, AttributeError):
                row["body"] = f"damaged: {row['body']}"
        _run(
            "INSERT INTO fsm_branch_messages (instance_uid, sender_uid, sent_at, is_parked, kind, body)"
            " VALUES (:instance_uid, :sender_uid, :sent_at, :is_parked, :kind, :body)",
            rows,
        )
    return doubts


def _with_status(old: Json) -> Json:
    return {"status" if name == "standing" else name: value for name, value in old.items()}


def _convert_progress() -> set[tuple[int, int]]:
    """Returns the visits in doubt among the undos that are owed."""
    doubts, holders = set[tuple[int, int]](), _holders_of_doubts()
    columns = "uid, state, status, lease, ready_at, updated_at, progress"
    for page in _pages(f"SELECT {columns} FROM fsm_instances WHERE uid > :after"):
        rows = []
        for row in page:
            try:
                old = json.loads(row.progress)
                new = _progress(row, old)
                doubts |= _doubts(row.uid, old.get("doubts_owed", []))
                new |= {"owes_doubts": True} if row.uid in holders and old.get("undos_owed") else {}
            except (ValueError, LookupError, TypeError, AttributeError):
                new = {"unreadable": row.progress}
            rows.append({"uid": row.uid, "progress": _text(new)})
        _run("UPDATE fsm_instances SET progress = :progress WHERE uid = :uid", rows)
    return doubts


def _progress(row: Any, old: Json) -> Json:
    new = {name: old[name] for name in _KEPT_AS_IT_IS if name in old}
    new["setup"] = "lacks input" if old.get("lacks_input") else "done" if old.get("is_set_up") else "due"
    for mark, at, version in (
        ("entered", "entered_at", "entered_version"),
        ("arrived", "state_since", "state_version"),
        ("moved", "moved_at", "moved_version"),
    ):
        new[mark] = [old.get(at, 0), old.get(version, 0)]
    if old.get("is_unfinished"):
        new["cut_short"] = old.get("as_of") or row.updated_at
    if old.get("has_chores"):
        new["decide_again"] = True
    if old.get("is_cancelling"):
        stage = (
            {"is": "Done"} if row.status == "cancelled" else {"is": "Draining", "undo": not old.get("skips_undo")}
        )
        new["cancel"] = stage | {"is_abandonment": old.get("is_abandoned", False)}
    if fan := old.get("fan"):
        new["join"] = _join(fan)
        if fan.get("is_blocking") and "error" in new:
            new["error"] = new["error"] | {"branch": fan.get("first_failed", {}).get("id", "")}

    visit, work = {"kind": "run", "state": row.state, "visit": old.get("visit", 0)}, old.get("work")
    if old.get("is_done"):
        new["step"] = visit | {"stage": {"is": "Checkpointed"}}
    elif row.ready_at is not None and not work:
        new["step"] = visit | {"stage": {"is": "Queued", "not_before": row.ready_at}}
    if work:
        new["step" if work["kind"] == "run" else "undo"] = _work(row, old, work)
    return new


def _join(fan: Json) -> Json:
    stage: Json
    if fan.get("is_closing"):
        stage = {"is": "ClosingLosers" if "met_at" in fan else "Dismissed"}
    else:
        case = "Met" if "met_at" in fan else "OutOfReach" if fan.get("is_uncaught") else "Waiting"
        stage = {"is": case, "counted_at": fan.get("met_at", fan.get("counted_at", 0))}
    flags = ("counted_at", "met_at", "is_uncaught", "is_blocking", "is_closing")
    join = {name: value for name, value in fan.items() if name not in flags} | {"stage": stage}
    return join | ({"first_failed": _with_status(fan["first_failed"])} if "first_failed" in fan else {})


def _work(row: Any, progress: Json, old: Json) -> Json:
    kept = ("kind", "state", "visit", "key", "attempt", "failures", "losses", "is_forced", "last_error")
    new = {name: old[name] for name in (*kept, "first_began_at", "first_version", "began_at") if name in old}
    new["stage"], new["visit"] = _stage(row, progress, old), -old["visit"] if "borrowed" in old else old["visit"]
    if old.get("losses", 0) >= 2:
        new["is_suspect"] = True
    if old.get("was_tried"):
        new.setdefault("last_error", "DamagedInstance")
    # The old code took an error that `never_on` or `catch` named for one that had no effect.
    lineage = old.get("failure", {}).get("lineage", [])
    was_mistaken = bool(lineage) and not {"PermanentError", "RetryAfter", "OutcomeUnknown"} & set(lineage)
    if old.get("happened") or old.get("in_doubt") or was_mistaken:
        new["effect"] = _HAPPENED if old.get("happened") else _IN_DOUBT
        new["is_forced"] = old.get("is_forced", False) and not was_mistaken
    if old["args"]:
        _run(
            "INSERT INTO fsm_arguments VALUES (:uid, :visit, :args) ON CONFLICT DO NOTHING",
            uid=row.uid,
            visit=new["visit"],
            args=_text(old["args"]),
        )
    return new | (_undo_under_way(row.uid, old) if old["kind"] == "undo" else {})


def _stage(row: Any, progress: Json, work: Json) -> Json:
    failure, not_before = work.get("failure"), progress.get("not_before", 0)
    if work.get("owes_lookup"):
        return {"failure": failure} | (
            {"is": "LookingUp"} if row.lease else {"is": "LookupDue", "not_before": not_before}
        )
    if row.lease:
        return {"is": "InFlight"}
    if failure:
        return {"is": "Stopped"} if failure == progress.get("error") else {"is": "Failed", "failure": failure}
    return {"is": "BackingOff" if work.get("attempt") else "Queued", "not_before": not_before}


def _undo_under_way(uid: int, work: Json) -> Json:
    """Its debt had been deleted, and is now kept as paid. Returns its `origin`, if the visit was a branch's."""
    borrowed, key, visit = work.get("borrowed"), work["key"].removesuffix("-undo"), work["visit"]
    origin = borrowed["uid"] if borrowed else uid
    # Keys may repeat, and the visits are undone newest first.
    unowed = "NOT EXISTS (SELECT 1 FROM fsm_undos AS u WHERE u.origin_uid = c.instance_uid AND u.visit = c.visit)"
    checkpointed = (
        _run(
            f"SELECT visit FROM fsm_checkpoints AS c WHERE instance_uid = :origin AND kind = 'run' AND {unowed}"
            " AND idempotency_key = :key AND result = :result ORDER BY visit",
            origin=origin,
            key=key,
            result=_text(work.get("undone_result")),
        )
        .scalars()
        .all()
    )
    if borrowed:
        # A branch's visit with no checkpoint has left no trace of its number.
        visit = checkpointed[0] if checkpointed else -visit
    effect = _RECORDED if visit in checkpointed or "undone_result" in work else _IN_DOUBT
    result = _text(work["undone_result"]) if "undone_result" in work else None
    _add_debts([_debt(uid, origin, visit, work["state"], key, effect, "paid", result)])
    if not borrowed:
        return {}
    return {"origin": {"uid": origin, "id": borrowed["id"], "visit": visit, "step": borrowed["step"]}}


_DEBT = ("instance_uid", "origin_uid", "visit", "state", "idempotency_key", "effect", "status", "result")


def _debt(*values: Any) -> Json:
    return dict(zip(_DEBT, values, strict=True))


def _add_debts(rows: list[Json]) -> None:
    if rows:
        names = ", ".join(f":{name}" for name in _DEBT)
        _run(f"INSERT INTO fsm_debts ({', '.join(_DEBT)}) VALUES ({names}) ON CONFLICT DO NOTHING", rows)


def _move_debts(doubts: set[tuple[int, int]]) -> None:
    columns = "seq, instance_uid, origin_uid, visit, state, idempotency_key, is_urgent, args IS NULL"
    for page in _pages(f"SELECT {columns} FROM fsm_undos WHERE seq > :after"):
        rows = []
        for _, uid, origin, visit, state, key, is_urgent, has_checkpoint in page:
            effect = _RECORDED if has_checkpoint else _IN_DOUBT if (origin, visit) in doubts else _HAPPENED
            rows.append(_debt(uid, origin, visit, state, key, effect, "urgent" if is_urgent else "owed", None))
        _add_debts(rows)


def _note_paid_debts() -> None:
    """In unfinished trees, so that a cancel does not list what has been undone among what stays."""
    in_tree = (
        "SELECT c.instance_uid, c.visit, c.state, c.idempotency_key, root.uid AS root_uid"
        " FROM fsm_checkpoints AS c JOIN fsm_instances AS i ON i.uid = c.instance_uid"
        " JOIN fsm_instances AS root ON root.uid = coalesce(i.root_uid, i.uid)"
        " WHERE root.status NOT IN ('completed', 'cancelled') AND c.kind ="
    )
    _run(
        f"INSERT INTO fsm_debts ({', '.join(_DEBT[:-1])})"
        f" SELECT instance_uid, instance_uid, visit, state, idempotency_key, {_RECORDED}, 'paid'"
        f" FROM ({in_tree} 'run') AS done WHERE (root_uid, idempotency_key || '-undo')"
        f" IN (SELECT root_uid, idempotency_key FROM ({in_tree} 'undo') AS undone) ON CONFLICT DO NOTHING"
    )

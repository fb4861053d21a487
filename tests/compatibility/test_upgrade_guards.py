"""An upgrade waits for the old release's workers, and that release can do nothing to an upgraded database."""

import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from fsm_engine import InvalidTransition, StorageError
from tests.compatibility.test_stored_formats import restore
from tests.compatibility.test_upgrade import SAMPLE, unsound
from tests.compatibility.under_way_processes import DAMAGED, Recovered, finish, register
from tests.support.commands import FSM

# The other worker in the sample's log holds no lease.
LIVE_WORKER, GONE_WORKER = "worker:host:123", "worker:host:7"


@pytest.fixture(autouse=True)
def _sample(url):
    restore(url, SAMPLE)


def connect(url):
    """Closing it rolls back."""
    is_sqlite = url.startswith("sqlite")
    return closing(sqlite3.connect(url.removeprefix("sqlite:///")) if is_sqlite else psycopg.connect(url))


def contents(url):
    with connect(url) as connection:
        if url.startswith("sqlite"):
            return list(connection.iterdump())
        columns = connection.execute(
            "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
        ).fetchall()
        tables = {table for table, _ in columns}
        return set(columns), {each: set(connection.execute(f"SELECT * FROM {each}")) for each in tables}


def upgrade(url, *options):
    return subprocess.run([*FSM, "upgrade", *options, "--db", url], capture_output=True, text=True)


def send(url, statement, parameters):
    with connect(url) as connection:
        cursor = psycopg.RawCursor(connection) if "$1" in statement else connection.cursor()
        cursor.execute(statement, parameters)


def test_an_engine_refuses_to_upgrade_under_a_live_lease(url, make_engine):
    before = contents(url)
    with pytest.raises(StorageError) as refusal:
        make_engine()
    assert LIVE_WORKER in str(refusal.value)
    assert GONE_WORKER not in str(refusal.value)
    assert "fsm upgrade --force" in str(refusal.value)
    assert contents(url) == before


def test_the_command_refuses_too_until_it_is_forced(url, make_engine):
    # The command goes by real time, so this holds until the sample's leases end in 2030.
    before, refused = contents(url), upgrade(url)
    said = " ".join(refused.stderr.split())
    assert refused.returncode != 0
    assert LIVE_WORKER in said
    assert "fsm upgrade --force" in said
    assert contents(url) == before

    forced = upgrade(url, "--force")
    assert forced.returncode == 0, forced.stderr
    engine = make_engine(auto_upgrade=False, notify=[])
    finish(engine, "approved")
    assert [each.id for each in engine.instances(finished=False, branches=True)] == [DAMAGED]
    assert unsound(engine) == {DAMAGED}


def test_an_error_that_was_only_not_retried_is_now_in_doubt(make_engine, clock):
    clock.advance("1m")
    engine, services = make_engine(), Recovered()
    register(engine, services)
    with pytest.raises(InvalidTransition, match="force"):
        engine.resume("doubt: never_on")
    engine.resume("doubt: never_on", result="it was paid")
    engine.run_until_idle()
    assert engine.get("doubt: never_on").state == "review"
    assert "doubt: never_on" not in {call["id"] for call in services.calls}


def test_the_old_release_s_statements_fail_on_the_upgraded_database(url, make_engine, clock):
    statements = OLD_STATEMENTS["sqlite" if url.startswith("sqlite") else "postgres"]

    def accepted():
        for sender, (statement, parameters) in statements.items():
            try:
                send(url, statement, parameters)
            except (sqlite3.Error, psycopg.Error):
                continue
            yield sender

    assert list(accepted()) == list(statements)
    clock.advance("1m")
    make_engine()
    assert list(accepted()) == []


# What commit 7bbc255 sends first, as recorded from it.
OLD_STATEMENTS = {
    "sqlite": {
        "worker, for mail": (
            "SELECT fsm_letters.instance_uid FROM fsm_letters WHERE fsm_letters.is_parked = 0 AND (SELECT"
            " NOT (fsm_instances.process || ? || CAST(fsm_instances.revision AS TEXT) IN (SELECT value "
            "FROM json_each(?))) AS anon_1 FROM fsm_instances WHERE fsm_instances.uid = "
            "fsm_letters.instance_uid) ORDER BY fsm_letters.seq LIMIT ? OFFSET ?",
            ["/", "[]", 500, 0],
        ),
        "worker, for timers": (
            "SELECT fsm_instances.uid, fsm_instances.id, fsm_instances.nonce, fsm_instances.process, "
            "fsm_instances.revision, fsm_instances.state, fsm_instances.status, fsm_instances.reason, "
            "fsm_instances.version, fsm_instances.created_at, fsm_instances.updated_at, "
            "fsm_instances.lease, fsm_instances.due_at, fsm_instances.ready_at, fsm_instances.step, "
            "fsm_instances.lookup, fsm_instances.pool, fsm_instances.wake_at, "
            "fsm_instances.awaited_until, fsm_instances.status_since, fsm_instances.watch_at, "
            "fsm_instances.expires_at, fsm_instances.error_type, fsm_instances.parent_uid, "
            "fsm_instances.root_uid, fsm_instances.path, fsm_instances.kin, fsm_instances.trace, "
            "fsm_instances.progress FROM fsm_instances WHERE fsm_instances.due_at <= ? AND NOT "
            "(fsm_instances.process || ? || CAST(fsm_instances.revision AS TEXT) IN (SELECT value FROM "
            "json_each(?))) AND fsm_instances.due_at >= ? ORDER BY fsm_instances.due_at LIMIT ? OFFSET ?",
            [1893456000000000, "/", "[]", -4611686018427387904, 200, 0],
        ),
        "worker, with an outcome": (
            "SELECT fsm_instances.uid, fsm_instances.version, fsm_instances.lease, "
            "fsm_instances.awaited_until, fsm_instances.reason FROM fsm_instances WHERE "
            "(fsm_instances.uid IN (SELECT value FROM json_each(?)))",
            ["[1]"],
        ),
        "caller, with a command": (
            "SELECT fsm_instances.uid, fsm_instances.id, fsm_instances.nonce, fsm_instances.process, "
            "fsm_instances.revision, fsm_instances.state, fsm_instances.status, fsm_instances.reason, "
            "fsm_instances.version, fsm_instances.created_at, fsm_instances.updated_at, "
            "fsm_instances.lease, fsm_instances.due_at, fsm_instances.ready_at, fsm_instances.step, "
            "fsm_instances.lookup, fsm_instances.pool, fsm_instances.wake_at, "
            "fsm_instances.awaited_until, fsm_instances.status_since, fsm_instances.watch_at, "
            "fsm_instances.expires_at, fsm_instances.error_type, fsm_instances.parent_uid, "
            "fsm_instances.root_uid, fsm_instances.path, fsm_instances.kin, fsm_instances.trace, "
            "fsm_instances.progress FROM fsm_instances WHERE fsm_instances.id = ?",
            ["i"],
        ),
        "caller, with a start": (
            "INSERT INTO fsm_instances (id, nonce, process, revision, created_at, parent_uid, root_uid, "
            "path, kin, trace, state, version, updated_at, lease, due_at, wake_at, watch_at, "
            "awaited_until, progress, status, reason, status_since, ready_at, step, lookup, pool, "
            "expires_at, error_type) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
            "?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING RETURNING id, uid",
            [
                "new",
                "b57095e808efbbfa958b315b",
                "p",
                1,
                1893456000000000,
                None,
                None,
                None,
                None,
                None,
                "a",
                1,
                1893456000000000,
                None,
                None,
                None,
                1893456600000000,
                None,
                "{}",
                "started",
                None,
                1893456000000000,
                1893456000000000,
                "p/a",
                None,
                None,
                None,
                None,
            ],
        ),
        "watchdog, for mail": (
            "SELECT DISTINCT fsm_letters.instance_uid FROM fsm_letters WHERE fsm_letters.sent_at <= ? AND"
            " fsm_letters.is_parked = ?",
            [1893455940000000, 0],
        ),
        "watchdog, for what is due": (
            "SELECT fsm_instances.uid FROM fsm_instances WHERE fsm_instances.watch_at <= ? AND NOT "
            "(fsm_instances.process || ? || CAST(fsm_instances.revision AS TEXT) IN (SELECT value FROM "
            "json_each(?))) ORDER BY fsm_instances.watch_at LIMIT ? OFFSET ?",
            [1893456000000000, "/", "[]", 500, 0],
        ),
        "prune": (
            "SELECT fsm_instances.uid FROM fsm_instances WHERE fsm_instances.status_since <= ? AND "
            "(fsm_instances.status || ?) IN (?, ?) AND (fsm_instances.uid NOT IN (SELECT anon_2.anon_1 "
            "FROM (SELECT (SELECT coalesce(owners.root_uid, owners.uid) AS coalesce_1 FROM fsm_instances "
            "AS owners WHERE owners.uid = fsm_alerts.instance_uid) AS anon_1 FROM fsm_alerts WHERE "
            "fsm_alerts.resolved_at IS NULL UNION ALL SELECT (SELECT coalesce(owners.root_uid, "
            "owners.uid) AS coalesce_1 FROM fsm_instances AS owners WHERE owners.uid = "
            "fsm_alerts.instance_uid) AS anon_3 FROM fsm_alerts WHERE fsm_alerts.notify_at IS NOT NULL) "
            "AS anon_2 WHERE anon_2.anon_1 IS NOT NULL)) AND fsm_instances.root_uid IS NULL AND "
            "fsm_instances.uid > ? ORDER BY fsm_instances.uid LIMIT ? OFFSET ?",
            [1893456005000000, "", "completed", "cancelled", 0, 200, 0],
        ),
    },
    "postgres": {
        "worker, for mail": (
            "SELECT fsm_letters.instance_uid FROM fsm_letters WHERE fsm_letters.is_parked = 0 AND (SELECT"
            " NOT (fsm_instances.process || $1::VARCHAR || CAST(fsm_instances.revision AS TEXT) = "
            "ANY($2)) AS anon_1 FROM fsm_instances WHERE fsm_instances.uid = fsm_letters.instance_uid) "
            "ORDER BY fsm_letters.seq LIMIT $3",
            ["/", [], 500],
        ),
        "worker, for timers": (
            "SELECT fsm_instances.uid, fsm_instances.id, fsm_instances.nonce, fsm_instances.process, "
            "fsm_instances.revision, fsm_instances.state, fsm_instances.status, fsm_instances.reason, "
            "fsm_instances.version, fsm_instances.created_at, fsm_instances.updated_at, "
            "fsm_instances.lease, fsm_instances.due_at, fsm_instances.ready_at, fsm_instances.step, "
            "fsm_instances.lookup, fsm_instances.pool, fsm_instances.wake_at, "
            "fsm_instances.awaited_until, fsm_instances.status_since, fsm_instances.watch_at, "
            "fsm_instances.expires_at, fsm_instances.error_type, fsm_instances.parent_uid, "
            "fsm_instances.root_uid, fsm_instances.path, fsm_instances.kin, fsm_instances.trace, "
            "fsm_instances.progress FROM fsm_instances WHERE fsm_instances.due_at <= $1::BIGINT AND NOT "
            "(fsm_instances.process || $2::VARCHAR || CAST(fsm_instances.revision AS TEXT) = ANY($3)) AND"
            " fsm_instances.due_at >= $4::BIGINT ORDER BY fsm_instances.due_at LIMIT $5 FOR UPDATE SKIP "
            "LOCKED",
            [1893456000000000, "/", [], -4611686018427387904, 200],
        ),
        "worker, with an outcome": (
            "SELECT fsm_instances.uid, fsm_instances.version, fsm_instances.lease, "
            "fsm_instances.awaited_until, fsm_instances.reason FROM fsm_instances WHERE "
            "(fsm_instances.uid = ANY($1)) FOR UPDATE SKIP LOCKED",
            [[1]],
        ),
        "caller, with a command": (
            "SELECT fsm_instances.uid, fsm_instances.id, fsm_instances.nonce, fsm_instances.process, "
            "fsm_instances.revision, fsm_instances.state, fsm_instances.status, fsm_instances.reason, "
            "fsm_instances.version, fsm_instances.created_at, fsm_instances.updated_at, "
            "fsm_instances.lease, fsm_instances.due_at, fsm_instances.ready_at, fsm_instances.step, "
            "fsm_instances.lookup, fsm_instances.pool, fsm_instances.wake_at, "
            "fsm_instances.awaited_until, fsm_instances.status_since, fsm_instances.watch_at, "
            "fsm_instances.expires_at, fsm_instances.error_type, fsm_instances.parent_uid, "
            "fsm_instances.root_uid, fsm_instances.path, fsm_instances.kin, fsm_instances.trace, "
            "fsm_instances.progress FROM fsm_instances WHERE fsm_instances.id = $1::VARCHAR FOR UPDATE",
            ["i"],
        ),
        "caller, with a start": (
            "INSERT INTO fsm_instances (id, nonce, process, revision, created_at, parent_uid, root_uid, "
            "path, kin, trace, state, version, updated_at, lease, due_at, wake_at, watch_at, "
            "awaited_until, progress, status, reason, status_since, ready_at, step, lookup, pool, "
            "expires_at, error_type) SELECT given.id, given.nonce, given.process, given.revision, "
            "given.created_at, given.parent_uid, given.root_uid, given.path, given.kin, given.trace, "
            "given.state, given.version, given.updated_at, given.lease, given.due_at, given.wake_at, "
            "given.watch_at, given.awaited_until, given.progress, given.status, given.reason, "
            "given.status_since, given.ready_at, given.step, given.lookup, given.pool, given.expires_at, "
            "given.error_type FROM json_to_recordset(CAST($1::VARCHAR AS JSON)) AS given(id TEXT, nonce "
            "TEXT, process TEXT, revision INTEGER, created_at BIGINT, parent_uid BIGINT, root_uid BIGINT,"
            " path TEXT, kin TEXT, trace TEXT, state TEXT, version BIGINT, updated_at BIGINT, lease TEXT,"
            " due_at BIGINT, wake_at BIGINT, watch_at BIGINT, awaited_until BIGINT, progress TEXT, status"
            " TEXT, reason TEXT, status_since BIGINT, ready_at BIGINT, step TEXT, lookup TEXT, pool TEXT,"
            " expires_at BIGINT, error_type TEXT) ON CONFLICT (id) DO NOTHING RETURNING fsm_instances.id,"
            " fsm_instances.uid",
            ["[]"],
        ),
        "watchdog, for mail": (
            "SELECT DISTINCT fsm_letters.instance_uid FROM fsm_letters WHERE fsm_letters.sent_at <= "
            "%(sent_at_1)s::BIGINT AND fsm_letters.is_parked = %(is_parked_1)s::INTEGER",
            {"sent_at_1": 1893455940000000, "is_parked_1": 0},
        ),
        "watchdog, for what is due": (
            "SELECT fsm_instances.uid FROM fsm_instances WHERE fsm_instances.watch_at <= %(now)s::BIGINT "
            "AND NOT (fsm_instances.process || %(process_1)s::VARCHAR || CAST(fsm_instances.revision AS "
            "TEXT) = ANY(%(unreadable)s)) ORDER BY fsm_instances.watch_at LIMIT %(most)s FOR UPDATE SKIP "
            "LOCKED",
            {"now": 1893456000000000, "process_1": "/", "unreadable": [], "most": 500},
        ),
        "prune": (
            "SELECT fsm_instances.uid FROM fsm_instances WHERE fsm_instances.status_since <= "
            "%(status_since_1)s::BIGINT AND (fsm_instances.status || %(status_1)s::VARCHAR) IN "
            "(%(param_1_1)s::VARCHAR, %(param_1_2)s::VARCHAR) AND (fsm_instances.uid NOT IN (SELECT "
            "anon_2.anon_1 FROM (SELECT (SELECT coalesce(owners.root_uid, owners.uid) AS coalesce_1 FROM "
            "fsm_instances AS owners WHERE owners.uid = fsm_alerts.instance_uid) AS anon_1 FROM "
            "fsm_alerts WHERE fsm_alerts.resolved_at IS NULL UNION ALL SELECT (SELECT "
            "coalesce(owners.root_uid, owners.uid) AS coalesce_1 FROM fsm_instances AS owners WHERE "
            "owners.uid = fsm_alerts.instance_uid) AS anon_3 FROM fsm_alerts WHERE fsm_alerts.notify_at "
            "IS NOT NULL) AS anon_2 WHERE anon_2.anon_1 IS NOT NULL)) AND fsm_instances.root_uid IS NULL "
            "AND fsm_instances.uid > %(uid_1)s::BIGINT ORDER BY fsm_instances.uid LIMIT "
            "%(param_2)s::INTEGER FOR UPDATE OF fsm_instances SKIP LOCKED",
            {
                "status_since_1": 1893456005000000,
                "status_1": "",
                "uid_1": 0,
                "param_2": 200,
                "param_1_1": "completed",
                "param_1_2": "cancelled",
            },
        ),
    },
}

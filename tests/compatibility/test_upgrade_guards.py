"""An upgrade waits for the old release's workers, and that release can do nothing to an upgraded database."""

import json
import sqlite3
import subprocess

import psycopg
import pytest

from fsm_engine import InvalidTransition, StorageError
from tests.compatibility.test_stored_formats import FAR_OFF, connect, keep_leases_live, restore
from tests.compatibility.test_upgrade import SAMPLE, unsound
from tests.compatibility.under_way_processes import DAMAGED, Recovered, finish, register
from tests.support.commands import FSM

# The other worker in the sample's log holds no lease.
LIVE_WORKER, GONE_WORKER = "worker:host:123", "worker:host:7"


@pytest.fixture(autouse=True)
def _sample(url):
    restore(url, SAMPLE)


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
    keep_leases_live(url)
    before, refused = contents(url), upgrade(url)
    said = " ".join(refused.stderr.split())
    assert refused.returncode != 0
    assert LIVE_WORKER in said
    assert "fsm upgrade --force" in said
    assert contents(url) == before

    forced = upgrade(url, "--force")
    assert forced.returncode == 0, forced.stderr
    with connect(url) as connection:
        connection.execute(f"UPDATE fsm_instances SET due_at = updated_at WHERE due_at = {FAR_OFF}")
        connection.commit()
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
    """One from each kind of transaction that it writes in. When that one fails, all of it is rolled back."""
    recorded = json.loads((SAMPLE / "statements.json").read_text())
    statements = recorded["sqlite" if url.startswith("sqlite") else "postgres"]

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

"""The commands that work on a whole database."""

import signal
from contextlib import closing

import pytest
import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.runtime.maintenance import copying
from fsm_engine.store.db.connect import connect
from fsm_engine.store.moving import moves, rows
from tests.support import postgres
from tests.support.keys import NEW, OLD
from tests.support.processes import launch
from tests.support.sql import execute

WAITS = {"open": {"on": {"go": "done"}}}


@pytest.fixture
def source(fsm):
    """The database that `fsm` uses by default."""
    with Engine(notify=[]) as engine:
        launch(engine, WAITS, given={"email": "a@example.com"})


def test_rekey_encrypts_and_then_rotates(fsm, database, monkeypatch):
    with Engine(notify=[]) as engine:
        launch(engine, WAITS, given={"email": "a@example.com"})

    def rekey(keys, code=0):
        monkeypatch.setenv("FSM_ENCRYPTION_KEYS", keys)
        ran = fsm("rekey", code=code)
        assert not any(key[:20] in ran.out + ran.err for key in (OLD, NEW))
        return ran

    assert "there is no key" in rekey("", code=1).err
    assert "must have 32" in rekey(OLD[:24], code=1).err
    first = rekey(OLD)
    assert "every host now needs that key" in first.out and "values encrypted" in first.err
    assert "a key that this engine lacks" in rekey(NEW, code=1).err
    assert "old keys can now be removed" in rekey(f"{NEW},{OLD}").out
    assert rekey(NEW).out.startswith("encrypted 0 values")
    assert fsm("show", "i", "--json").json["input"] == {"email": "a@example.com"}


def test_rekey_fails_on_a_value_that_no_key_opens(fsm, monkeypatch):
    with Engine(notify=[], keys=[OLD]) as engine:
        launch(engine, WAITS, given={"email": "a@example.com"})
        execute(engine, "UPDATE fsm_values SET value = substr(value, 1, 30)")
    monkeypatch.setenv("FSM_ENCRYPTION_KEYS", f"{NEW},{OLD}")
    failed = fsm("rekey", code=1)
    assert "damaged value" in failed.err and "removed" not in failed.out


def test_wrong_usage_echoes_no_secret(fsm):
    for arguments, why in {
        ("rekey", "hunter2"): "FSM_ENCRYPTION_KEYS",
        ("rekey", "--key=hunter2"): "No such option",
        ("rekey", "--app", "shop:engine"): "give --db",
        ("copy", "postgresql://me:hunter2@/db"): "no arguments",
        ("copy", "--to", ""): "it is empty",
        ("copy",): "either --to",
        ("copy", "--unlock", "--to", "sqlite:///new.db"): "either --to",
        ("copy", "--unlock", "--app", "shop:engine"): "give --db",
    }.items():
        refusal = fsm(*arguments, code=2).err
        assert why in refusal and "hunter2" not in refusal


def test_a_copy_to_postgres_leaves_its_source_read_only(fsm, source, postgres_server, migrated_postgres):
    with postgres.empty_database(postgres_server, migrated_postgres) as empty:
        url = sa.make_url(empty)
        url = url.set(password=url.password or "hunter2")
        to = url.render_as_string(hide_password=False)
        copied = fsm("copy", "--to", to)
        assert "copied and compared" in copied.out and "read-only" in copied.out
        assert "copied" in copied.err and "compared" in copied.err
        assert "has locked this database" in fsm("fire", "i", "go", code=1).err
        assert fsm("fire", "i", "go", "--db", to, "--json").json["status"] == "completed"

    refused = fsm("copy", "--unlock", answer="n\n", code=1)
    assert "steps run twice" in refused.err and f":{url.password}@" not in copied.out + copied.err + refused.err
    assert "steps run twice" in fsm("copy", "--unlock", "--yes").err
    assert fsm("fire", "i", "go", "--json").json["status"] == "completed"
    assert "is not locked" in fsm("copy", "--unlock").out


def test_sigterm_unlocks_the_source_and_the_copy_can_be_repeated(fsm, source, monkeypatch):
    def terminate(*_):
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(rows, "summarise", terminate)
        assert "can be written to as before" in fsm("copy", "--to", "sqlite:///new.db", code=130).err
    fsm("pause", "i")
    assert "Run the copy again" in fsm("copy", "--unlock", "--yes", "--db", "sqlite:///new.db", code=1).err
    assert "fsm verify --db sqlite:///new.db" in fsm("copy", "--to", "sqlite:///new.db").out
    assert fsm("show", "i", "--db", "sqlite:///new.db", "--json").json["reason"] == "operator"


def test_the_lock_of_a_killed_copy_can_be_taken_off(fsm, source):
    with closing(connect(None, None, may_create=False, may_upgrade=False)) as database:
        with database.write() as transaction:
            moves.mark(transaction, moves.Move("killed", "leaving", "elsewhere"))
        assert "a copy to elsewhere has not finished" in fsm("copy", "--unlock", code=1).err
        assert copying.mark_of(database)
        fsm("copy", "--unlock", answer="y\n")
        assert copying.mark_of(database) is None

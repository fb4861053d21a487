import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, StorageError
from tests.support.postgres import empty_database
from tests.support.processes import PATIENCE, Script, launch, run

WORK = {"work": {"run": "work", "next": "done"}}


def test_commits_are_durable(engine):
    expected = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2}
    if engine._database.engine.name != "sqlite":
        expected = {"SHOW synchronous_commit": "on"}
    with engine._database.write() as transaction:
        assert {query: transaction.run(sa.text(query)).scalar() for query in expected} == expected


def test_the_default_database_is_named_by_the_environment_or_is_a_file_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Engine().close()
    monkeypatch.setenv("FSM_DATABASE_URL", "sqlite:///other.db")
    Engine().close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fsm.db", "other.db"]


def test_an_in_memory_database_is_one_database_for_every_thread():
    with Engine("sqlite://") as engine, engine.worker():
        launch(engine, WORK, {"work": Script()})
        assert engine.wait("i", PATIENCE).status == "completed"


@pytest.mark.parametrize("options", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_the_host_s_own_engine_is_used_in_real_transactions_and_left_open(url, options):
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), **options)
    with Engine(host) as engine:
        assert run(engine, WORK, {"work": Script()}).status == "completed"
        with pytest.raises(InvalidInput):
            engine.start_many("p", [{}] * 600 + ["bad"])
    with host.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM fsm_instances").scalar() == 1
    host.dispose()


def test_both_spellings_of_a_postgres_url_work(postgres_server):
    with empty_database(postgres_server) as url, Engine(url.replace("postgresql:", "postgres:")) as engine:
        assert engine.verify() == []


def test_with_no_fake_clock_the_database_gives_the_present_time(make_engine):
    started = launch(make_engine(clock=None), WORK, {"work": Script()})
    assert abs(started.created_at - datetime.now(UTC)) < timedelta(hours=1)


@pytest.mark.parametrize(
    ("address", "error", "message"),
    [
        ("fsm.db", InvalidInput, "not a URL: use sqlite:///"),
        ("mysql://user:secret@localhost/db", InvalidInput, "mysql is not a supported database"),
        ("sqlite://fsm.db", InvalidInput, "three slashes"),
        ("sqlite+unknown:///{folder}/fsm.db", InvalidInput, "cannot be used"),
        ("sqlite:///{folder}/fsm.db?timeout=x", InvalidInput, "cannot be used"),
        ("sqlite:///{folder}/absent/fsm.db", StorageError, "its folder does not exist"),
        ("sqlite:///{folder}/notes.txt", StorageError, "not a database"),
        ("postgresql://user:secret@/db?host={folder}", StorageError, "connection"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(tmp_path, address, error, message):
    (tmp_path / "notes.txt").write_text("Plain text, and no database at all. " * 10)
    with pytest.raises(error, match=message) as refusal:
        Engine(address.format(folder=tmp_path))
    assert "secret" not in str(refusal.value)


def test_a_large_input_is_stored_once(tmp_path):
    states = {f"s{n}": {"run": "work", "next": f"s{n + 1}" if n < 19 else "done"} for n in range(20)}
    with Engine(f"sqlite:///{tmp_path}/fsm.db") as engine:
        run(engine, states, {"work": Script()}, {"text": "needle"})
    connection = sqlite3.connect(tmp_path / "fsm.db")
    assert "\n".join(connection.iterdump()).count("needle") == 1
    connection.close()

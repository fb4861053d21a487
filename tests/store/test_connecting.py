import os
import sqlite3
import stat
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, StorageError
from tests.support.postgres import empty_database
from tests.support.processes import PATIENCE, Script, launch, run

WORK = {"work": {"run": "work", "next": "done"}}


def test_commits_are_durable(engine):
    expected = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2, "PRAGMA fullfsync": 1}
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


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.parametrize("way", ["path", "uri", "link", "host's engine"])
def test_a_new_sqlite_database_is_for_its_owner_only(tmp_path, open_umask, way):
    file = tmp_path / "my fsm.db"
    (tmp_path / "link").symlink_to(file)
    host = sa.create_engine(f"sqlite:///{file}")
    address = {"path": host.url, "uri": f"sqlite:///file:{file}?uri=true", "link": f"sqlite:///{tmp_path}/link"}
    with Engine(address.get(way, host)) as engine:
        run(engine, WORK, {"work": Script()})
        modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in tmp_path.glob("my*")}
    host.dispose()
    assert modes == {"my fsm.db": 0o600, "my fsm.db-wal": 0o600, "my fsm.db-shm": 0o600}


def test_a_file_that_was_made_for_a_group_stays_so(tmp_path, open_umask):
    (tmp_path / "fsm.db").touch(0o660)
    with Engine(f"sqlite:///{tmp_path}/fsm.db"):
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o660] * 3


@pytest.mark.parametrize("name", [":memory:?", "a?mode=memory&", "/a?vfs=memdb&"])
def test_a_uri_of_memory_makes_no_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with Engine(f"sqlite:///file:{name}uri=true".replace("/a?", f"{tmp_path}/a?")) as engine:
        assert run(engine, WORK, {"work": Script()}).status == "completed"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("options", "may_create"), [("", False), ("&mode=rw", True)])
def test_a_uri_makes_no_file_unless_it_may(tmp_path, options, may_create):
    with pytest.raises(StorageError, match="there is no database at"):
        Engine(f"sqlite:///file:{tmp_path}/typo.db?uri=true{options}", auto_upgrade=may_create)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_in_utf8_is_refused_on_opening(postgres_server, encoding):
    with (
        empty_database(postgres_server, encoding=encoding) as url,
        pytest.raises(StorageError, match=f"encoding is {encoding}.*UTF8"),
    ):
        Engine(url)


def test_our_own_connections_speak_utf8_and_an_application_s_must(postgres_server):
    with empty_database(postgres_server) as url, Engine(f"{url}?client_encoding=latin1") as engine:
        assert run(engine, WORK, {"work": Script("🙂")}).steps == {"work": "🙂"}
        host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:") + "?client_encoding=latin1")
        with pytest.raises(StorageError, match=r"client_encoding is LATIN1.*UTF8"):
            Engine(host)
        with host.begin() as connection, pytest.raises(InvalidInput, match=r"client_encoding is LATIN1.*UTF8"):
            engine.start("p", {"mood": "🙂"}, connection=connection)
        host.dispose()


def test_the_cause_of_a_storage_error_quotes_no_value(engine):
    with pytest.raises(StorageError) as raised, engine._database.read() as transaction:
        transaction.run(sa.text("SELECT :card FROM absent"), card="4111-1111")
    assert "4111-1111" not in str(raised.value.__cause__)

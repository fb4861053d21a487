"""A disk that is full, and a file that is read-only or locked."""

import resource
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError
from fsm_engine.store.db.sqlite import backend
from tests.support.fleet import STEPS
from tests.support.processes import PATIENCE, Gate, Script, launch, where
from tests.support.sql import execute

ONE = {"a": {"run": "work", "next": "done"}}
FULL = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE 'could not extend file: No space left on device' USING ERRCODE = 'disk_full'; END $$;
CREATE TRIGGER full_disk BEFORE INSERT ON fsm_audit EXECUTE FUNCTION refuse()
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fsm.db"


def test_a_worker_whose_disk_fills_keeps_the_outcome_until_there_is_room(engine, fleet, url):
    """On SQLite the system refuses the worker's writes. On PostgreSQL a trigger raises what a full disk would."""
    engine.start("order", id="i")
    worker = fleet.spawn(hold_key="-1")
    first = fleet.next_call()
    room = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
    if is_sqlite := url.startswith("sqlite"):
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (1, room[1]))
    else:
        execute(engine, FULL)
    fleet.release(worker.pid)
    fleet.await_log(worker.pid, "the database failed")
    assert where(engine) == "running/executing charge"

    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, room)
    if not is_sqlite:
        execute(engine, "DROP TRIGGER full_disk ON fsm_audit")
    assert engine.wait("i", PATIENCE).steps["charge"] == first.receipt
    fleet.listen(0)
    assert tuple(call.state for call in fleet.calls) == STEPS


def test_a_caller_is_told_that_the_disk_is_full_and_nothing_is_half_written(file):
    host = sa.create_engine(f"sqlite:///{file}", poolclass=sa.StaticPool)
    with Engine(host) as engine:
        launch(engine, {"a": {"on": {"go": "done"}}})
        execute(engine, "PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="disk is full"):
            engine.start_many("p", [{"text": "x" * 1000}] * 1000)
        assert (engine.instances().count(), engine.verify()) == (1, [])
    host.dispose()


def test_a_read_only_file_can_be_read_and_refuses_commands(file):
    with Engine(f"sqlite:///{file}") as engine:
        launch(engine, ONE, {"work": (work := Script())})
    with Engine(f"sqlite:///file:{file}?mode=ro&uri=true") as engine:
        engine.register(engine.definition("p"), {"work": work})
        for call in lambda: engine.start("p"), lambda: engine.cancel("i"), engine.run_until_idle:
            with pytest.raises(StorageError, match="readonly"):
                call()
        assert (where(engine), work.count, engine.verify()) == ("started a", 0, [])


def test_a_file_that_another_program_has_locked_can_be_read_and_a_worker_outlasts_the_lock(
    file, monkeypatch, caplog
):
    monkeypatch.setattr(backend, "_BUSY_SECONDS", 0)
    gate = Gate("charged")
    with Engine(f"sqlite:///{file}") as engine, closing(sqlite3.connect(file, timeout=PATIENCE)) as other:
        launch(engine, ONE, {"work": (work := Script(gate))})
        with engine.worker():
            assert gate.reached.wait(PATIENCE)
            other.execute("BEGIN EXCLUSIVE")
            gate.opened.set()
            with pytest.raises(StorageError, match="locked"):
                engine.cancel("i")
            while "the database failed" not in caplog.text:
                assert where(engine) == "running/executing a"
            other.rollback()
            assert (engine.wait("i", PATIENCE).steps, work.count) == ({"a": "charged"}, 1)


def test_a_file_that_is_no_database_is_refused_and_left_as_it_is(file):
    file.write_text("name,amount\n" * 100)
    with pytest.raises(StorageError, match="not a database"):
        Engine(f"sqlite:///{file}")
    assert file.read_text() == "name,amount\n" * 100

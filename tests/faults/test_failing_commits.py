"""When the database fails under a worker, the commit is tried again and the step is not."""

import itertools
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError
from tests.support import postgres
from tests.support.processes import PATIENCE, Gate, Script, launch, register, triggers

TWO_STEPS = {
    "a": {"run": "work", "delivery": "at_most_once", "next": "b"},
    "b": {"run": "work", "delivery": "at_most_once", "on": {"go": "done"}},
}


@pytest.mark.parametrize("does_commit", [True, False], ids=["reply lost", "rolled back"])
def test_each_commit_in_turn_fails_once(engine, monkeypatch, does_commit):
    work, begin = Script(), engine._database._begin
    register(engine, TWO_STEPS, {"work": work})
    for doomed in range(3):
        id, writes_so_far = engine.start("p").id, itertools.count()

        @contextmanager
        def failing(*, writes, doomed=doomed, writes_so_far=writes_so_far, **options):
            error = sa.exc.OperationalError("COMMIT", None, OSError("connection lost"))
            is_doomed = writes and next(writes_so_far) == doomed
            with begin(writes=writes, **options) as transaction:
                yield transaction
                if is_doomed and not does_commit:
                    raise error
            if is_doomed:
                raise error

        with monkeypatch.context() as patch:
            patch.setattr(engine._database, "_begin", failing)
            engine.run_until_idle()
        assert next(writes_so_far) > 3
        assert triggers(engine, id) == "start begin next checkpoint"
    assert work.count == len(set(work.keys)) == 6


@pytest.fixture
def own_server():
    if not postgres.find_binaries():
        pytest.skip("restarting PostgreSQL needs its binaries")
    with postgres.Server() as server:
        yield server


def test_postgres_crashes_while_a_step_is_in_flight(own_server):
    gate = Gate("charged")
    work = Script(gate, "second")
    with Engine(own_server.url) as engine:
        launch(engine, {**TWO_STEPS, "b": {"run": "work", "next": "done"}}, {"work": work})
        with engine.worker(poll=0.05):
            assert gate.reached.wait(PATIENCE)
            own_server.crash()
            gate.opened.set()
            with pytest.raises(StorageError):
                engine.get("i")
            own_server.start()
            assert engine.wait("i", PATIENCE).steps == {"a": "charged", "b": "second"}
        assert (work.count, engine.verify()) == (2, [])

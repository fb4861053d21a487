"""One engine, made and used before a server forks its workers."""

import asyncio
import gc
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import StorageError
from fsm_engine.support import forks, unique
from tests.support.processes import PATIENCE, register
from tests.support.sql import execute

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture
def clock():
    return None


def test_children_use_the_engine_and_a_worker_that_their_parent_made(engine):
    register(engine, {"a": {"run": "work", "next": "done"}}, {"work": lambda: os.getpid()})
    worker, has_closed = engine.worker(), FORK.Event()

    def serve():
        # On SQLite the parent, believing itself the last, would now delete the log that this child writes to.
        started = [engine.start("p")]
        assert has_closed.wait(PATIENCE)
        started += [asyncio.run(engine.aio.start("p")), *engine.start_many("p", [{}] * 10)]
        with worker:
            assert {engine.wait(each.id, PATIENCE).status for each in started} == {"completed"}

    children = [FORK.Process(target=serve, daemon=True) for _ in range(2)]
    with engine.worker():
        assert engine.wait(asyncio.run(engine.aio.start("p")).id, PATIENCE).status == "completed"
        for child in children:
            child.start()
        engine.start("p")
    engine.close()
    has_closed.set()
    for child in children:
        child.join(PATIENCE)
    engine.run_until_idle()

    assert [child.exitcode for child in children] == [0, 0]
    assert engine.instances(status="completed").count() == 26
    for each in engine.instances():
        assert engine.history(each.id)[-1].actor.endswith(f":{each.steps['a']}")


def test_a_child_gives_other_ids_than_its_parent(monkeypatch):
    monkeypatch.setattr(unique.time, "time_ns", lambda: 1)
    given = FORK.SimpleQueue()
    child = FORK.Process(target=lambda: given.put(unique.unique_bytes(12)))
    child.start()
    assert len({unique.unique_bytes(12), unique.unique_bytes(12), given.get()}) == 3
    child.join(PATIENCE)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_child_leaves_its_parent_s_sessions_open(engine):
    def use_and_close():
        execute(engine, "SELECT 1")
        engine.close()
        gc.collect()

    session = execute(engine, "SELECT pg_backend_pid()")
    child = FORK.Process(target=use_and_close)
    child.start()
    child.join(PATIENCE)
    assert (child.exitcode, execute(engine, "SELECT pg_backend_pid()")) == (0, session)


def test_a_child_forked_in_the_midst_of_a_transaction_does_no_harm(engine, url, monkeypatch):
    monkeypatch.setattr(forks, "_LONGEST_WAIT_SECONDS", 0)
    register(engine, {"a": {"end": "completed"}})

    def serve():
        if url.startswith("sqlite"):
            with pytest.raises(StorageError, match="forked during a transaction"):
                engine.start("p")
        else:
            engine.start("p")

    with engine._database.read() as transaction:
        child = FORK.Process(target=serve, daemon=True)
        child.start()
        child.join(PATIENCE)
        assert (child.exitcode, transaction.now > 0) == (0, True)
    assert engine.start("p").status == "completed"


def test_an_interrupt_at_any_line_of_the_gate_leaves_it_open_and_empty(monkeypatch):
    monkeypatch.setattr(forks, "_LONGEST_WAIT_SECONDS", 0)
    gate = forks.Gate()

    def interrupt_at(countdown):
        def profile(frame, event, argument):
            nonlocal countdown
            # Python looks for signals as a function begins, and as a call returns.
            if event in ("call", "c_return") and not (countdown := countdown - 1):
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            with gate.use():
                pass
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    points = 0
    while interrupt_at(points := points + 1):
        with ThreadPoolExecutor(1) as another:
            assert (another.submit(lambda: gate.is_shut).result(), gate.await_users()) == (False, True)
    assert points > 5

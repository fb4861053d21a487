"""A worker that cannot go on says so, and one that is told to stop does."""

import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import WorkerFailed
from fsm_engine.testing import run_for
from fsm_engine.worker.attempts import hung_threads
from fsm_engine.worker.rounds.committer import Committer
from tests.effects.bank import eventually
from tests.support.processes import DONE, PATIENCE, Gate, Script, launch, register, where

WORK = {"a": {"run": "work", "next": "done"}}


@pytest.fixture
def hang(engine, clock, monkeypatch):
    """Ten instances whose step times out as soon as it is called. Two hung threads are the bound."""
    monkeypatch.setattr(hung_threads, "_LOWEST_BOUND", 2)
    gate = Gate()
    gate.work = Script(lambda ctx: (gate.opened.is_set() or clock.advance(1), gate(ctx)))
    register(engine, WORK, {"work": gate.work}, defaults={"timeout": 1, "retry": False})
    engine.start_many("p", [{}] * 10)
    yield gate
    gate.opened.set()
    eventually(lambda: not engine._stragglers.tokens(), "the late outcomes")


def await_stall(engine, caplog):
    eventually(lambda: "begins no more attempts" in caplog.text, "the bound")
    assert (engine.instances(status="error").count(), engine.instances(status="started").count()) == (2, 8)


def test_at_the_bound_it_claims_nothing_until_threads_end(engine, clock, hang, caplog):
    with engine.worker(concurrency=1, poll=0.01):
        await_stall(engine, caplog)
        engine.register(
            {"name": "q", "initial": "a", "states": {"a": {"after": {"delay": 590, "to": "b"}}, "b": DONE}}
        )
        timed = engine.start("q")
        clock.advance(590)
        assert (engine.wait(timed.id, PATIENCE).status, hang.work.count) == ("completed", 2)
        hang.opened.set()
        eventually(lambda: not engine.instances(finished=False).count(), "all the others")


def test_after_ten_minutes_there_it_fails(engine, clock, hang, caplog):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(engine.worker(concurrency=1, poll=0.01).run)
        await_stall(engine, caplog)
        clock.advance("10m")
        with pytest.raises(WorkerFailed, match="2 attempts are over, but their threads still run"):
            running.result(PATIENCE)


def test_one_that_runs_until_idle_does_not_pass_for_idle(engine, hang):
    with pytest.raises(WorkerFailed):
        engine.worker(concurrency=1, poll=0.01).run(until_idle=True)
    assert hang.work.count == 2


def test_the_threads_that_async_steps_leave_behind_count_too(engine, monkeypatch):
    monkeypatch.setattr(hung_threads, "_LOWEST_BOUND", 2)
    gate = Gate()

    async def work(ctx):
        asyncio.get_running_loop().run_in_executor(None, gate, ctx)

    register(engine, WORK, {"work": work})
    engine.start_many("p", [{}] * 10)
    with pytest.raises(WorkerFailed):
        engine.worker(concurrency=1).run(until_idle=True)
    gate.opened.set()
    assert engine.instances(status="completed").count() == 2


def test_out_of_threads_it_checkpoints_what_runs_and_gives_back_the_rest(engine, monkeypatch):
    gate, start = Gate(), threading.Thread.start

    def only_one_step(thread):
        if thread.name == "fsm-step" and gate.reached.is_set():
            gate.opened.set()
            raise RuntimeError("can't start new thread")
        start(thread)

    launch(engine, {"a": WORK["a"] | {"delivery": "at_most_once", "retry": False}}, {"work": Script(gate)})
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(threading.Thread, "start", only_one_step)
        running = pool.submit(engine.worker().run)
        assert gate.reached.wait(PATIENCE)
        engine.start("p", id="second")
        with pytest.raises(WorkerFailed, match="no more threads"):
            running.result(PATIENCE)
    assert where(engine) == "completed done"
    run_for(engine, 1)
    assert where(engine, "second") == "completed done"


@pytest.fixture
def fatal(monkeypatch):
    """Once it is set, the loop dies in its next round."""
    is_set, commit = threading.Event(), Committer.commit

    def failing(committer, round):
        if is_set.is_set():
            raise MemoryError("of the loop")
        commit(committer, round)

    monkeypatch.setattr(Committer, "commit", failing)
    return is_set


def test_a_dead_loop_ends_its_block(engine, fatal, caplog):
    with pytest.raises(MemoryError, match="of the loop"), engine.worker(poll=0.01):
        fatal.set()
        threading.Event().wait(PATIENCE)
        caplog.clear()
    assert [each.levelname for each in caplog.records if "has failed" in each.message] == ["CRITICAL"]


def test_and_an_async_block(engine, fatal):
    async def host():
        with pytest.raises(MemoryError, match="of the loop"):
            async with engine.worker(poll=0.01):
                fatal.set()
                await asyncio.sleep(PATIENCE)
                return "it lived on"
        return "it was told"

    assert asyncio.run(host()) == "it was told"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["", "which ignores Ctrl-C"])
def test_a_server_is_asked_to_shut_down(engine, fatal, number):
    asked, before = threading.Event(), {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(number, lambda *_: asked.set())
    try:
        with pytest.raises(MemoryError), engine.worker(poll=0.01):
            fatal.set()
            eventually(asked.is_set, "the signal")
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def test_a_block_on_another_thread_raises_at_its_end(engine, fatal, caplog):
    def host():
        with engine.worker(poll=0.01):
            fatal.set()
            eventually(lambda: "has failed" in caplog.text, "the failure")

    with ThreadPoolExecutor(1) as pool, pytest.raises(MemoryError):
        pool.submit(host).result(PATIENCE)


@pytest.mark.parametrize("until_idle", [True, False])
def test_a_stop_that_comes_first_stops_the_next_run_and_only_that(engine, until_idle):
    launch(engine, WORK, {"work": Script()})
    worker = engine.worker()
    worker.stop()
    worker.run(until_idle=until_idle)
    assert where(engine) == "started a"
    with worker:
        assert engine.wait("i", PATIENCE).status == "completed"
    engine.start("p", id="next")
    worker.run(until_idle=True)
    assert where(engine, "next") == "completed done"


TERMINATED = """
import asyncio, logging, os, signal, sys, threading
from fsm_engine import Engine

stopping, engine = threading.Event(), Engine(sys.argv[1], notify=[])
logging.getLogger("fsm_engine.worker").setLevel(logging.INFO)
logging.getLogger("fsm_engine.worker").addFilter(lambda record: "stopping" in record.msg and stopping.set())

def work():
    os.kill(os.getpid(), signal.SIGTERM)
    return stopping.wait(60)

async def host():
    async with engine.worker():
        await asyncio.Event().wait()

states = {"a": {"run": "work", "next": "done"}, "done": {"end": "completed"}}
engine.register({"name": "p", "initial": "a", "states": states}, {"work": work})
engine.start("p", id="i")
if sys.argv[2] == "async with":
    asyncio.run(host())
with engine.worker():
    threading.Event().wait()
"""


@pytest.mark.parametrize("block", ["with", "async with"])
def test_sigterm_ends_a_program_in_a_block_only_once_its_attempts_are_checkpointed(engine, url, block):
    assert subprocess.call([sys.executable, "-c", TERMINATED, url, block], timeout=PATIENCE) == -signal.SIGTERM
    assert engine.get("i").steps == {"a": True}

"""The thread on which a lone attempt has ended commits it, and goes on to the next step."""

import threading

import pytest

from fsm_engine.worker.attempts.executor import Executor
from fsm_engine.worker.inbox import Inbox
from fsm_engine.worker.rounds.committer import Committer
from tests.support.processes import PATIENCE, Gate, Script, register, triggers, where

TWO_STEPS = {"a": {"run": "first", "next": "b"}, "b": {"run": "second", "next": "done"}}


@pytest.fixture
def clock():
    return None


@pytest.fixture(autouse=True)
def steps_begin_once_the_loop_waits(monkeypatch):
    """Or an attempt might end before the baton is down."""
    is_waiting, wait, call = threading.Event(), Inbox.wait, Executor._call

    class Baton:
        def __init__(self, lock):
            self.acquire, self._release = lock.acquire, lock.release

        def release(self):
            self._release()
            is_waiting.set()

    def waiting(inbox):
        inbox._baton = inbox._baton if isinstance(inbox._baton, Baton) else Baton(inbox._baton)
        return wait(inbox)

    def calling(executor, job):
        assert is_waiting.wait(PATIENCE)
        return call(executor, job)

    monkeypatch.setattr(Inbox, "wait", waiting)
    monkeypatch.setattr(Executor, "_call", calling)


def run(engine):
    engine.worker(poll="1h", lease="1h").run(until_idle=True)


def before_each_outcome_is_committed(monkeypatch, act):
    commit = Committer.commit

    def acting(committer, round):
        if round.ended:
            act()
        commit(committer, round)

    monkeypatch.setattr(Committer, "commit", acting)


def test_one_thread_runs_the_steps_and_commits_them(engine, monkeypatch):
    threads = []

    def note():
        threads.append(threading.current_thread())

    register(engine, TWO_STEPS, {"first": note, "second": note})
    before_each_outcome_is_committed(monkeypatch, note)
    engine.start("p", id="i")
    run(engine)
    assert (threads, threads[0].name) == ([threads[0]] * 4, "fsm-step")
    assert triggers(engine) == "start begin next next"


def test_a_step_that_it_goes_on_to_still_times_out(engine):
    states = TWO_STEPS | {"b": TWO_STEPS["b"] | {"timeout": "50ms", "retry": {"attempts": 1}}}
    register(engine, states, {"first": Script(), "second": Script(gate := Gate())})
    engine.start("p", id="i")
    run(engine)
    assert (where(engine), engine.get("i").error.type) == ("error b", "StepTimeout")
    gate.opened.set()


def test_other_work_goes_on_beside_that_step(engine):
    def second(ctx):
        if ctx.instance_id == "i":
            return engine.wait(engine.start("p", id="j").id, PATIENCE).status

    register(engine, TWO_STEPS, {"first": Script(), "second": second})
    engine.start("p", id="i")
    run(engine)
    assert engine.get("i").steps["b"] == "completed"


def test_a_failure_of_its_turn_is_the_worker_s(engine, monkeypatch):
    register(engine, TWO_STEPS, {"first": Script(), "second": Script()})
    before_each_outcome_is_committed(monkeypatch, lambda: 1 / 0)
    engine.start("p", id="i")
    with pytest.raises(ZeroDivisionError):
        run(engine)


def test_it_calls_no_step_once_a_second_ctrl_c_has_ended_the_worker(engine, monkeypatch):
    has_ended, threads, stand_in = threading.Event(), [], Inbox.stand_in

    def interrupt():
        raise KeyboardInterrupt

    def standing_in(inbox, turn, job):
        def slow_turn(job):
            threads.append(threading.current_thread())
            inbox._baton.acquire = interrupt
            inbox.queue.put(None)
            assert has_ended.wait(PATIENCE)
            return turn(job)

        return stand_in(inbox, slow_turn, job)

    register(engine, TWO_STEPS, {"first": Script(), "second": (second := Script())})
    monkeypatch.setattr(Inbox, "stand_in", standing_in)
    engine.start("p", id="i")
    with pytest.raises(KeyboardInterrupt):
        run(engine)
    has_ended.set()
    threads[0].join(PATIENCE)
    assert (second.count, [each.state for each in engine.checkpoints("i")]) == (0, ["a"])

"""Leases, takeovers and late results."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from fsm_engine.machine.triggers import Slot, Wake
from fsm_engine.runtime.commands import command
from fsm_engine.store.queues import claims
from fsm_engine.store.writes import instances
from fsm_engine.testing import run_for
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.support.processes import PATIENCE, Gate, Script, in_flight, launch, register, triggers, where

WORK = {"work": {"run": "work", "next": "done"}}


def begin_and_die(engine, clock):
    """All that the database sees of a worker that dies in its step."""
    until = int(clock.now().timestamp() + 30) * 1_000_000
    slot = Slot(f"dead at {until}", until, engine._catalog.repertoire.meets)
    assert command(engine._catalog, "i", Wake(slot=slot, actor="dead")).after.lease == slot.lease


def test_a_lost_attempt_runs_again_under_its_key_and_uses_up_no_retry(engine, clock):
    work = Script("again")
    launch(engine, {"work": {**WORK["work"], "retry": False}}, {"work": work})
    begin_and_die(engine, clock)
    run_for(engine, 29)
    assert (where(engine), work.count) == ("running/executing work", 0)
    run_for(engine, 1)
    assert where(engine) == "running/retrying work"
    assert 0.5 <= (engine.get("i").wake_at - clock.now()).total_seconds() <= 1.5
    run_for(engine, 2)
    assert (where(engine), [ctx.attempt for ctx in work.calls]) == ("completed done", [2])
    assert engine.history("i")[2].detail["error"]["type"] == "WorkerLost"


def test_the_tenth_loss_is_an_error_and_the_delays_grow(engine, clock):
    launch(engine, WORK, {"work": Script()})
    delays = []
    for _ in range(10):
        begin_and_die(engine, clock)
        run_for(engine, 30)
        if wake_at := engine.get("i").wake_at:
            delays.append(wake_at - clock.now())
            clock.advance(60)
    assert (engine.get("i").error.type, len(delays)) == ("WorkerLost", 9)
    assert delays[0] < delays[4] < delays[8]


@pytest.mark.parametrize(("found", "expected"), [(None, "error work"), ("paid", "completed done")])
def test_a_lost_at_most_once_attempt_is_never_repeated(engine, clock, found, expected):
    work = Script()
    states = {"work": {**WORK["work"], "delivery": "at_most_once", "lookup": "find"}}
    launch(engine, states, {"work": work, "find": Script(found)})
    begin_and_die(engine, clock)
    run_for(engine, "1h")
    assert (where(engine), work.count) == (expected, 0)


@pytest.mark.parametrize(("order", "expected"), [("pause", "paused/operator work"), ("cancel", "cancelled work")])
def test_a_command_given_during_a_lost_attempt_holds(engine, clock, order, expected):
    work = Script()
    launch(engine, WORK, {"work": work})
    begin_and_die(engine, clock)
    getattr(engine, order)("i")
    run_for(engine, "1h")
    assert (where(engine), work.count) == (expected, 0)


@contextmanager
def frozen(monkeypatch, engine, gate):
    """The block runs while a worker is frozen in its attempt. It thaws with the outcome in hand."""
    thawed, is_frozen, collect = threading.Event(), threading.Event(), Loop._collect

    def collect_when_thawed(loop, nap):
        if loop._catalog is engine._catalog and not is_frozen.is_set():
            is_frozen.set()
            assert thawed.wait(PATIENCE)
            loop._queue.put(loop._queue.get(timeout=PATIENCE))
        collect(loop, nap)

    monkeypatch.setattr(Loop, "_collect", collect_when_thawed)
    with in_flight(engine, gate):
        assert is_frozen.wait(PATIENCE)
        try:
            yield
        finally:
            thawed.set()


@pytest.mark.parametrize(
    ("exit", "expected"),
    [({"on": {"go": "done"}}, "begin retry begin checkpoint late"), ({"next": "done"}, "begin retry begin next")],
)
def test_the_result_of_a_worker_that_was_taken_over_moves_nothing(
    engine, make_engine, monkeypatch, exit, expected
):
    gate, other, states = Gate("old"), make_engine(), {"work": {"run": "work", **exit}}
    first, second = Script(gate), Script("new")
    launch(engine, states, {"work": first})
    register(other, states, {"work": second})
    with frozen(monkeypatch, engine, gate):
        run_for(other, "1m")
    assert (engine.get("i").steps, first.keys, triggers(engine)) == (
        {"work": "new"},
        second.keys,
        f"start {expected}",
    )


def test_a_stale_token_cannot_end_the_attempt_of_the_worker_that_took_over(
    engine, make_engine, clock, monkeypatch
):
    old, new, other = Gate("old"), Gate("new"), make_engine()
    launch(engine, WORK, {"work": Script(old)})
    register(other, WORK, {"work": Script(new)})
    with ThreadPoolExecutor(1) as pool:
        with frozen(monkeypatch, engine, old):
            working = pool.submit(run_for, other, "1m")
            assert new.reached.wait(PATIENCE)
        assert (where(engine), engine.history("i")[-1].detail["result"]) == ("running/executing work", "old")
        new.opened.set()
        working.result(PATIENCE)
    assert (where(engine), engine.get("i").steps) == ("completed done", {"work": "old"})
    assert [each.detail["result"] for each in engine.history("i") if each.trigger == "late"] == ["old", "new"]


def test_a_lapsed_lease_that_nobody_took_over_still_counts(engine, clock, monkeypatch):
    gate = Gate("slow")
    launch(engine, WORK, {"work": Script(gate)})
    with frozen(monkeypatch, engine, gate):
        clock.advance("5m")
    assert triggers(engine) == "start begin next"


def test_heartbeats_keep_a_long_step_from_being_taken_over(engine, make_engine, clock, monkeypatch):
    gate, other, beats, renew = Gate(), make_engine(), threading.Semaphore(0), claims.renew_locked
    launch(engine, WORK, {"work": Script(gate)})
    monkeypatch.setattr(claims, "renew_locked", lambda *given: (renew(*given), given[1] and beats.release()))
    with engine.worker(lease=30, poll=0.01):
        assert gate.reached.wait(PATIENCE)
        for _ in range(5):
            clock.advance(20)
            assert beats.acquire(timeout=PATIENCE)
            other.run_until_idle()
        gate.opened.set()
    assert triggers(engine) == "start begin next"


def test_a_worker_may_end_a_stale_attempt_and_its_successor_in_one_commit(engine, clock):
    launch(engine, {"work": {"run": "work", "on": {"go": "done"}}}, {"work": Script()})
    committer = Committer(engine._catalog, "thawed", 30_000_000, None)

    def commit(ended=()):
        round = Round(ended, running=[], free_slots=1, takes_timers=True, checks_running=False, agenda=Agenda())
        committer.commit(round)
        return round

    [stale] = commit().begun
    clock.advance(30)
    commit()
    clock.advance(2)
    [successor] = commit().begun
    stale.outcome, successor.outcome = stale.returned("old"), successor.returned("new")
    assert commit([stale, successor]).late == [stale]
    assert engine.get("i").steps == {"work": "new"}


def test_a_last_lookup_that_is_lost_is_asked_again(engine, clock):
    states = {"work": {**WORK["work"], "delivery": "at_most_once", "lookup": "find"}}
    launch(engine, states, {"work": Script(), "find": Script("paid")})
    begin_and_die(engine, clock)
    clock.advance(30)
    begin_and_die(engine, clock)
    run_for(engine, "1h")
    assert (where(engine), engine.get("i").steps) == ("completed done", {"work": "paid"})


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_caller_frozen_with_an_instance_locked_stops_no_other_work(engine, make_engine):
    gate = Gate()
    launch(engine, WORK, {"work": Script(gate, None)})
    with engine.worker():
        assert gate.reached.wait(PATIENCE)
        with make_engine()._database.write() as transaction:
            instances.lock_by_id(transaction, "i")
            gate.opened.set()
            assert engine.wait(engine.start("p").id, PATIENCE).status == "completed"
        engine.wait("i", PATIENCE)
    assert triggers(engine) == "start begin next"

"""A start begins its first attempt in the same commit, if a worker in its program has a free slot."""

import threading
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from fsm_engine import AlreadyExists, Engine
from fsm_engine.errors import StorageError
from fsm_engine.runtime import starts
from fsm_engine.runtime.vacancies import Booking, Vacancies
from fsm_engine.store.writes import instances
from fsm_engine.worker.loop import Loop
from tests.support.processes import PATIENCE, Gate, Script, register, triggers, where
from tests.support.proxy import Proxy
from tests.support.sql import record_statements

WORK = {"a": {"run": "work", "next": "done"}}


@pytest.fixture
def idle_worker(monkeypatch):
    """It has offered its slots, and hears nothing from other programs."""

    @contextmanager
    def running(engine, **options):
        has_offered, offer = threading.Event(), Vacancies.offer
        monkeypatch.setattr(Loop, "_listen", lambda *_: None)
        monkeypatch.setattr("fsm_engine.worker.handle.periodic_jobs", lambda _: threading.Lock())
        monkeypatch.setattr(Loop, "_seconds_to_presence", lambda _: 3600)
        monkeypatch.setattr(Vacancies, "offer", lambda *given: (offer(*given), given[1] and has_offered.set())[0])
        with engine.worker(poll="1h", **options) as worker:
            assert has_offered.wait(PATIENCE)
            yield worker

    return running


def test_the_log_reads_as_if_the_worker_had_claimed_it(engine, url, idle_worker, monkeypatch):
    register(engine, WORK, {"work": Script(gate := Gate("ok"))})
    with idle_worker(engine):
        statements = record_statements(engine, monkeypatch)
        started = engine.start("p", {"n": 1}, id="i", labels={"k": "v"}, actor="ada")
        assert gate.reached.wait(PATIENCE)
        # On SQLite: the check, and then one for each table.
        assert len(statements) == (5 if url.startswith("sqlite") else 1)
        assert (started.reason, started) == ("executing", engine.get("i"))
        gate.opened.set()
    assert (triggers(engine), engine.get("i").steps) == ("start begin next", {"a": "ok"})
    assert [each.actor.partition(":")[0] for each in engine.history("i")] == ["ada", "worker", "worker"]


def test_it_takes_no_more_slots_than_the_worker_has(engine, idle_worker):
    register(engine, WORK, {"work": Script(gate := Gate())})
    with idle_worker(engine, concurrency=2):
        started = [engine.start("p") for _ in range(4)]
        assert [each.status for each in started] == ["running", "running", "started", "started"]
        gate.opened.set()
        assert {engine.wait(each.id, PATIENCE).status for each in started} == {"completed"}


def test_earlier_work_goes_first_even_if_the_worker_has_not_heard_of_it(engine, make_engine, idle_worker):
    register(engine, WORK, {"work": (work := Script())})
    with idle_worker(engine, concurrency=1):
        make_engine().start("p", id="earlier")
        assert engine.start("p", id="later").status == "started"
        engine.wait("later", PATIENCE)
    assert [ctx.instance_id for ctx in work.calls] == ["earlier", "later"]


def test_no_step_begins_in_a_caller_s_transaction(engine, idle_worker):
    register(engine, WORK, {"work": (work := Script())})
    application = sa.create_engine(engine._database.engine.url)
    with idle_worker(engine), application.connect() as connection:
        assert engine.start("p", connection=connection).status == "started"
        connection.rollback()
    application.dispose()
    assert (work.count, engine.instances().count()) == (0, 0)


@pytest.mark.parametrize("option", [{"delivery": "at_most_once"}, {"pool": "api"}])
def test_a_step_with_special_needs_is_left_to_a_round(engine, idle_worker, option):
    pools = {"pools": {"api": {"concurrency": 1}}} if "pool" in option else {}
    register(engine, {"a": WORK["a"] | option}, {"work": Script()}, **pools)
    with idle_worker(engine):
        assert engine.start("p", id="i").status == "started"
        assert engine.wait("i", PATIENCE).status == "completed"


def test_a_start_that_begins_nothing_gives_its_slot_back(engine, idle_worker):
    register(engine, WORK, {"work": (work := Script())})
    engine.start("p", id="old")
    engine.run_until_idle()
    with idle_worker(engine, concurrency=1):
        assert engine.start("p", id="old").status == "completed"
        with pytest.raises(AlreadyExists):
            engine.start("p", {"other": 1}, id="old")
        assert engine.start("p", id="new").reason == "executing"
    assert [ctx.instance_id for ctx in work.calls] == ["old", "new"]


def test_the_caller_cannot_change_what_the_steps_see(engine, idle_worker):
    states = {"a": {"run": "work", "next": "b"}, "b": WORK["a"]}
    register(engine, states, {"work": Script(gate := Gate(), lambda ctx: [ctx.input, ctx.vars])}, vars={"v": [1]})
    with idle_worker(engine):
        started = engine.start("p", {"items": [1]}, id="i")
        started.input["items"].append(2)
        started.vars["v"].append(2)
        gate.opened.set()
        assert engine.wait("i", PATIENCE).steps["b"] == [{"items": [1]}, {"v": [1]}]


def test_its_attempt_times_out_like_any_other(make_engine, idle_worker):
    engine, gate = make_engine(clock=None), Gate()
    register(engine, {"a": WORK["a"] | {"timeout": "10ms", "retry": False}}, {"work": gate.__call__})
    with idle_worker(engine, lease="1h"):
        assert engine.start("p", id="i").reason == "executing"
        assert engine.wait("i", PATIENCE).error.type == "StepTimeout"
        gate.opened.set()


def test_a_worker_that_stops_waits_for_a_start_that_has_its_slot(engine, idle_worker, monkeypatch):
    register(engine, WORK, {"work": Script()})
    is_waiting, apply = threading.Event(), starts.apply

    def stop_first(*given, **named):
        offer = Vacancies.offer
        monkeypatch.setattr(Vacancies, "offer", lambda *given: (offer(*given), is_waiting.set())[0])
        worker.stop()
        assert is_waiting.wait(PATIENCE)
        return apply(*given, **named)

    with idle_worker(engine) as worker:
        monkeypatch.setattr(starts, "apply", stop_first)
        engine.start("p", id="i")
    assert where(engine) == "completed done"


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("failures", [0, 2])
def test_if_the_reply_is_lost_the_worker_finds_out_and_runs_the_step(
    engine, url, clock, idle_worker, monkeypatch, failures
):
    look, outage = instances.bare_by_id, [StorageError("it is down")] * failures

    def look_after_an_outage(*given):
        if outage and threading.current_thread() is not threading.main_thread():
            raise outage.pop()
        return look(*given)

    monkeypatch.setattr(instances, "bare_by_id", look_after_an_outage)
    with Proxy(url) as proxy, Engine(proxy.url, clock=clock) as behind:
        register(behind, WORK, {"work": Script()})
        with idle_worker(behind):
            proxy.commits_until_cut = 0
            with pytest.raises(StorageError):
                behind.start("p", id="i")
            assert engine.wait("i", PATIENCE).status == "completed"
    assert (triggers(engine), outage) == ("start begin next", [])


def test_a_worker_that_was_told_to_stop_gives_no_slot(engine, idle_worker, monkeypatch):
    register(engine, WORK, {"work": (work := Script())})
    has_started, turn = threading.Event(), Loop._turn
    with idle_worker(engine) as worker:
        monkeypatch.setattr(Loop, "_turn", lambda loop: has_started.wait(PATIENCE) and turn(loop))
        worker.stop()
        started = engine.start("p")
        has_started.set()
    assert (started.status, work.count) == ("started", 0)


def test_a_start_that_took_longer_than_a_lease_has_lost_no_attempt(engine, idle_worker, monkeypatch):
    register(engine, WORK, {"work": Script()})
    end = Booking.end

    def end_an_hour_later(booking):
        booking.at -= 3600
        end(booking)

    monkeypatch.setattr(Booking, "end", end_an_hour_later)
    with idle_worker(engine):
        assert engine.start("p", id="i").reason == "executing"
        assert engine.wait("i", PATIENCE).status == "completed"
    assert triggers(engine) == "start begin next"

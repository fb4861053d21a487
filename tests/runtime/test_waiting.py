"""Events, the mailbox and timers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from fsm_engine import InvalidInput, InvalidTransition, Limits, VersionConflict
from fsm_engine.runtime import commands
from fsm_engine.store.writes import instance_rows, instances
from fsm_engine.testing import run_for
from tests.support.processes import (
    DONE,
    PATIENCE,
    Declined,
    Gate,
    Script,
    in_flight,
    launch,
    register,
    run,
    triggers,
    where,
    working_between_tries,
)

TWO_WAITS = {"first": {"on": {"open": "second"}}, "second": {"on": {"pay": "done"}}}
OFFER = {"offer": {"on": {"accept": "done"}, "after": {"delay": "1h", "to": "expired"}}, "expired": DONE}
RACE = {"work": {"run": "work", "next": "done", "on": {"abort": "aborted"}}, "aborted": DONE}
COLLECT = {"on": {"add": {"append": {"seen": "=event.data.n"}}, "close": "done"}}


def test_a_refused_event_names_those_that_are_allowed(engine):
    before = launch(
        engine, {"a": {"on": {"approve": {"when": "event.actor == 'boss'", "to": "done"}, "drop": "done"}}}
    )
    with pytest.raises(InvalidTransition, match="allowed here: approve, drop; did you mean 'approve'") as refusal:
        engine.fire("i", "aprove")
    assert refusal.value.allowed == ["approve", "drop"]
    with pytest.raises(InvalidTransition, match="no row's `when` holds"):
        engine.fire("i", "approve", actor="clerk")
    assert engine.get("i") == before
    assert engine.fire("i", "approve", actor="boss").status == "completed"


def test_event_data_is_validated_when_it_is_sent(engine):
    states = {**TWO_WAITS, "second": {"on": {"pay": {"to": "done", "set": {"paid": "=event.data.amount"}}}}}
    launch(engine, states, events={"pay": {"amount": "decimal"}})
    with pytest.raises(InvalidInput, match=r"pay: data\.amount: this field is required"):
        engine.send("i", "pay")
    engine.send("i", "pay", {"amount": "2.50"})
    assert engine.fire("i", "open").vars == {"paid": Decimal("2.50")}


def test_kept_events_are_taken_oldest_first_and_once(engine):
    launch(engine, {"first": {"on": {"open": "collect"}}, "collect": COLLECT})
    assert [engine.send("i", "add", {"n": n}, actor=f"hook {n}").outcome for n in (1, 2)] == ["kept", "kept"]
    engine.send("i", "close")
    engine.send("i", "add", {"n": 3}, actor="late hook")
    finished = engine.fire("i", "open")
    assert (finished.status, finished.vars) == ("completed", {"seen": [1, 2]})
    *_, first, second, last = engine.history("i")
    assert (first.actor, second.actor) == ("hook 1", "hook 2")
    assert last.detail["unread"] == [{"name": "add", "actor": "late hook", "version": 5}]


def test_an_event_that_no_guard_accepts_waits_until_one_does(engine):
    rows = {"pay": {"when": "vars.is_open", "to": "done"}, "open": {"set": {"is_open": True}}}
    launch(engine, {"wait": {"on": rows}}, vars={"is_open": False})
    assert engine.send("i", "pay").outcome == "kept"
    sent = engine.send("i", "open")
    assert (sent.outcome, sent.instance.status) == ("applied", "completed")


def test_an_event_that_can_never_be_taken_is_refused(engine):
    launch(engine, TWO_WAITS)
    engine.fire("i", "open")
    with pytest.raises(InvalidTransition, match="no state ahead has a row") as refusal:
        engine.send("i", "open")
    assert refusal.value.allowed == ["pay"]


def test_a_key_makes_an_event_idempotent_even_after_the_end(engine):
    launch(engine, TWO_WAITS)
    assert [engine.send("i", "pay", key="k").outcome for _ in range(2)] == ["kept", "duplicate"]
    finished = engine.fire("i", "open", key="k", expected_version=2)
    assert finished.status == "completed"
    assert engine.fire("i", "open", key="k", expected_version=2) == finished
    assert engine.send("i", "pay", key="k").outcome == "duplicate"
    with pytest.raises(InvalidTransition):
        engine.send("i", "pay", key="another")


@pytest.mark.parametrize("has_worker", [True, False])
def test_a_kept_event_lapses(engine, clock, has_worker):
    launch(engine, TWO_WAITS)
    engine.send("i", "pay", ttl="1h", actor="hook")
    run_for(engine, "2h") if has_worker else clock.advance("2h")
    assert engine.fire("i", "open").state == "second"
    assert triggers(engine) == "start keep lapse event"
    assert engine.history("i")[2].detail == {"lapsed": [{"name": "pay", "actor": "hook", "version": 2}]}


def test_data_that_breaks_its_row_is_refused_or_set_aside(engine):
    launch(engine, {"first": {"on": {"open": "collect"}}, "collect": COLLECT})
    engine.send("i", "add", {"wrong": 1})
    engine.send("i", "add", {"n": 2})
    assert engine.fire("i", "open").error.type == "ExpressionError"
    assert engine.history("i")[-1].detail["event"]["data"] == {"wrong": 1}
    resumed = engine.resume("i")
    assert resumed.vars == {"seen": [2]}
    with pytest.raises(InvalidInput, match="has no field 'n'"):
        engine.fire("i", "add", {"wrong": 1})
    assert engine.get("i") == resumed


def test_a_sent_event_survives_a_row_that_fails_for_another_reason(engine, clock):
    launch(engine, {"wait": {"on": {"pay": {"when": "now > started_at or input.absent", "to": "done"}}}})
    sent = engine.send("i", "pay")
    assert (sent.outcome, sent.instance.error.type) == ("kept", "ExpressionError")
    clock.advance(1)
    assert engine.resume("i").status == "completed"


def test_a_timer_fires_at_its_time_and_not_before(engine, make_engine, clock):
    due = clock.now() + timedelta(hours=1)
    assert launch(engine, OFFER).wake_at == due
    without_code = make_engine()
    run_for(without_code, "59m59s")
    assert where(engine) == "paused/waiting offer"
    run_for(without_code, "1d")
    assert (where(engine), engine.history("i")[-1].at, engine.get("i").wake_at) == ("completed expired", due, None)


def test_timers_fire_once_for_each_visit_and_ties_go_in_written_order(engine):
    timers = [
        {"delay": "2h", "append": {"seen": "b"}},
        {"at": "=started_at + duration('2h')", "append": {"seen": "c"}},
        {"delay": "=input.soon", "append": {"seen": "a"}},
        {"delay": "3h", "when": False, "to": "done"},
    ]
    launch(engine, {"wait": {"after": timers, "on": {"stay": {}, "again": "wait"}}}, given={"soon": "1h"})
    run_for(engine, "90m")
    engine.fire("i", "stay")
    run_for(engine, "30m")
    assert engine.get("i").vars == {"seen": list("abc")}
    run_for(engine, "1d")
    assert (where(engine), engine.get("i").wake_at) == ("paused/waiting wait", None)
    assert engine.fire("i", "again").vars == {"seen": list("abcc")}
    run_for(engine, "1d")
    assert engine.get("i").vars == {"seen": list("abccab")}


@pytest.mark.parametrize("timer", [{"delay": "='soon'"}, {"at": "=5"}, {"at": "='9999-12-31T23:59:59-12:00'"}])
def test_a_timer_with_an_unusable_time_is_an_error(engine, timer):
    assert launch(engine, {"wait": {"after": {**timer, "to": "done"}}}).error.type == "ExpressionError"


@pytest.mark.parametrize(("sent_after", "expected"), [("59m", "done"), ("1h", "expired"), ("61m", "expired")])
def test_whichever_happened_first_wins_however_late_it_is_seen(engine, clock, sent_after, expected):
    launch(engine, OFFER)
    engine.pause("i")
    clock.advance(sent_after)
    engine.send("i", "accept")
    run_for(engine, "1d")
    assert where(engine) == "paused/operator offer"
    assert engine.resume("i").state == expected


@pytest.mark.parametrize("command", ["fire", "send"])
def test_an_event_cannot_slip_past_a_timer_that_no_worker_has_seen(engine, clock, command):
    before = launch(engine, OFFER)
    clock.advance("2h")
    with pytest.raises(InvalidTransition, match="came first"):
        getattr(engine, command)("i", "accept")
    assert engine.get("i") == before


def test_without_next_events_and_timers_wait_for_the_work(engine, clock):
    work = Script()
    launch(engine, {**OFFER, "offer": {**OFFER["offer"], "run": "work"}}, {"work": work})
    with pytest.raises(InvalidTransition, match="its step has not finished"):
        engine.fire("i", "accept")
    assert engine.send("i", "accept").outcome == "kept"
    clock.advance("2h")
    engine.run_until_idle()
    assert (where(engine), work.count) == ("completed done", 1)


def test_a_kept_racing_event_wins_before_the_work_begins(engine):
    work = Script()
    launch(engine, {"first": {"on": {"open": "work"}}, **RACE}, {"work": work})
    engine.send("i", "abort")
    assert (engine.fire("i", "open").state, work.count) == ("aborted", 0)


def test_a_kept_racing_event_wins_before_the_work_is_resumed(engine):
    work = Script(Declined())
    run(engine, RACE, {"work": work})
    engine.send("i", "abort")
    assert (engine.resume("i").state, work.count) == ("aborted", 1)


def test_a_racing_event_waits_for_the_checkpoint_and_goes_ahead_of_next(engine):
    gate = Gate("charged")
    launch(engine, RACE, {"work": Script(gate)})
    with in_flight(engine, gate):
        assert engine.send("i", "abort").outcome == "kept"
        assert where(engine) == "running/executing work"
    assert (where(engine), engine.get("i").steps) == ("completed aborted", {"work": "charged"})


def test_a_racing_timer_waits_for_the_checkpoint_and_goes_ahead_of_next(engine, clock):
    states = {"work": {"run": "work", "next": "done", "after": {"delay": "1m", "to": "slow"}}, "slow": DONE}
    finished = run(engine, states, {"work": Script(lambda ctx: clock.advance("2m") or "charged")})
    assert (finished.state, finished.steps) == ("slow", {"work": "charged"})


def test_a_racing_timer_ends_the_retries(engine):
    states = {"work": {"run": "work", "next": "done", "after": {"delay": "1h", "to": "slow"}}, "slow": DONE}
    launch(engine, states, {"work": Script(OSError())}, defaults={"retry": {"attempts": "unlimited"}})
    run_for(engine, "1d")
    assert where(engine) == "completed slow"
    assert engine.history("i")[-1].detail["left_in_doubt"]["state"] == "work"


def test_fire_is_refused_when_the_attempt_outlasts_its_wait(engine):
    gate = Gate()
    launch(engine, RACE, {"work": Script(gate)})
    with in_flight(engine, gate):
        before = engine.get("i")
        with pytest.raises(InvalidTransition, match="its step has not finished"):
            engine.fire("i", "abort", wait="20ms")
        assert engine.get("i") == before
    assert where(engine) == "completed done"


def test_fire_waits_for_a_step_that_has_not_begun(engine, monkeypatch):
    launch(engine, {"work": {"run": "work", "next": "ask"}, "ask": {"on": {"go": "done"}}}, {"work": Script()})
    monkeypatch.setattr(commands, "polls", working_between_tries(engine))
    assert engine.fire("i", "go", wait=PATIENCE).status == "completed"


@pytest.mark.parametrize(("is_accepted", "expected"), [(True, "completed aborted"), (False, "completed done")])
def test_a_fire_that_waits_is_tried_ahead_of_next(engine, monkeypatch, is_accepted, expected):
    gate = Gate("charged")
    racing = {**RACE["work"], "on": {"abort": {"when": "event.data.sure", "to": "aborted"}}}
    launch(engine, {**RACE, "work": racing}, {"work": Script(gate)})
    mark = instances.mark_awaited
    monkeypatch.setattr(instances, "mark_awaited", lambda *given: (mark(*given), gate.opened.set()))
    with ThreadPoolExecutor(1) as pool, in_flight(engine, gate):
        firing = pool.submit(engine.fire, "i", "abort", {"sure": is_accepted}, wait=PATIENCE, expected_version=2)
        refusal = firing.exception(PATIENCE)
    assert refusal is None if is_accepted else isinstance(refusal, InvalidTransition)
    assert (where(engine), engine.get("i").steps) == (expected, {"work": "charged"})


def test_an_instance_goes_on_if_the_caller_that_awaited_it_has_died(engine, clock):
    gate = Gate()
    launch(engine, RACE, {"work": Script(gate)})
    with in_flight(engine, gate), engine._database.write() as transaction:
        instances.mark_awaited(transaction, instances.lock_by_id(transaction, "i").uid, transaction.now + 1000)
    assert where(engine) == "running/ready work"
    run_for(engine, 1)
    assert where(engine) == "completed done"


def test_a_pause_takes_effect_at_the_checkpoint(engine):
    gate, second = Gate("charged"), Script()
    states = {"a": {"run": "a", "next": "b"}, "b": {"run": "b", "next": "done"}}
    launch(engine, states, {"a": Script(gate), "b": second})
    with in_flight(engine, gate):
        engine.pause("i")
        assert engine.resume("i").reason == "executing"
        engine.pause("i")
    assert (where(engine), engine.get("i").steps, second.count) == ("paused/operator a", {"a": "charged"}, 0)
    engine.resume("i")
    engine.run_until_idle()
    assert where(engine) == "completed done"


@pytest.mark.parametrize(
    ("error", "catch", "held", "resumed"),
    [
        (OSError(), {}, "paused/operator work", "running/retrying work"),
        (Declined(), {"Declined": "done"}, "paused/operator work", "completed done"),
        (Declined(), {}, "error work", "running/ready work"),
    ],
)
def test_a_step_that_fails_while_it_is_held(engine, error, catch, held, resumed):
    def work(ctx):
        engine.pause("i")
        raise error

    run(engine, {"work": {"run": "work", "next": "done", "catch": catch}}, {"work": work})
    assert where(engine) == held
    engine.resume("i")
    assert where(engine) == resumed


def test_the_deadline_cancels_and_undoes(engine):
    undo = Script()
    states = {"a": {"run": "work", "undo": "undo", "on": {"go": "done"}}}
    launch(engine, states, {"work": Script(), "undo": undo}, deadline="30d")
    run_for(engine, "29d")
    assert where(engine) == "paused/waiting a"
    run_for(engine, "1d")
    assert (where(engine), undo.count) == ("cancelled a", 1)


def test_a_deadline_with_a_target_moves_the_instance_once(engine):
    register(engine, {**TWO_WAITS, "late": {"on": {"pay": "done"}}}, deadline={"delay": "1d", "to": "late"})
    engine.start("p", id="i")
    run_for(engine, "12h")
    engine.fire("i", "open")
    run_for(engine, "12h")
    assert where(engine) == "paused/waiting late"
    run_for(engine, "9d")
    assert triggers(engine) == "start event timer"


def test_of_callers_that_wait_with_one_expected_version_exactly_one_wins(engine, monkeypatch):
    gate, waiting, mark = Gate(), set(), instances.mark_awaited
    launch(engine, {"work": {"run": "work", **COLLECT}}, {"work": Script(gate)})

    def open_when_all_wait(*given):
        mark(*given)
        waiting.add(threading.get_ident())
        if len(waiting) == 5:
            gate.opened.set()

    monkeypatch.setattr(instances, "mark_awaited", open_when_all_wait)
    with ThreadPoolExecutor(5) as pool, in_flight(engine, gate):
        calls = [
            pool.submit(engine.fire, "i", "add", {"n": 1}, wait=PATIENCE, expected_version=2) for _ in range(5)
        ]
        assert sum(isinstance(call.exception(PATIENCE), VersionConflict) for call in calls) == 4
    assert engine.get("i").vars == {"seen": [1]}


@pytest.mark.parametrize(("ttl", "expected"), [(60, "completed done"), (5, "paused/waiting second")])
def test_a_late_worker_lapses_only_what_a_punctual_one_would(engine, clock, ttl, expected):
    launch(engine, {**TWO_WAITS, "first": {"after": {"delay": 10, "to": "second"}}})
    engine.send("i", "pay", ttl=ttl)
    clock.advance(100)
    engine.run_until_idle()
    assert where(engine) == expected


def test_a_guard_that_reads_the_time_still_takes_the_oldest_event_first(engine, clock):
    row = {"when": "now > started_at", "append": {"seen": "=event.data.n"}}
    launch(engine, {"bids": {"on": {"add": row, "close": "done"}}})
    engine.send("i", "add", {"n": 1})
    clock.advance(1)
    assert engine.send("i", "add", {"n": 2}).instance.vars == {"seen": [1, 2]}


def test_data_that_its_row_cannot_store_traps_no_instance(make_engine):
    engine = make_engine(limits=Limits(context_bytes=1000))
    launch(engine, {"first": {"on": {"open": "collect"}}, "collect": COLLECT})
    engine.send("i", "add", {"n": "x" * 2000})
    assert engine.fire("i", "open").error.type == "ContextTooLarge"
    assert engine.resume("i").status == "paused"
    with pytest.raises(InvalidInput, match="pass the limit"):
        engine.send("i", "add", {"n": "x" * 2000})


@pytest.mark.parametrize("by_worker", [False, True])
def test_a_long_run_of_transitions_is_taken_over_several_commits(engine, monkeypatch, by_worker):
    first = {"run": "work", "next": "collect"} if by_worker else {"on": {"open": "collect"}}
    launch(engine, {"first": first, "collect": COLLECT}, {"work": Script()}, {"ballast": "x" * 2_000_000})
    for n in range(20):
        engine.send("i", "add", {"n": n})
    commits, write = [], instance_rows.write_if_unchanged
    monkeypatch.setattr(
        instance_rows, "write_if_unchanged", lambda *given: commits.extend(given[1]) or write(*given)
    )
    engine.run_until_idle() if by_worker else engine.fire("i", "open")
    assert (where(engine), engine.get("i").vars) == ("paused/waiting collect", {"seen": list(range(20))})
    assert max(len(decision.records) for decision in commits) < 10


def test_an_event_does_not_lapse_between_the_commits_of_one_run(engine, clock):
    choices = {f"c{n}": {"next": f"c{n + 1}" if n < 9 else "second"} for n in range(10)}
    states = {"first": {"after": {"delay": 10, "to": "c0"}}, **choices, "second": TWO_WAITS["second"]}
    launch(engine, states, given={"ballast": "x" * 3_000_000})
    engine.send("i", "pay", ttl=20)
    clock.advance(60)
    engine.run_until_idle()
    assert where(engine) == "completed done"


def test_event_data_that_is_too_large_to_set_is_refused_before_the_row_goes_on(make_engine):
    engine = make_engine(limits=Limits(value_bytes=1000))
    row = {
        "to": "done",
        "set": {"twice": "=event.data.text + event.data.text"},
        "append": {"ratios": "=1 / input.n"},
    }
    register(engine, {"wait": {"on": {"go": row}}})
    engine.start("p", {"n": 0}, id="i")
    with pytest.raises(InvalidInput, match="does not fit its row"):
        engine.fire("i", "go", {"text": "x" * 600})
    assert where(engine) == "paused/waiting wait"

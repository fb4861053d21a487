"""Repairing instances, and adopting records that are already under way."""

from datetime import timedelta
from decimal import Decimal

import pytest

from fsm_engine import AlreadyExists, InvalidInput, InvalidTransition
from tests.support.processes import Declined, Gate, Script, in_flight, launch, register, run, where

PAY = {
    "pay": {"run": "pay", "args": {"to": "=input.iban", "at": "=now"}, "undo": "undo", "next": "wait"},
    "wait": {"on": {"go": "done"}},
}
TOP = {"input": {"iban": "str", "amount": {"type": "decimal", "default": 1}}, "vars": {"tries": 0}}


def failed(engine, error):
    pay = Script(error, "paid")
    run(engine, PAY, {"pay": pay, "undo": Script()}, {"iban": "wrong"}, defaults={"retry": False}, **TOP)
    return pay


def test_changed_arguments_are_a_new_visit_with_a_new_key(engine):
    pay = failed(engine, Declined())
    repaired = engine.repair("i", input={"iban": "right"}, actor="support", note="typo")
    assert (repaired.status, repaired.error.type, repaired.input["iban"]) == ("error", "Declined", "right")
    record = engine.history("i")[-1]
    assert (record.trigger, record.actor, record.note) == ("repair", "support", "typo")
    assert record.detail == {"input": {"iban": "right"}, "new_visit": True}
    engine.resume("i")
    engine.run_until_idle()
    assert ([ctx.args["to"] for ctx in pay.calls], len(set(pay.keys))) == (["wrong", "right"], 2)


def test_a_patch_that_leaves_the_arguments_alone_keeps_the_key_even_in_doubt(engine, clock):
    pay = failed(engine, OSError())
    clock.advance("1h")
    repaired = engine.repair("i", input={"amount": "2.50"}, vars={"tries": 5})
    assert (repaired.input["amount"], repaired.vars) == (Decimal("2.50"), {"tries": 5})
    engine.resume("i")
    engine.run_until_idle()
    assert (len(set(pay.keys)), pay.calls[0].args) == (1, pay.calls[1].args)


@pytest.mark.parametrize("change", [{"input": {"iban": "right"}}, {"goto": "wait"}])
def test_leaving_a_key_in_doubt_needs_force_and_raises_an_alert(engine, change):
    failed(engine, OSError())
    before = engine.get("i")
    with pytest.raises(InvalidTransition, match="may have happened"):
        engine.repair("i", **change)
    assert engine.get("i") == before
    engine.repair("i", **change, force=True)
    assert [alert.kind for alert in engine.run_watchdog()] == ["unknown_outcome"]


@pytest.mark.parametrize(("goto", "resumed"), [("wait", "paused/waiting wait"), ("done", "completed done")])
def test_a_move_takes_effect_at_resume(engine, goto, resumed):
    pay = failed(engine, Declined())
    engine.repair("i", goto=goto)
    engine.run_until_idle()
    assert where(engine) == f"error {goto}"
    engine.resume("i")
    assert (where(engine), pay.count) == (resumed, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "nothing to repair"),
        ({"input": {"amount": "lots"}}, r"input\.amount"),
        ({"input": {"ibn": "x"}}, "did you mean 'iban'"),
        ({"vars": {"trys": 1}}, "did you mean 'tries'"),
        ({"vars": {"tries": float("nan")}}, "not a finite number"),
        ({"vars": [1]}, "must be a mapping"),
        ({"vars": {"tries": 1}, "goto": "wiat"}, "did you mean 'wait'"),
    ],
)
def test_a_bad_repair_changes_nothing(engine, change, message):
    failed(engine, Declined())
    before = engine.get("i")
    with pytest.raises(InvalidInput, match=message):
        engine.repair("i", **change)
    assert engine.get("i") == before


def test_a_repair_cures_a_failing_expression_without_repeating_the_step(engine):
    work = Script()
    run(engine, {"work": {"run": "work", "next": {"when": "input.n > 0", "to": "done"}}}, {"work": work})
    engine.repair("i", input={"n": 1})
    assert (engine.resume("i").status, work.count) == ("completed", 1)


def test_a_timer_that_reads_the_patch_moves_and_others_keep_their_time(engine, clock):
    timers = [{"delay": "=input.grace", "to": "done"}, {"at": "=now + duration('5h')", "to": "done"}]
    started = launch(engine, {"wait": {"after": timers}}, given={"grace": "1h"})
    engine.pause("i")
    clock.advance("30m")
    assert engine.repair("i", input={"grace": "2h"}).wake_at == started.created_at + timedelta(hours=2)
    assert engine.repair("i", input={"grace": "9h"}).wake_at == started.created_at + timedelta(hours=5)


def test_a_held_instance_cannot_be_repaired_under_its_attempt(engine):
    gate = Gate()
    launch(engine, PAY, {"pay": Script(gate), "undo": Script()}, {"iban": "x"})
    with in_flight(engine, gate):
        engine.pause("i")
        with pytest.raises(InvalidTransition, match="still in flight"):
            engine.repair("i", goto="wait")


def test_a_repeated_start_is_judged_by_the_original_input(engine):
    failed(engine, Declined())
    for iban in ("better", "right"):
        repaired = engine.repair("i", input={"iban": iban})
    assert engine.start("p", {"iban": "wrong"}, id="i") == repaired
    with pytest.raises(AlreadyExists):
        engine.start("p", {"iban": "right"}, id="i")


def test_start_adopts_a_record_that_is_under_way(engine):
    pay = Script()
    register(engine, PAY, {"pay": pay, "undo": pay}, vars={"tries": "=input.absent", "other": 1})
    adopted = engine.start("p", id="i", state="wait", vars={"tries": 3})
    assert (where(engine), adopted.vars, adopted.version) == ("paused/waiting wait", {"tries": 3, "other": 1}, 1)
    assert (engine.cancel("i").status, pay.count) == ("cancelled", 0)
    for bad in ({"state": "nowhere"}, {"vars": {"unknown": 1}}):
        with pytest.raises(InvalidInput):
            engine.start("p", **bad)
    assert engine.instances().count() == 1


ONCE = {
    "pay": {"run": "pay", "delivery": "at_most_once", "next": "tell"},
    "tell": {"run": "tell", "args": {"text": "=steps.pay.reference"}, "next": "done"},
}


def test_a_result_that_the_next_step_s_arguments_cannot_read_is_refused(engine):
    run(engine, ONCE, {"pay": Script(TimeoutError()), "tell": Script()})
    with pytest.raises(InvalidInput, match=r"does not fit.*reference"):
        engine.resume("i", result=None)
    assert (where(engine), engine.checkpoints("i")) == ("error pay", [])
    engine.resume("i", result={"reference": 7})
    engine.run_until_idle()
    assert where(engine) == "completed done"


@pytest.mark.parametrize("target", ["pay", "before"])
def test_moving_back_to_a_finished_at_most_once_step_needs_force(engine, target):
    run(engine, {"before": {"next": "pay"}, **ONCE}, {"pay": Script({"reference": 7}), "tell": Script(Declined())})
    with pytest.raises(InvalidTransition, match="has happened, and this would run it again"):
        engine.repair("i", goto=target)
    assert engine.repair("i", goto=target, force=True).state == target
    assert engine.history("i")[-1].detail["forced"]

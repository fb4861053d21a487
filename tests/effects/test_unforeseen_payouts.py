"""A payout that no cancel could have listed is told of, wherever it runs and whatever cancels it."""

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.runtime import commands
from tests.effects.bank import (
    AT_MOST_ONCE,
    FAILED,
    ONE_TRY,
    WAIT,
    begin,
    below,
    cancel,
    eventually,
    kinds,
    pay,
    work,
)
from tests.support.processes import Gate, in_flight, launch, where

HOW = pytest.mark.parametrize("how", ["branch", "child"])


def slow_payout(bank, clock):
    def payout(ctx):
        clock.advance(6)
        return bank.charges(ctx)

    return bank.steps(payout)


@pytest.mark.parametrize(
    ("options", "top"),
    [
        ({}, {"deadline": {"delay": 5}}),
        ({"cancellable": False}, {"deadline": {"delay": 5}}),
        ({}, {"deadline": {"delay": 5, "to": "failed"}}),
        ({"after": {"delay": 5, "to": "failed"}}, {}),
    ],
    ids=["deadline", "pending deadline", "deadline's row", "timer"],
)
def test_time_runs_out_during_the_payout(engine, bank, clock, options, top):
    states = pay(next="wait", **AT_MOST_ONCE, **options) | {"wait": {"on": {"go": "done", "stop": "failed"}}}
    begin(engine, states | FAILED, slow_payout(bank, clock), **top)
    assert (engine.get("i").status, bank.ledger, kinds(engine)) == ("cancelled", ["charge r1"], ["not_undone"])


def test_a_payout_whose_own_next_leads_to_a_cancelled_end_is_no_surprise(engine, bank):
    begin(engine, pay(next=[{"when": "steps.pay", "to": "failed"}, "done"], **AT_MOST_ONCE) | FAILED, bank.steps())
    assert (where(engine), kinds(engine)) == ("cancelled failed", [])


@HOW
def test_the_parent_s_deadline_passes_during_the_payout(engine, bank, clock, how):
    steps = slow_payout(bank, clock)
    launch(engine, below(how, engine, pay(**AT_MOST_ONCE), steps), steps, deadline={"delay": 5})
    engine.run_until_idle()
    is_listed = any("stays" in record.detail for record in engine.history("i"))
    assert (where(engine), is_listed or kinds(engine) == ["not_undone"]) == ("cancelled fan", True)


@HOW
def test_it_runs_below_a_state_whose_cancel_is_pending(engine, bank, clock, how):
    steps, inner = bank.steps(), {"ask": {"on": {"ok": "pay"}}} | pay(**AT_MOST_ONCE)
    begin(engine, below(how, engine, inner, steps, cancellable=False, next="wait") | WAIT, steps, deadline="1m")
    clock.advance("1m")
    work(engine)
    engine.fire("i", "ok")
    work(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled wait", ["charge r1"], ["not_undone"])


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_it_commits_while_the_cancel_is_between_deciding_and_writing(engine, bank, monkeypatch):
    steps, apply = bank.steps(gate := Gate("r1")), commands.apply
    launch(engine, below("branch", engine, pay(**AT_MOST_ONCE), steps), steps)

    def after_the_payout(*given):
        gate.opened.set()
        eventually(lambda: engine.instances(parent="i", status="completed"), "the payout")
        apply(*given)

    with in_flight(engine, gate):
        monkeypatch.setattr(commands, "apply", after_the_payout)
        engine.cancel("i")
    work(engine)
    assert (where(engine), kinds(engine)) == ("cancelled fan", ["not_undone"])


@HOW
def test_an_event_is_kept_for_a_busy_branch_whose_cancel_is_pending(engine, bank, how):
    steps, confirm = bank.steps(gate := Gate("r1")), {"confirm": {"cancellable": False, "on": {"ok": "done"}}}
    launch(engine, below(how, engine, pay(cancellable=False, next="confirm") | confirm, steps), steps)
    with in_flight(engine, gate):
        engine.cancel("i")
        with pytest.raises(InvalidTransition, match="no branch whose cancel is pending takes it now"):
            engine.fire("i", "ok")
        assert engine.send("i", "ok").outcome == "kept"
    assert (where(engine), engine.verify()) == ("cancelled fan", [])


@pytest.mark.parametrize(
    ("options", "fate"),
    [
        ({}, "nothing will undo it"),
        ({"undo": "refund"}, "its undo will not run"),
        ({"undo": "refund", "lookup": "find"}, "its undo runs if its lookup finds it"),
        ({"undo": {"run": "refund", "even_if_failed": True}}, "its undo will run"),
    ],
)
def test_the_preview_of_a_cancel_names_a_step_in_doubt(engine, bank, options, fate):
    begin(engine, pay(**AT_MOST_ONCE, **options), bank.steps(OSError()))
    [offer] = [each for each in engine.next_actions("i").actions if (each.command, each.options) == ("cancel", {})]
    assert offer.effect == f"Give up for good; charge may have happened, and {fate}."
    cancel(engine)
    assert bool(bank.refund.count) == (fate == "its undo will run")


def cancel_previews(engine):
    return [each.effect for each in engine.next_actions("i").actions if each.command == "cancel"]


@pytest.mark.parametrize("how", ["own", "branch"])
@pytest.mark.parametrize(
    ("options", "fate"),
    [
        ({"undo": "refund", "lookup": "find"}, "its undo runs if its lookup finds it"),
        ({"undo": {"run": "refund", "even_if_failed": True}}, "its undo will run"),
    ],
)
def test_the_preview_of_a_cancel_names_a_visit_that_was_left_in_doubt(engine, bank, how, options, fate):
    steps = bank.steps(TimeoutError())
    states = pay(catch={"TimeoutError": "wait" if how == "own" else "done"}, **options)
    begin(engine, (states if how == "own" else below(how, engine, states, steps, next="wait")) | WAIT, steps)
    assert cancel_previews(engine) == [
        f"Give up for good; charge may have happened, and {fate}.",
        "Give up for good, and undo nothing more; charge may have happened, and nothing will undo it.",
    ]


def test_the_preview_of_a_cancel_names_an_attempt_that_runs_on_after_its_visit(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(undo="refund", catch={"StepTimeout": "wait"}, **ONE_TRY) | WAIT, bank.steps(slow))
    assert cancel_previews(engine)[0].endswith("charge is still running, and its undo runs only if it succeeds.")
    slow.finish(engine)
    cancel(engine)
    assert bank.ledger == ["charge r1", "refund r1"]

"""A cancel runs the lookup of a visit in doubt, and undoes what that finds."""

import pytest

from fsm_engine.testing import run_for
from tests.effects.bank import (
    EVEN_IF_FAILED,
    ONE_TRY,
    WAIT,
    as_async,
    begin,
    below,
    cancel,
    kinds,
    pay,
    reserve,
    work,
)
from tests.support.processes import Declined, register, where

# It backs off for long enough that no lookup runs before the cancel.
FINDABLE = {"lookup": "find", "undo": "refund", "retry": {"delay": "1d"}}
REFUNDED = ["charge r1", "refund r1"]


@pytest.fixture
def steps(bank):
    """The charge is made, and its reply is lost."""
    return bank.steps(bank.charges_and_raises(OSError()))


@pytest.mark.parametrize("undo", ["refund", EVEN_IF_FAILED], ids=["undo", "even_if_failed"])
def test_a_cancel_undoes_what_the_lookup_finds(engine, anyone, bank, steps, undo):
    states = pay(**FINDABLE | {"undo": undo}, args={"amount": 5})
    begin(engine, states, steps)
    register(anyone, states, steps)
    cancel(anyone)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled pay", REFUNDED, [])
    assert (bank.find.keys, [ctx.args for ctx in bank.find.calls]) == (bank.charge.keys, [{"amount": 5}])


def test_the_lookup_may_be_async(engine, bank, steps):
    begin(engine, pay(**FINDABLE), steps | {"find": as_async(bank.find)})
    cancel(engine)
    assert bank.ledger == REFUNDED


def test_the_cancel_of_a_held_instance_finds_out(engine, bank, steps):
    begin(engine, pay(**FINDABLE), steps)
    engine.pause("i")
    cancel(engine)
    assert bank.ledger == REFUNDED


def test_a_cancel_given_during_the_attempt_finds_out(engine, bank):
    lost = bank.charges_and_raises(OSError())
    begin(engine, pay(**FINDABLE), bank.steps(lambda ctx: (engine.cancel("i"), lost(ctx))))
    assert (where(engine), bank.ledger) == ("cancelled pay", REFUNDED)


def test_the_cancel_of_a_deadline_finds_out(engine, bank, steps):
    begin(engine, pay(**FINDABLE), steps, deadline="1h")
    run_for(engine, "2h")
    assert (where(engine), bank.ledger) == ("cancelled pay", REFUNDED)


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
def test_it_asks_again_although_an_earlier_lookup_found_nothing(engine, bank, steps, delivery):
    bank.find.script = [None, "r1"]
    begin(engine, pay(**FINDABLE | {"retry": False}, delivery=delivery), steps)
    assert (where(engine), bank.find.count) == ("error pay", 1)
    cancel(engine)
    assert (bank.ledger, kinds(engine)) == (REFUNDED, [])


def test_a_cancelled_end_finds_out_about_a_visit_left_long_ago_and_undoes_in_order(engine, bank, steps):
    states = pay(**FINDABLE, on={"skip": "reserve"}) | reserve("wait")
    begin(engine, states | {"wait": {"on": {"stop": "failed"}}, "failed": {"end": "cancelled"}}, steps)
    engine.fire("i", "skip")
    work(engine)
    engine.run_watchdog()
    engine.fire("i", "stop")
    work(engine)
    assert (bank.ledger, kinds(engine)) == (["charge r1", "reserve", "release", "refund r1"], [])


def test_each_visit_in_doubt_is_looked_up_under_its_own_key(engine, bank, steps):
    bank.find.script = [lambda ctx: ctx.idempotency_key]
    begin(engine, pay(**FINDABLE, on={"again": "pay"}), steps)
    engine.fire("i", "again")
    work(engine)
    cancel(engine)
    assert [ctx.result for ctx in bank.refund.calls] == bank.charge.keys[::-1]


@pytest.mark.parametrize(
    ("undo", "ledger", "opened"),
    [("refund", [], ["unknown_outcome"]), (EVEN_IF_FAILED, ["refund None"], [])],
    ids=["undo", "even_if_failed"],
)
def test_finding_nothing_clears_no_doubt_and_calls_no_step(engine, bank, undo, ledger, opened):
    begin(engine, pay(**FINDABLE | {"undo": undo}), bank.steps(OSError(), bank.charges))
    cancel(engine)
    assert (where(engine), bank.find.count, bank.ledger, kinds(engine)) == ("cancelled pay", 1, ledger, opened)


def test_a_lookup_that_fails_is_tried_again(engine, bank, steps):
    bank.find.script = [OSError(), "r1"]
    begin(engine, pay(**FINDABLE), steps)
    cancel(engine)
    run_for(engine, "2d")
    assert (where(engine), bank.ledger) == ("cancelled pay", REFUNDED)


def test_a_lookup_that_fails_for_good_is_not_passed_over_in_silence(engine, bank, steps):
    bank.find.script = [Declined()]
    begin(engine, pay(**FINDABLE), steps)
    cancel(engine)
    assert (bank.find.count, bank.ledger) == (1, ["charge r1"])
    assert kinds(engine)


def test_the_lookup_of_a_cancel_does_not_take_no_for_an_answer_while_the_thread_runs(engine, bank):
    slow = bank.slowly(bank.charges_and_raises(OSError()))
    begin(engine, pay(**FINDABLE | ONE_TRY), bank.steps(slow))
    cancel(engine)
    assert engine.get("i").status == "running"
    slow.finish(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled pay", REFUNDED, [])


@pytest.mark.parametrize("outcome", ["paid", Declined()], ids=["finished", "declined"])
def test_a_visit_that_is_not_in_doubt_is_not_looked_up(engine, bank, outcome):
    begin(engine, pay(**FINDABLE, next="wait") | WAIT, bank.steps(outcome))
    asked = bank.find.count
    cancel(engine)
    assert (engine.get("i").status, bank.find.count) == ("cancelled", asked)


def test_doubt_from_before_a_settle_is_not_undone(engine, bank, steps):
    begin(engine, pay(**FINDABLE, on={"skip": "wait"}) | {"wait": {**WAIT["wait"], "settle": True}}, steps)
    engine.fire("i", "skip")
    cancel(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled wait", ["charge r1"], ["unknown_outcome"])


@pytest.mark.parametrize("how", ["branch", "child"])
@pytest.mark.parametrize("has_completed", [False, True], ids=["unfinished", "completed"])
def test_the_cancel_of_a_parent_finds_out_below_it(engine, bank, steps, how, has_completed):
    begin(engine, below(how, engine, pay(**FINDABLE, on={"skip": "done"}), steps, next="wait") | WAIT, steps)
    if has_completed:
        engine.fire("i", "skip")
    cancel(engine)
    assert (engine.get("i").status, bank.ledger, kinds(engine)) == ("cancelled", REFUNDED, [])
    assert bank.find.keys == bank.charge.keys

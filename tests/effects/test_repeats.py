"""A step that a person or a `catch` has run again may have happened twice. Then someone is told."""

import pytest

from tests.effects.bank import (
    AT_MOST_ONCE,
    ONE_TRY,
    WAIT,
    alerts,
    begin,
    cancel,
    eventually,
    kinds,
    pay,
    results,
    work,
)
from tests.support.processes import Declined, Gate, in_flight, where


def release(engine, clock):
    """The overdue attempt is waited for no longer."""
    clock.advance("601s")
    work(engine)


def force(engine):
    engine.resume("i", force=True)
    work(engine)


def test_an_alert_that_was_closed_does_not_hide_a_later_doubt(engine, bank, clock):
    slow = bank.slowly(Declined())
    begin(engine, pay(undo="refund", **AT_MOST_ONCE), bank.steps(slow, bank.charges_and_raises(OSError())))
    release(engine, clock)
    [alert] = alerts(engine, "unknown_outcome")
    slow.finish(engine)
    engine.acknowledge(alert.id)
    force(engine)
    cancel(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled pay", ["charge r1"], ["unknown_outcome"])


def test_an_alert_that_was_closed_is_not_said_again(engine, bank):
    bank.find.script = [None]
    states = pay(undo="refund", lookup="find", retry=False, catch={"OSError": "wait"}) | WAIT
    begin(engine, states, bank.steps(OSError()))
    [alert] = alerts(engine)
    engine.acknowledge(alert.id)
    assert (engine.fire("i", "go").status, kinds(engine)) == ("completed", [])


def test_what_a_lookup_found_after_a_forced_repeat_explains_only_one_attempt(engine, bank, clock):
    slow, states = bank.slowly(), pay(lookup="find", next="wait", **AT_MOST_ONCE) | WAIT
    begin(engine, states, bank.steps(slow, bank.charges_and_raises(OSError())))
    release(engine, clock)
    force(engine)
    slow.finish(engine)
    assert (bank.ledger, results(engine), kinds(engine)) == (["charge r1", "charge r2"], ["r1"], ["late_success"])


def test_a_late_success_does_not_clear_the_doubt_about_a_forced_repeat(engine, bank, clock):
    slow = bank.slowly()
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow, bank.charges_and_raises(OSError())))
    release(engine, clock)
    engine.acknowledge(alerts(engine, "unknown_outcome")[0].id)
    force(engine)
    slow.finish(engine)
    [alert] = alerts(engine)
    assert (where(engine), bank.ledger) == ("completed done", ["charge r1", "charge r2"])
    assert "charge may have happened twice" in alert.message


def test_nor_about_one_that_was_in_flight(engine, bank, clock):
    slow, repeat = bank.slowly(), Gate()

    def loses_its_reply(ctx):
        repeat(ctx)
        raise OSError

    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow, loses_its_reply))
    release(engine, clock)
    engine.acknowledge(alerts(engine, "unknown_outcome")[0].id)
    engine.resume("i", force=True)
    with in_flight(engine, repeat):
        slow.let_go()
        eventually(lambda: results(engine), "the late checkpoint")
    assert ["may have happened twice" in alert.message for alert in alerts(engine)] == [True]


@pytest.mark.parametrize("options", [AT_MOST_ONCE, ONE_TRY], ids=["at most once", "plain"])
def test_a_late_success_that_the_process_went_on_without_is_told_of_if_it_is_never_undone(engine, bank, options):
    slow, states = bank.slowly(), pay(undo="refund", catch={"StepTimeout": "wait"}, **options) | WAIT
    begin(engine, states, bank.steps(slow))
    slow.finish(engine)
    assert kinds(engine) == []
    engine.fire("i", "go")
    assert (where(engine), bank.ledger, kinds(engine)) == ("completed done", ["charge r1"], ["not_undone"])


@pytest.mark.parametrize("target", ["pay", "check"])
def test_after_a_forced_repair_nothing_moves_until_the_overdue_attempt_has_ended(engine, bank, target):
    slow = bank.slowly()
    begin(engine, {"check": {"next": "pay"}} | pay(undo="refund", **ONE_TRY), bank.steps(slow, bank.charges))
    engine.repair("i", goto=target, force=True)
    engine.resume("i")
    work(engine)
    assert (where(engine), bank.charge.count) == (f"running/retrying {target}", 1)
    slow.finish(engine)
    assert (where(engine), len(bank.ledger), kinds(engine)) == ("completed done", 2, ["not_undone"])

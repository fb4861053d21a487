"""Not retrying a step does not mean that it did not happen."""

import pytest

from fsm_engine import InvalidTransition, RetryAfter, step
from fsm_engine.testing import run_for
from tests.effects.bank import (
    EVEN_IF_FAILED,
    FAILED,
    WAIT,
    alerts,
    as_async,
    begin,
    below,
    cancel,
    kinds,
    pay,
)
from tests.support.processes import Declined, register, where
from tests.support.trees import each

CAUGHT = {"catch": {"TimeoutError": "failed"}}
NEVER = {"retry": {"never_on": ["TimeoutError"]}}


def namesake(name):
    """An error of some library, whose class is called like one of ours."""
    return type(name, (Exception,), {})()


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
@pytest.mark.parametrize("is_async", [False, True], ids=["thread", "async"])
def test_a_charge_whose_error_is_caught_is_refunded(engine, bank, delivery, is_async):
    steps = bank.steps(bank.charges_and_raises(TimeoutError()))
    steps["charge"] = as_async(bank.charge) if is_async else bank.charge
    begin(engine, pay(undo=EVEN_IF_FAILED, delivery=delivery, **CAUGHT) | FAILED, steps)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled failed", ["charge r1", "refund None"], [])


@pytest.mark.parametrize("options", [{"undo": "refund"}, {"delivery": "at_most_once"}], ids=["undo", "once"])
def test_a_caught_error_leaves_the_visit_in_doubt_and_an_alert_names_its_key(engine, bank, options):
    begin(engine, pay(**options, **CAUGHT) | FAILED, bank.steps(bank.charges_and_raises(TimeoutError())))
    [alert], [key] = alerts(engine), bank.charge.keys
    assert (where(engine), alert.kind, key in alert.message) == ("cancelled failed", "unknown_outcome", True)
    assert any("left_in_doubt" in record.detail for record in engine.history("i"))


def test_a_catch_of_a_base_class_is_taken_under_at_most_once_too(engine, bank):
    begin(engine, pay(delivery="at_most_once", catch={"OSError": "failed"}) | FAILED, bank.steps(TimeoutError()))
    assert (where(engine), kinds(engine)) == ("cancelled failed", ["unknown_outcome"])


def test_never_on_stops_the_retries_and_leaves_the_doubt(engine, bank):
    begin(engine, pay(undo=EVEN_IF_FAILED, **NEVER), bank.steps(bank.charges_and_raises(TimeoutError())))
    assert where(engine) == "error pay"
    cancel(engine)
    assert bank.ledger == ["charge r1", "refund None"]


@pytest.mark.parametrize(
    ("error", "options"),
    [(TimeoutError(), NEVER), (namesake("PermanentError"), {})],
    ids=["never_on", "namesake"],
)
def test_a_plain_resume_does_not_repeat_an_at_most_once_charge(engine, bank, error, options):
    begin(engine, pay(delivery="at_most_once", **options), bank.steps(bank.charges_and_raises(error)))
    with pytest.raises(InvalidTransition):
        engine.resume("i")
    assert engine.instances(status="error").resume().changed == 0
    run_for(engine, "1h")
    assert (engine.get("i").error.type, bank.ledger) == ("OutcomeUnknown", ["charge r1"])


@pytest.mark.parametrize("name", ["PermanentError", "RetryAfter", "InvalidArguments"])
def test_a_class_that_is_only_called_like_ours_leaves_doubt(engine, bank, name):
    begin(engine, pay(undo=EVEN_IF_FAILED, retry=False), bank.steps(bank.charges_and_raises(namesake(name))))
    cancel(engine)
    assert bank.ledger == ["charge r1", "refund None"]


def test_a_step_and_an_undo_are_retried_after_a_namesake_of_permanent_error(engine, bank):
    error = namesake("PermanentError")
    bank.refund.script = [error, bank.refunds]
    begin(engine, pay(undo="refund", next="failed") | FAILED, bank.steps(error, bank.charges))
    run_for(engine, "1m")
    assert (where(engine), bank.ledger) == ("cancelled failed", ["charge r1", "refund r1"])


@pytest.mark.parametrize("options", [NEVER, CAUGHT], ids=["never_on", "catch"])
def test_the_lookup_is_asked_before_giving_up_on_an_error_that_is_not_retried(engine, bank, options):
    states = pay(lookup="find", on={"abort": "failed"}, **options) | FAILED
    begin(engine, states, bank.steps(bank.charges_and_raises(TimeoutError())))
    run_for(engine, "1m")
    assert (where(engine), engine.get("i").steps, bank.charge.count) == ("completed done", {"pay": "r1"}, 1)


def test_a_repair_does_not_leave_such_a_visit_without_force(engine, bank):
    begin(engine, pay(undo="refund", **NEVER), bank.steps(TimeoutError()))
    with pytest.raises(InvalidTransition):
        engine.repair("i", goto="pay")


@pytest.mark.parametrize("how", ["branch", "child"])
def test_doubt_from_a_caught_error_in_a_branch_is_undone_by_its_parent(engine, bank, how):
    steps = bank.steps(bank.charges_and_raises(TimeoutError()))
    inner = pay(undo=EVEN_IF_FAILED, catch={"TimeoutError": "done"})
    begin(engine, below(how, engine, inner, steps, next="wait") | WAIT, steps)
    cancel(engine)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["charge r1", "refund None"])


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (Declined(), {}),
        (RetryAfter("1h"), {}),
        (ConnectionRefusedError(), {"no_effect_on": "ConnectionRefusedError"}),
        (ConnectionRefusedError(), {"no_effect_on": ["KeyError", "ConnectionError"]}),
    ],
    ids=["PermanentError", "RetryAfter", "no_effect_on", "no_effect_on a base"],
)
def test_an_attempt_with_no_effect_is_owed_no_undo_and_no_alert(engine, bank, error, options):
    begin(engine, pay(undo=EVEN_IF_FAILED, delivery="at_most_once", **options), bank.steps(error))
    cancel(engine)
    assert (where(engine), bank.refund.count, kinds(engine)) == ("cancelled pay", 0, [])


def test_an_attempt_that_failed_before_the_call_had_no_effect(engine, bank):
    def charge(amount: int): ...

    states = pay(undo=EVEN_IF_FAILED, args={"amount": "=input.amount"})
    begin(engine, states, bank.steps() | {"charge": charge}, given={"amount": "plenty"})
    assert engine.get("i").error.type == "InvalidArguments"
    cancel(engine)
    assert (where(engine), bank.refund.count, kinds(engine)) == ("cancelled pay", 0, [])


def test_a_transactional_step_that_rolled_back_had_no_effect(engine, bank):
    @step(transactional=True)
    def charge():
        raise TimeoutError

    begin(engine, pay(undo=EVEN_IF_FAILED, **CAUGHT) | FAILED, bank.steps() | {"charge": charge})
    assert (where(engine), bank.refund.count, kinds(engine)) == ("cancelled failed", 0, [])


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
def test_no_effect_on_stops_the_retries_and_allows_a_plain_resume(engine, bank, delivery):
    begin(engine, pay(delivery=delivery, no_effect_on="KeyError"), bank.steps(KeyError(), bank.charges))
    run_for(engine, "1h")
    assert (engine.get("i").error.type, bank.charge.count) == ("KeyError", 1)
    engine.resume("i")
    engine.run_until_idle()
    assert (where(engine), bank.ledger) == ("completed done", ["charge r1"])


def test_no_effect_on_says_nothing_of_other_errors(engine, bank):
    begin(engine, pay(undo=EVEN_IF_FAILED, no_effect_on="ConnectionRefusedError"), bank.steps(OSError()))
    assert where(engine) == "running/retrying pay"
    cancel(engine)
    assert bank.refund.count == 1


def test_no_effect_on_works_in_a_branch_of_one_step(engine, bank):
    do = {"run": "charge", "undo": EVEN_IF_FAILED, "no_effect_on": "KeyError"}
    begin(engine, each([1], do, catch={"KeyError": "failed"}) | FAILED, bank.steps(KeyError()))
    assert (where(engine), bank.charge.count, bank.refund.count) == ("cancelled failed", 1, 0)


@pytest.mark.parametrize(
    ("later", "options"),
    [(Declined(), {}), (RetryAfter("1h"), {}), (KeyError(), {"no_effect_on": "KeyError"})],
    ids=["PermanentError", "RetryAfter", "no_effect_on"],
)
def test_a_later_attempt_with_no_effect_does_not_clear_earlier_doubt(engine, bank, later, options):
    begin(engine, pay(undo=EVEN_IF_FAILED, **options), bank.steps(bank.charges_and_raises(OSError()), later))
    run_for(engine, "1m")
    cancel(engine)
    assert (bank.charge.count, bank.ledger) == (2, ["charge r1", "refund None"])


def test_nor_does_a_resume_whose_attempt_is_declined(engine, bank):
    begin(engine, pay(undo="refund", **NEVER), bank.steps(bank.charges_and_raises(TimeoutError()), Declined()))
    engine.resume("i")
    engine.run_until_idle()
    cancel(engine)
    assert (bank.charge.count, kinds(engine)) == (2, ["unknown_outcome"])


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        ({"undo": "refund", "catch": {"TimeoutError": "wait"}}, True),
        ({"undo": "refund", **NEVER}, True),
        ({"delivery": "at_most_once", "catch": {"TimeoutError": "wait"}}, True),
        ({"delivery": "at_most_once", **NEVER}, True),
        ({"catch": {"TimeoutError": "wait"}, **NEVER}, False),
        ({"undo": "refund", "catch": {"PermanentError": "wait"}}, False),
        ({"undo": "refund", "catch": {"Declined": "wait"}}, False),
        ({"undo": "refund", "catch": {"TimeoutError": "wait"}, "no_effect_on": "TimeoutError"}, False),
    ],
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_check_warns_of_a_named_class_that_leaves_doubt(engine, bank, caplog, options, warns):
    register(engine, pay(next="wait", **options) | WAIT, bank.steps())
    warnings = [each.getMessage() for each in caplog.records if each.name == "fsm_engine"]
    assert any("no_effect_on" in text and "pay" in text for text in warnings) == warns

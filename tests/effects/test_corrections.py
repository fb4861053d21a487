"""A result that was given by hand can be corrected."""

import pytest

from fsm_engine import InvalidInput, InvalidTransition, VersionConflict
from tests.effects.bank import WAIT, begin, below, cancel, pay, results, work
from tests.support.processes import Declined, where
from tests.support.trees import ids

UNSURE = {"delivery": "at_most_once", "undo": "refund"}
STATES = pay(**UNSURE, next="wait") | WAIT


@pytest.fixture
def held(engine, bank):
    """It is held after `pay`, whose result was mistyped."""
    begin(engine, STATES | {"done": {"end": "completed", "output": "=steps.pay"}}, bank.steps(OSError()))
    engine.resume("i", result="typo")
    return engine.pause("i")


def test_the_correction_shows_everywhere_and_leaves_the_hold(engine, make_engine, held):
    assert engine.repair("i", results={"pay": "right"}).steps == {"pay": "right"}
    other = make_engine()
    assert (where(other), other.get("i").steps) == ("paused/operator wait", {"pay": "right"})
    assert results(other) == ["right"]
    other.resume("i")
    assert other.fire("i", "go").output == "right"


def test_it_is_audited_and_the_past_keeps_the_old_value(engine, held):
    repaired = engine.repair("i", results={"pay": "right"}, actor="support", note="misread")
    record, [checkpoint] = engine.history("i")[-1], engine.checkpoints("i")
    assert (record.trigger, record.actor, record.note) == ("repair", "support", "misread")
    assert record.detail["results"] == {"pay": {"visit": checkpoint.visit, "old": "typo", "new": "right"}}
    assert engine.context_at("i", held.version)["steps"] == {"pay": "typo"}
    assert engine.context_at("i", repaired.version)["steps"] == {"pay": "right"}


def test_a_correction_can_be_corrected(engine, held):
    versions = [held.version, *(engine.repair("i", results={"pay": new}).version for new in ("worse", None))]
    assert [engine.context_at("i", each)["steps"]["pay"] for each in versions] == ["typo", "worse", None]


def test_the_undo_gets_the_new_value(engine, bank, held):
    engine.repair("i", results={"pay": "right"})
    cancel(engine)
    assert bank.ledger == ["refund right"]


def test_an_undo_that_failed_on_the_old_value_is_resumed_with_the_new(engine, bank, held):
    bank.refund.script = [Declined(), bank.refunds]
    cancel(engine)
    engine.repair("i", results={"pay": "right"})
    engine.resume("i")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["refund right"])


def test_a_step_that_failed_on_the_old_value_gets_new_arguments(engine, bank):
    bank.ship.script = [Declined(), None]
    ship = {"ship": {"run": "ship", "args": {"receipt": "=steps.pay"}, "next": "done"}}
    begin(engine, pay(**UNSURE, next="ship") | ship, bank.steps(OSError()))
    engine.resume("i", result="typo")
    work(engine)
    assert engine.repair("i", results={"pay": "right"}).status == "error"
    engine.resume("i")
    work(engine)
    assert (where(engine), [ctx.args["receipt"] for ctx in bank.ship.calls]) == (
        "completed done",
        ["typo", "right"],
    )


def test_only_the_latest_visit_is_corrected(engine, bank):
    begin(engine, STATES | {"wait": {"on": {"again": "pay", "go": "done"}}}, bank.steps(OSError()))
    engine.resume("i", result="first")
    engine.fire("i", "again")
    work(engine)
    engine.resume("i", result="typo")
    engine.pause("i")
    engine.repair("i", results={"pay": "second"})
    cancel(engine)
    assert (results(engine), bank.ledger) == (["first", "second"], ["refund second", "refund first"])


@pytest.mark.parametrize("how", ["branch", "child"])
def test_a_branch_is_corrected_by_its_own_id_and_its_parent_undoes_the_new_value(engine, bank, how):
    steps = bank.steps(OSError())
    begin(engine, below(how, engine, STATES, steps, next="wait") | WAIT, steps)
    [branch] = ids(engine)
    engine.resume(branch, result="typo")
    engine.pause(branch)
    engine.repair(branch, results={"pay": "right"})
    engine.resume(branch)
    engine.fire(branch, "go")
    cancel(engine)
    assert bank.ledger == ["refund right"]


@pytest.mark.parametrize("charge", ["paid", OSError()], ids=["by the step", "by the lookup"])
def test_a_result_that_was_not_given_by_hand_cannot_be_changed(engine, bank, charge):
    bank.find.script = ["paid"]
    begin(engine, pay(**UNSURE, lookup="find", next="wait") | WAIT, bank.steps(charge))
    held = engine.pause("i")
    with pytest.raises(InvalidInput):
        engine.repair("i", results={"pay": "other"})
    assert (engine.get("i"), results(engine)) == (held, ["paid"])


@pytest.mark.parametrize(
    "given",
    [{"pay": "right", "wait": 1}, {"absent": 1}, {"pay": object()}, ["pay"]],
    ids=["no result", "no state", "unstorable", "no mapping"],
)
def test_a_bad_correction_is_refused_whole(engine, held, given):
    with pytest.raises(InvalidInput):
        engine.repair("i", results=given)
    assert (engine.get("i"), results(engine)) == (held, ["typo"])


def test_it_needs_a_hold_or_an_error_and_the_expected_version(engine, held):
    with pytest.raises(VersionConflict):
        engine.repair("i", results={"pay": "right"}, expected_version=held.version - 1)
    engine.resume("i")
    with pytest.raises(InvalidTransition):
        engine.repair("i", results={"pay": "right"})

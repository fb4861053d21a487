"""The undos that an instance owes, and its branches, are not lost with its stored progress."""

from unittest.mock import patch

import pytest

from fsm_engine.runtime import commands
from tests.effects.bank import EVEN_IF_FAILED, WAIT, begin, below, cancel, kinds, pay, reserve, work
from tests.support.processes import DONE, where
from tests.support.sql import execute


def damage(engine, id="i"):
    execute(engine, "UPDATE fsm_instances SET progress = '{' WHERE id = :id", id=id)


@pytest.fixture
def engine(make_engine):
    """Its damage stays, and is all that `verify` may find."""
    engine = make_engine()
    yield engine
    assert [each.partition(": ")[2] for each in engine.verify()] == ["its stored progress cannot be read"]


@pytest.mark.parametrize(("undo", "undone"), [(True, ["refund r1", "release"]), (False, [])])
def test_a_cancel_runs_or_forgives_them(engine, bank, undo, undone):
    begin(engine, reserve() | pay(undo="refund", next="wait") | WAIT, bank.steps())
    damage(engine)
    cancel(engine, undo=undo)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["reserve", "charge r1", *undone])


def test_a_doubt_that_is_forgiven_is_still_alerted(engine, bank):
    states = pay(undo=EVEN_IF_FAILED, catch={"OSError": "wait"}) | WAIT
    begin(engine, states, bank.steps(OSError()))
    damage(engine)
    cancel(engine, undo=False)
    assert (where(engine), kinds(engine)) == ("cancelled wait", ["unknown_outcome"])


def test_those_that_branches_handed_over_are_run(engine, bank):
    states = below("branch", engine, pay(undo="refund"), bank.steps(), next="wait")
    begin(engine, states | WAIT, bank.steps())
    damage(engine)
    cancel(engine)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["charge r1", "refund r1"])


def test_those_of_a_damaged_branch_are_run_when_its_parent_is_cancelled(engine, bank):
    begin(engine, below("branch", engine, pay(undo="refund", next="wait") | WAIT, bank.steps()), bank.steps())
    [branch] = engine.instances(parent="i")
    damage(engine, branch.id)
    cancel(engine)
    assert (where(engine), bank.ledger) == ("cancelled fan", ["charge r1", "refund r1"])


@pytest.mark.parametrize("is_noticed", [False, True])
@pytest.mark.parametrize("ended", [0, 1, 2])
def test_a_damaged_parent_is_cancelled_with_its_branches(engine, bank, cli, ended, is_noticed):
    table = {"initial": "pay", "states": pay(undo="refund", next="wait") | WAIT | {"done": DONE}}
    begin(engine, reserve("fan") | {"fan": {"for_each": [1, 2], "do": table, "next": "done"}}, bank.steps())
    damage(engine)
    for branch in list(engine.instances(parent="i"))[:ended]:
        # Its caller dies before the parent has heard of it.
        with patch.object(commands, "carry_on", return_value={}):
            engine.fire(branch.id, "go")
    if is_noticed:
        work(engine)
    engine.cancel("i")
    assert "cancel" in cli("show", "i")
    work(engine)
    assert (where(engine), sorted(bank.ledger[3:5]), bank.ledger[5:]) == (
        "cancelled fan",
        ["refund r1", "refund r2"],
        ["release"],
    )
    assert not engine.instances(branches=True, finished=False).count()

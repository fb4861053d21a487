"""A parent undoes a branch that completed too late, and then goes on with work of its own."""

import pytest

from fsm_engine.testing import run_for
from tests.support.processes import DONE, Script, launch, where

BRANCH = {
    "initial": "pay",
    "states": {
        "pay": {"run": "charge", "args": {"amount": 100}, "undo": "refund", "next": "confirm"},
        "confirm": {"cancellable": False, "on": {"ok": "done"}},
        "done": DONE,
    },
}


@pytest.mark.parametrize("args", [{"amount": 7}, {}])
def test_its_own_step_and_undo_have_their_own_arguments_and_checkpoints(engine, args):
    charge, refund = Script("branch", OSError(), "own"), Script()
    states = {
        "fan": {"parallel": {"only": BRANCH}, "on": {"leave": "fee"}, "next": "done"},
        "fee": {"run": "charge", "args": args, "undo": "refund", "next": "wait"},
        "wait": {"on": {"go": "done"}},
    }
    launch(engine, states, {"charge": charge, "refund": refund})
    engine.run_until_idle()
    engine.fire("i", "leave")
    engine.fire("i", "ok")
    run_for(engine, "1m")
    engine.cancel("i")
    engine.run_until_idle()
    assert [ctx.args for ctx in charge.calls] == [{"amount": 100}, args, args]
    assert [(ctx.args, ctx.result) for ctx in refund.calls] == [({"amount": 100}, "branch"), (args, "own")]
    assert [each.args for each in engine.checkpoints("i")] == [{"amount": 100}, args, args]
    assert (where(engine), engine.verify()) == ("cancelled wait", [])

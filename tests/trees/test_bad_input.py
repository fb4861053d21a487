"""A fan that cannot begin puts its own instance in error, from where it can be repaired or cancelled."""

import pytest

from fsm_engine import Limits
from fsm_engine.machine import advance
from tests.support.processes import DONE, Script, launch, run, where
from tests.support.trees import each, ids, machine

NOTHING = machine(go={"next": "done"})


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ({"rows": "abc"}, "NotAList", "needs a list, but it got text"),
        ({"rows": {"a": 1}}, "NotAList", "needs a list"),
        ({"rows": None}, "NotAList", "needs a list"),
        ({"join": 3}, "QuorumTooLarge", "needs more branches than the 2 that it has"),
        ({"rows": [], "join": "any"}, "QuorumTooLarge", "than the 0 that it has"),
        ({"join": 0}, "ExpressionError", "`join` must be a whole number from 1"),
        ({"most": "2"}, "ExpressionError", "`max_parallel` must be a whole number from 1"),
        ({"rows": [1, 2, 3, 4]}, "TooManyBranches", "has 4 items; the limit is 3"),
    ],
)
def test_the_cause_is_named_and_it_can_be_repaired_or_cancelled(make_engine, given, error, cause):
    engine, good = make_engine(limits=Limits(branches=3)), {"rows": [1, 2], "join": "all", "most": 2}
    states = each("=input.rows", NOTHING, join="=input.join", max_parallel="=input.most")
    failed = launch(engine, states, given=good | given)
    assert (failed.status, failed.error.type, ids(engine)) == ("error", error, [])
    assert cause in failed.error.message
    engine.repair("i", input=good)
    assert engine.resume("i").steps == {"fan": [None, None]}
    assert engine.cancel(engine.start("p", good | given).id).status == "cancelled"
    assert engine.verify() == []


def test_endless_recursion_stops_at_the_limit_and_the_whole_chain_can_be_cancelled(engine):
    failed = run(engine, {"again": {"call": "p", "next": "done"}})
    assert (failed.status, failed.error.type) == ("error", "TooDeep")
    assert "limit of 50" in failed.error.message
    assert engine.instances(branches=True, status="error").count() == 51
    assert engine.cancel("i").status == "cancelled"
    assert engine.instances(branches=True, status="cancelled").count() == 51


def test_a_childs_bad_input_is_its_callers_error(engine):
    engine.register({"name": "child", "input": {"n": "int"}, "initial": "done", "states": {"done": DONE}})
    failed = launch(engine, {"a": {"call": "child", "input": {"n": "=input.n"}, "next": "done"}}, given={"n": "x"})
    assert (failed.error.type, ids(engine)) == ("InvalidInput", [])
    assert failed.error.message.startswith("cannot call 'child': input.n")
    engine.repair("i", input={"n": 1})
    assert engine.resume("i").status == "completed"


@pytest.mark.parametrize("command", ["resume", "cancel"])
def test_outputs_that_would_pass_the_contexts_limit_leave_a_way_out(make_engine, command):
    engine, undo = make_engine(limits=Limits(context_bytes=2_000)), Script()
    failed = run(engine, each([1, 2, 3]), {"work": Script("x" * 900), "undo": undo})
    assert (where(engine), failed.error.type) == ("error fan", "ContextTooLarge")
    engine.resume("i", result=[]) if command == "resume" else engine.cancel("i")
    engine.run_until_idle()
    assert (engine.get("i").status, undo.count) == (("completed", 0) if command == "resume" else ("cancelled", 3))
    assert engine.verify() == []


@pytest.mark.parametrize(("do", "status"), [(NOTHING, "error"), ({"run": "work"}, "completed")])
def test_a_loop_through_branches_is_stopped_only_if_they_have_no_step_or_wait(engine, monkeypatch, do, status):
    monkeypatch.setattr(advance, "MOST_MOVES_IN_A_ROW", 5)
    again = [{"when": "vars.n < 10", "to": "fan", "set": {"n": "=vars.n + 1"}}, {"to": "done"}]
    ended = run(engine, each([1], do, next=again), {"work": Script()}, vars={"n": 0})
    assert (ended.status, ended.error and ended.error.type) == (
        status,
        "TransitionLoop" if do is NOTHING else None,
    )

"""The limit on a whole tree counts the branches that its states have in hand, and stops all of it."""

import pytest

from fsm_engine import Limits
from tests.support.processes import Script, launch, run, where
from tests.support.sql import record_statements
from tests.support.trees import WORK, each, waits_for

ROWS = {"rows": [1, 2, 3]}
INNER = {"for_each": "=input.rows", "do": WORK}
# 3 + 9 + 27 branches.
THREE_DEEP = each("=input.rows", {"for_each": "=input.rows", "do": INNER})


def limited(make_engine, most):
    return make_engine(limits=Limits(tree_branches=most))


@pytest.fixture
def steps():
    return {"work": Script(), "undo": Script()}


def test_a_tree_at_the_limit_runs(make_engine, steps):
    assert run(limited(make_engine, 39), THREE_DEEP, steps, ROWS).status == "completed"


def test_past_the_limit_the_root_names_the_place_and_nothing_goes_on(engine, make_engine, steps):
    strict = limited(make_engine, 38)
    error = run(strict, THREE_DEEP, steps, ROWS).error
    assert error.type == "TreeTooLarge"
    assert error.message.startswith(
        "'fan' and the states inside it have 39 branches at once; the limit for a tree is 38. "
        "The last to be added were the 3 of 'fan/do/fan/do/fan' in 'p', for 'i.2."
    )
    assert error.message.endswith("Cancel it, or raise Limits.tree_branches")
    assert strict.resume("i").error.type == "TreeTooLarge"
    strict.run_until_idle()
    branches = [each for each in engine.instances(branches=True) if each.id != "i"]
    assert ({each.reason for each in branches}, steps["work"].count) == ({"operator"}, 0)


@pytest.mark.parametrize("way_out", ["a higher limit", "a cancel", "a shorter list"])
def test_a_refused_tree_has_a_way_out(engine, make_engine, steps, way_out):
    strict = limited(make_engine, 20)
    assert run(strict, THREE_DEEP, steps, ROWS).error.type == "TreeTooLarge"
    if way_out == "a cancel":
        assert strict.cancel("i").status == "cancelled"
        return
    if way_out == "a shorter list":
        strict.repair("i", input={"rows": [1, 2]}, goto="fan")
    worker = strict if way_out == "a shorter list" else engine
    worker.register(worker.definition("p"), steps)
    worker.resume("i")
    worker.run_until_idle()
    assert (where(engine), steps["work"].count) == ("completed done", 8 if worker is strict else 27)


def test_only_the_states_under_way_count(make_engine, steps):
    states = each("=input.rows", {"for_each": "=input.rows", "do": INNER, "max_parallel": 1}, max_parallel=1)
    assert run(limited(make_engine, 9), states, steps, ROWS).status == "completed"


def test_a_loop_is_not_refused_for_its_age(make_engine, steps):
    again = [
        {"when": "get(vars, 'n', 0) < 5", "to": "fan", "set": {"n": "=get(vars, 'n', 0) + 1"}},
        {"to": "done"},
    ]
    loop = {"initial": "fan", "states": {"fan": {**INNER, "next": again}, "done": {"end": "completed"}}}
    assert run(limited(make_engine, 4), each([1], loop), steps, ROWS).status == "completed"
    assert steps["work"].count == 18


def test_a_lopsided_tree_counts_as_it_is(make_engine, steps):
    states = each([[*range(10)], *[[]] * 9], {"for_each": "=item", "do": WORK})
    assert run(limited(make_engine, 20), states, steps).status == "completed"


def test_one_wide_state_has_only_its_own_limit(make_engine, steps):
    assert run(limited(make_engine, 2), each([1, 2, 3]), steps).status == "completed"


def test_a_recursion_that_fans_out_is_stopped(engine, make_engine):
    strict = limited(make_engine, 20)
    assert run(strict, each([1, 2], {"call": "p"})).error.type == "TreeTooLarge"
    assert engine.instances(branches=True).count() < 100
    assert limited(make_engine, 100).resume("i").error.type == "TreeTooLarge"
    assert 100 < engine.instances(branches=True).count() < 300
    strict.cancel("i")
    strict.run_until_idle()
    assert where(engine) == "cancelled fan"


def test_a_call_in_each_branch_tells_the_root_nothing(engine, monkeypatch):
    engine.register({"name": "child", **waits_for("go")})
    statements = record_statements(engine, monkeypatch)
    launch(engine, each([1, 2], {"call": "child"}))
    assert engine.instances(branches=True).count() == 5
    assert [sql for sql, _ in statements if "INSERT INTO fsm_branch_messages" in sql] == []

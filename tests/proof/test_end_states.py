"""An instance can stay in its end state. No cancel that reaches it there may break `undone_if_cancelled`."""

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.testing import run_for
from tests.proof.proving import STEPS, holds, table

UNDONE = "{state: charge, undone_if_cancelled: true}"
STUCK = "charge: {run: work, undo: undo, next: %s}\nend: {end: completed, require: input.ok, %s}"
SETTLES_THERE = STUCK % ("end", "settle: true")
SETTLES_BEFORE = STUCK % ("ship", "") + "\nship: {settle: true, cancellable: false, next: end}"


@pytest.mark.parametrize("states", [SETTLES_THERE, SETTLES_BEFORE])
def test_a_person_s_cancel_needs_force(engine, states):
    engine.register(table(states, UNDONE), STEPS)
    engine.start("p", {"ok": False}, id="i")
    engine.run_until_idle()
    with pytest.raises(InvalidTransition, match="not cancellable"):
        engine.cancel("i")
    engine.cancel("i", force=True)
    assert [each.detail["invariants"] for each in engine.history("i") if each.trigger == "cancel"] == [["rule"]]


@pytest.mark.parametrize(
    ("states", "invariants", "status"),
    [
        (SETTLES_THERE, [UNDONE], "error"),
        (SETTLES_BEFORE, [UNDONE], "error"),
        (SETTLES_THERE, [], "cancelled"),
        (STUCK % ("end", ""), [UNDONE], "cancelled"),
    ],
)
def test_a_caller_s_cancel_stays_pending_only_if_it_would_break_the_rule(engine, states, invariants, status):
    engine.register(table(states, *invariants), STEPS)
    engine.register(table("c: {call: p, input: {ok: false}, catch: {any: done}, next: done}", name="top"), STEPS)
    engine.start("top", id="i")
    engine.run_until_idle()
    [child] = engine.instances(parent="i")
    assert child.status == status
    if status == "error":
        engine.repair(child.id, input={"ok": True})
        engine.resume(child.id)
        engine.run_until_idle()
        assert [engine.get(id).status for id in (child.id, "i")] == ["completed", "completed"]


def test_the_end_of_a_branch_is_shielded_too():
    branch = "{states: {charge: {run: work, cancellable: false, next: done}}}"
    assert holds(f"a: {{parallel: {{x: {branch}}}, cancellable: false, next: done}}", UNDONE)


@pytest.mark.parametrize("invariants", [[], [UNDONE]])
@pytest.mark.parametrize("deadline", ["5d", "{delay: 5d, to: done}"])
def test_the_deadline_spares_one_that_only_waits_for_a_dismissed_branch(engine, deadline, invariants):
    states = """
        charge: {run: work, undo: undo, next: a}
        a:
          parallel: {x: {states: {w: {cancellable: false, after: {delay: 10d, to: done}}}}}
          on: {skip: done}
          next: done
        done: {end: completed, settle: true}"""
    engine.register(table(states, *invariants, deadline=deadline), STEPS)
    engine.start("p", id="i")
    engine.run_until_idle()
    engine.fire("i", "skip")
    run_for(engine, "20d")
    assert (engine.get("i").status, [each for each in engine.history("i") if each.trigger == "cancel"]) == (
        "completed",
        [],
    )

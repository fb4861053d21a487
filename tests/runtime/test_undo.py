"""Cancelling, and the undos that follow."""

import pytest

from fsm_engine.testing import run_for
from tests.support.processes import Declined, Gate, Script, in_flight, launch, run, where


def chain(**overrides):
    states = {
        "a": {"run": "work", "args": {"n": 1, "extra": 0}, "undo": "undo", "next": "b"},
        "b": {"run": "work", "args": {"n": 2}, "undo": "undo", "next": "c"},
        "c": {"run": "work", "args": {"n": 3}, "undo": "undo", "on": {"go": "done"}},
    }
    return {name: state | overrides.get(name, {}) for name, state in states.items()}


def undone(undo):
    return [ctx.state for ctx in undo.calls]


def test_undos_run_newest_first_with_their_arguments_and_results(engine):
    seen = []

    def undo(ctx, n):
        seen.append((n, ctx.result))

    run(engine, chain(), {"work": Script("A", "B", "C"), "undo": undo})
    engine.cancel("i")
    assert where(engine) == "running/undoing c"
    engine.run_until_idle()
    assert (where(engine), seen) == ("cancelled c", [(3, "C"), (2, "B"), (1, "A")])
    checkpoints = engine.checkpoints("i")
    assert [(each.kind, each.state) for each in checkpoints[3:]] == [("undo", "c"), ("undo", "b"), ("undo", "a")]
    assert len({each.idempotency_key for each in checkpoints}) == 6
    assert engine.get("i").steps == {"a": "A", "b": "B", "c": "C"}


def test_an_end_that_is_cancelled_undoes(engine):
    undo = Script()
    states = chain(c={"next": "no"}) | {"no": {"end": "cancelled", "output": "sorry"}}
    finished = run(engine, states, {"work": Script(), "undo": undo})
    assert (finished.status, finished.output, undone(undo)) == ("cancelled", "sorry", ["c", "b", "a"])


def test_settle_drops_the_undos_owed_so_far(engine):
    undo = Script()
    run(engine, chain(c={"settle": True}), {"work": Script(), "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert undone(undo) == ["c"]


def test_cancel_without_undo_is_immediate(engine):
    run(engine, chain(), {"work": Script(), "undo": Script()})
    assert engine.cancel("i", undo=False).status == "cancelled"


def test_a_cancel_stops_the_timers(engine):
    states = chain(c={"after": {"delay": "1s", "to": "done"}})
    run(engine, states, {"work": Script(), "undo": Script(OSError(), OSError(), None)}, deadline="2s")
    engine.cancel("i")
    run_for(engine, "1h")
    assert where(engine) == "cancelled c"


@pytest.mark.parametrize(("undo_too", "expected"), [(True, ["c", "b", "a"]), (False, [])])
def test_a_cancel_waits_for_the_attempt_in_flight(engine, undo_too, expected):
    gate, undo = Gate("C"), Script()
    launch(engine, chain(), {"work": Script("A", "B", gate), "undo": undo})
    with in_flight(engine, gate):
        accepted = engine.cancel("i", undo=undo_too)
        assert (accepted.status, engine.cancel("i")) == ("running", accepted)
    assert (where(engine), undone(undo), engine.get("i").steps["c"]) == ("cancelled c", expected, "C")


@pytest.mark.parametrize(
    ("error", "even_if_failed", "expected"),
    [(OSError(), True, ["c", "b", "a"]), (OSError(), False, ["b", "a"]), (Declined(), True, ["b", "a"])],
)
@pytest.mark.parametrize("is_in_flight", [False, True])
def test_a_visit_in_doubt_is_undone_only_if_asked(engine, error, even_if_failed, expected, is_in_flight):
    def fail(ctx):
        if is_in_flight:
            engine.cancel("i")
        raise error

    work, undo = Script("A", "B", fail), Script()
    run(engine, chain(c={"undo": {"run": "undo", "even_if_failed": even_if_failed}}), {"work": work, "undo": undo})
    engine.cancel("i")
    run_for(engine, "1h")
    assert (where(engine), undone(undo), work.count) == ("cancelled c", expected, 3)
    assert expected[0] != "c" or (undo.calls[0].result, undo.calls[0].args) == (None, {"n": 3})


def test_a_visit_left_in_doubt_by_a_catch_is_undone_later(engine):
    undo = Script()
    doubtful = {"retry": False, "catch": {"any": "b"}, "undo": {"run": "undo", "even_if_failed": True}}
    run(engine, chain(a=doubtful), {"work": Script(OSError(), "B", "C"), "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert [(ctx.args["n"], ctx.result) for ctx in undo.calls] == [(3, "C"), (2, "B"), (1, None)]


@pytest.mark.parametrize(("resume", "expected"), [({}, "cbbba"), ({"result": "by hand"}, "cbba")])
def test_a_failed_undo_is_an_error_that_resume_goes_on_from(engine, resume, expected):
    undo = Script(None, OSError(), OSError("still down"), None)
    run(engine, chain(b={"undo": {"run": "undo", "retry": {"attempts": 2}}}), {"work": Script(), "undo": undo})
    engine.cancel("i")
    run_for(engine, "1h")
    assert (where(engine), engine.get("i").error.message) == ("error c", "still down")
    engine.resume("i", **resume)
    engine.run_until_idle()
    assert (where(engine), "".join(undone(undo)), len(set(undo.keys))) == ("cancelled c", expected, 3)

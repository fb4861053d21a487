"""`call`: a branch with a process of its own."""

import pytest

from fsm_engine import InvalidInput, Limits
from tests.support.processes import DONE, Declined, Script, launch, run, where
from tests.support.trees import WORK, both, branches, ids, statuses

CALL = {"a": {"call": "child", "input": {"n": "=input.n"}, "next": "done"}}


def child(engine, first, steps=None, **top):
    states = {"first": first, "done": {**DONE, "output": "=input.n * 2"}}
    definition = {"name": "child", "input": {"n": "int"}, "initial": "first", "states": states, **top}
    engine.register(definition, steps or {})


def test_the_child_has_its_own_input_and_its_output_is_the_result(engine):
    child(engine, {"run": "work", "next": "done"}, {"work": Script()})
    assert run(engine, CALL, given={"n": "21"}).steps == {"a": 42}
    [called] = branches(engine)
    assert (called.process, called.input, called.parent_id) == ("child", {"n": 21}, "i")
    assert [each.id for each in engine.instances()] == ["i"]


def test_a_process_may_call_itself(engine):
    states = {
        "choose": {"next": [{"when": "input.n > 1", "to": "deeper"}, {"to": "one"}]},
        "deeper": {"call": "p", "input": {"n": "=input.n - 1"}, "next": "done"},
        "one": {**DONE, "output": 1},
        "done": {**DONE, "output": "=input.n * steps.deeper"},
    }
    assert launch(engine, states, given={"n": 6}).output == 720


def test_the_parent_catches_the_childs_error(engine):
    child(engine, {"run": "work", "next": "done"}, {"work": Script(Declined("no"))})
    done = run(engine, {"a": {**CALL["a"], "catch": {"Declined": "lost"}}, "lost": DONE}, given={"n": 1})
    assert (done.state, statuses(engine)) == ("lost", ["cancelled"])


def test_a_completed_childs_undo_runs_in_the_parents_log_with_the_childs_code(engine):
    its_undo, other = Script(), Script()
    child(engine, {**WORK, "next": "done"}, {"work": Script("made"), "undo": its_undo})
    states = {"a": {**CALL["a"], "next": "b"}, "b": {"run": "undo", "on": {"go": "done"}}}
    run(engine, states, {"undo": other}, {"n": "1"})
    engine.cancel("i")
    engine.run_until_idle()
    assert [(ctx.result, ctx.input, ctx.instance_id) for ctx in its_undo.calls] == [
        ("made", {"n": 1}, *ids(engine))
    ]
    assert (where(engine), statuses(engine), other.count) == ("cancelled b", ["completed"], 1)
    assert engine.checkpoints("i")[-1].kind == "undo"


def test_an_event_sent_to_the_parent_reaches_the_child_typed_by_the_childs_fields(engine):
    child(engine, {"on": {"go": {"to": "done", "set": {"n": "=event.data.n"}}}}, events={"go": {"n": "int"}})
    launch(engine, {"wait": {"on": {"begin": "a"}}, **CALL}, given={"n": 1})
    assert engine.send("i", "go", {"n": "7"}).outcome == "kept"
    assert (engine.fire("i", "begin").status, branches(engine)[0].vars) == ("completed", {"n": 7})


def test_a_detached_child_lives_its_own_life(engine):
    child(engine, {"on": {"go": "done"}})
    launch(engine, {"a": {**CALL["a"], "detach": True, "next": "b"}, "b": {"on": {"go": "done"}}}, given={"n": 1})
    [id] = ids(engine)
    assert (where(engine), engine.get("i").steps) == ("paused/waiting b", {"a": {"id": id}})
    engine.pause("i")
    engine.cancel("i")
    assert (where(engine, id), [each.id for each in engine.instances(process="child")]) == (
        "paused/waiting first",
        [id],
    )
    assert engine.prune("0s") == 1
    assert engine.fire(id, "go").output == 2


def test_events_reach_a_running_child_of_an_older_revision(engine):
    child(engine, {"run": "work", "on": {"paid": "done"}}, {"work": Script()}, events={"paid": {"n": "int"}})
    launch(engine, CALL, given={"n": 1})
    engine.start("p", {"n": 1}, id="j")
    child(engine, {"run": "work", "on": {"paid": "done"}}, events={"paid": {"new": {"type": "int", "default": 0}}})
    assert engine.send("i", "paid", {"n": 1}).outcome == "kept"
    child(engine, {"on": {"settled": "done"}})
    engine.run_until_idle()
    assert engine.send("j", "paid", {"n": 1}).outcome == "applied"
    assert (where(engine), where(engine, "j")) == ("completed done", "completed done")


def test_an_event_that_does_not_fit_the_first_child_goes_to_the_second(engine):
    for name, field in ("one", "x"), ("two", "y"):
        states = {"wait": {"on": {"go": "done"}}, "done": DONE}
        engine.register({"name": name, "initial": "wait", "states": states, "events": {"go": {field: "int"}}})
    launch(engine, both({"a": {"call": "one"}, "b": {"call": "two"}}))
    with pytest.raises(InvalidInput, match="unknown field"):
        engine.fire("i", "go", {"z": 1})
    engine.fire("i", "go", {"y": 1})
    assert statuses(engine) == ["paused/children", "completed"]


@pytest.mark.parametrize(("work", "errors"), [({"run": "work"}, []), ({}, ["TooDeep"])])
def test_a_process_that_does_some_work_may_hand_on_to_itself_for_ever(make_engine, work, errors):
    engine = make_engine(limits=Limits(depth=3))
    states = {
        "first": {**work, "next": [{"when": "input.n < 6", "to": "again"}, {"to": "done"}]},
        "again": {"call": "p", "input": {"n": "=input.n + 1"}, "detach": True, "next": "done"},
    }
    run(engine, states, {"work": Script()}, {"n": 0})
    assert [each.error.type for each in engine.instances() if each.status != "completed"] == errors

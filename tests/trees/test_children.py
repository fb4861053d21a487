"""`call`: a branch with a process of its own."""

from tests.support.processes import DONE, Declined, Script, launch, run, where
from tests.support.trees import WORK, branches, ids, standing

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
    assert (done.state, standing(engine)) == ("lost", ["cancelled"])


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
    assert (where(engine), standing(engine), other.count) == ("cancelled b", ["completed"], 1)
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

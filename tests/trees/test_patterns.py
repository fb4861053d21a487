"""The control-flow patterns that docs/how-to/branches.md claims: one test for each, named by its number."""

import re
import threading
from pathlib import Path

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.testing import run_for
from tests.support.processes import DONE, PATIENCE, Script, launch, register, run, where
from tests.support.trees import WORK, both, branches, each, ids, items, statuses, waits_for


@pytest.fixture
def url(tmp_path):
    """What the format can say does not depend on the database."""
    return f"sqlite:///{tmp_path / 'fsm.db'}"


@pytest.fixture
def work():
    return Script()


def then(state):
    return {"run": "work", "next": state}


def states_run(work):
    return [ctx.state for ctx in work.calls]


def test_the_table_and_the_tests_agree():
    page = (Path(__file__).parents[2] / "docs/how-to/branches.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| (.+?) \| (yes|partly|no) \|", page, re.MULTILINE)
    assert [int(number) for number, _, _ in rows] == list(range(1, 21))
    claimed = {
        "_".join(["test", number, *re.findall(r"\w+", name.lower()), *(["partly"] if verdict == "partly" else [])])
        for number, name, verdict in rows
        if verdict != "no"
    }
    assert {name for name in globals() if re.match(r"test_\d", name)} == claimed


def test_1_sequence(engine, work):
    run(engine, {"a": then("b"), "b": then("done")}, {"work": work})
    assert states_run(work) == ["a", "b"]


def test_2_parallel_split(engine):
    together = threading.Barrier(2)
    work = Script(lambda ctx: together.wait(PATIENCE))
    assert run(engine, both({"a": {"run": "work"}, "b": {"run": "work"}}), {"work": work}).status == "completed"


def test_3_synchronization(engine):
    launch(engine, both({"a": waits_for("a"), "b": waits_for("b")}))
    assert [engine.fire("i", event).state for event in "ba"] == ["fan", "done"]


def test_4_exclusive_choice(engine, work):
    rows = [{"when": "input.n > 9", "to": "large"}, {"when": "input.n > 0", "to": "small"}, {"to": "done"}]
    run(engine, {"pick": {"next": rows}, "large": then("done"), "small": then("done")}, {"work": work}, {"n": 10})
    assert states_run(work) == ["large"]


def test_5_simple_merge(engine, work):
    states = {
        "pick": {"on": {"a": "a", "b": "b"}},
        "a": then("merged"),
        "b": then("merged"),
        "merged": then("done"),
    }
    register(engine, states, {"work": work})
    for event in "ab":
        engine.fire(engine.start("p").id, event)
        engine.run_until_idle()
    assert states_run(work) == ["a", "merged", "b", "merged"]


def test_6_multi_choice(engine, work):
    fan = both({name: {"run": "work", "when": f"{name!r} in input.wanted"} for name in "abc"})
    run(engine, fan, {"work": work}, {"wanted": ["a", "c"]})
    assert sorted(states_run(work)) == ["a", "c"]


def test_7_synchronizing_merge(engine):
    fan = both({name: {**waits_for(name), "when": f"{name!r} in input.wanted"} for name in "abc"})
    launch(engine, fan, given={"wanted": ["a", "c"]})
    assert [engine.fire("i", event).state for event in "ac"] == ["fan", "done"]


def test_9_discriminator_partly(engine):
    launch(engine, both({"a": waits_for("a"), "b": waits_for("b")}, join="any"))
    assert (engine.fire("i", "b").state, statuses(engine)) == ("done", ["cancelled", "completed"])


def test_10_arbitrary_cycles(engine):
    # One loop with two ways in and two ways out.
    states = {
        "start": {"on": {"a": "a", "b": "b"}},
        "a": {"on": {"b": "b", "stop": "done"}},
        "b": {"on": {"a": "a", "stop": "done"}},
    }
    register(engine, states)
    for path in "aba", "bab":
        id = engine.start("p").id
        assert [engine.fire(id, event).state for event in [*path, "stop"]] == [*path, "done"]


def test_12_multiple_instances_without_synchronization(engine):
    engine.register({"name": "child", **waits_for("go"), "vars": {"out": None}})
    assert launch(engine, each([1, 2, 3], {"call": "child", "detach": True})).status == "completed"
    assert engine.instances(process="child", reason="waiting").count() == 3


def test_13_multiple_instances_known_at_design_time(engine):
    launch(engine, each([1, 2, 3], waits_for("go")))
    assert [engine.fire("i", "go").state for _ in range(3)] == ["fan", "fan", "done"]


def test_14_multiple_instances_known_at_run_time(engine, work):
    states = {"find": {"run": "find", "next": "fan"}, **each("=steps.find", {"run": "work"})}
    done = run(engine, states, {"find": Script(["a", "b"]), "work": work})
    assert (done.status, sorted(items(work))) == ("completed", ["a", "b"])


def test_15_multiple_instances_not_known_in_advance_partly(engine):
    fan = both({"work": waits_for("finish"), "more": {"call": "p"}})
    launch(engine, {"open": {"on": {"add": "fan", "close": "done"}}, **fan})
    for event in "add", "add", "finish", "add", "close", "finish":
        assert engine.fire("i", event).state == "fan"
    assert engine.fire("i", "finish").state == "done"


def test_16_deferred_choice(engine):
    waiting = {"on": {"a": "a", "b": "b"}, "after": {"delay": "1h", "to": "done"}}
    launch(engine, {"wait": waiting, "a": DONE, "b": DONE})
    engine.fire("i", "b")
    with pytest.raises(InvalidTransition):
        engine.fire("i", "a")
    run_for(engine, "2h")
    assert where(engine) == "completed b"


def test_17_interleaved_parallel_routing_partly(engine):
    launch(engine, each("=input.order", waits_for("go"), max_parallel=1), given={"order": ["b", "a"]})
    for item in "ba":
        assert [branch.item for branch in branches(engine) if branch.status == "paused"] == [item]
        engine.fire("i", "go")


def test_18_milestone_partly(engine):
    states = {
        "early": {"on": {"reach": "milestone"}},
        "milestone": {"on": {"amend": {"set": {"amended": True}}, "leave": "late"}},
        "late": {"on": {"finish": "done"}},
    }
    launch(engine, states)
    with pytest.raises(InvalidTransition):
        engine.fire("i", "amend")
    engine.fire("i", "reach")
    assert engine.fire("i", "amend").vars == {"amended": True}
    engine.fire("i", "leave")
    with pytest.raises(InvalidTransition):
        engine.fire("i", "amend")


def test_19_cancel_activity(engine, work):
    launch(engine, {"a": {**then("b"), "on": {"withdraw": "b"}}, "b": then("done")}, {"work": work})
    engine.fire("i", "withdraw")
    engine.run_until_idle()
    assert (where(engine), states_run(work)) == ("completed done", ["b"])


def test_20_cancel_case(engine, work):
    undo = Script()
    run(engine, each([1, 2], waits_for("go", **WORK)), {"work": work, "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert [engine.get(id).status for id in ["i", *ids(engine)]] == ["cancelled"] * 3
    assert sorted(items(undo)) == [1, 2]

"""Pause, cancel and undo through a whole tree."""

import pytest

from fsm_engine import InvalidInput, InvalidTransition
from fsm_engine.testing import run_for
from tests.support.processes import Declined, Gate, Script, in_flight, launch, run, where
from tests.support.trees import WORK, by_item, each, ids, items, machine, statuses, waits_for

NESTED = each([["a", "b"], ["c"]], {"for_each": "=item", "do": waits_for("go", **WORK)})


def all_statuses(engine):
    return {where(engine, instance.id).split()[0] for instance in engine.instances(branches=True)}


def test_pause_holds_every_descendant_and_resume_lifts_only_its_own_holds(engine):
    work = Script()
    launch(engine, NESTED, {"work": work, "undo": Script()})
    first, second = ids(engine)
    engine.pause(first)
    engine.pause("i")
    engine.run_until_idle()
    assert (all_statuses(engine), work.count) == ({"paused/operator"}, 0)
    with pytest.raises(InvalidTransition, match="held through 'i', so resume that one"):
        engine.resume(second)
    engine.resume("i")
    engine.run_until_idle()
    assert (statuses(engine), items(work)) == (["paused/operator", "paused/children"], ["c"])
    engine.resume(first)
    engine.run_until_idle()
    assert work.count == 3


def test_a_branch_that_ends_under_a_hold_is_counted_after_it(engine):
    gate = Gate("made")
    launch(engine, each([1, 2], {"run": "work"}, max_parallel=1), {"work": gate})
    with in_flight(engine, gate):
        engine.pause("i")
    assert (where(engine), statuses(engine)) == ("paused/operator fan", ["paused/operator"])
    engine.resume("i")
    engine.run_until_idle()
    assert engine.get("i").steps == {"fan": ["made", "made"]}


def test_cancel_undoes_live_branches_then_completed_ones_then_what_came_before(engine):
    undo = Script()
    run(engine, {"before": {**WORK, "next": "fan"}, **NESTED}, {"work": by_item(), "undo": undo})
    for _ in "ab":
        engine.fire("i", "go")
    assert engine.cancel("i").reason == "undoing"
    engine.run_until_idle()
    assert (items(undo)[0], sorted(items(undo)[1:3]), items(undo)[3:]) == ("c", ["a", "b"], [None])
    assert (where(engine), statuses(engine)) == ("cancelled fan", ["completed", "cancelled"])
    assert [each.kind for each in engine.checkpoints("i")] == ["run", "undo", "undo", "undo"]


def test_a_later_cancel_undoes_the_branches_of_a_past_join_newest_first(engine):
    undo = Script()
    states = each(["a", "b", "c"], max_parallel=1, next="after") | {"after": {**WORK, "on": {"go": "done"}}}
    run(engine, states, {"work": by_item(), "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert [ctx.result for ctx in undo.calls] == [None, "c", "b", "a"]
    assert len(set(undo.keys)) == 4


@pytest.mark.parametrize("settled_in", ["the parent", "the branch"])
def test_settle_drops_the_undos_of_branches(engine, settled_in):
    undo = Script()
    do = machine(a={**WORK, "next": "b"}, b={"settle": settled_in == "the branch", "next": "done"})
    states = each([1, 2], do, next="after") | {
        "after": {"settle": settled_in == "the parent", "on": {"go": "done"}}
    }
    run(engine, states, {"work": Script(), "undo": undo})
    assert (engine.cancel("i").status, undo.count) == ("cancelled", 0)


def test_cancel_without_undo_reaches_every_descendant(engine):
    undo = Script()
    run(engine, NESTED, {"work": Script(), "undo": undo})
    engine.fire("i", "go")
    assert engine.cancel("i", undo=False).status == "cancelled"
    engine.run_until_idle()
    assert (all_statuses(engine), undo.count) == ({"cancelled", "completed"}, 0)


def test_cancel_reaches_held_and_failed_branches_and_starts_no_more(engine):
    do = waits_for("go", run="work")
    run(engine, each(["a", "b", "c"], do, max_parallel=1), {"work": by_item(a=[Declined("no")])})
    engine.pause("i")
    assert (engine.cancel("i").status, statuses(engine)) == ("cancelled", ["cancelled", "cancelled"])


def test_a_step_in_flight_hears_of_its_ancestors_cancel(engine):
    gate = Gate()

    def work(ctx):
        gate(ctx)
        while not ctx.cancelled:
            gate.opened.wait()

    launch(engine, each([[1]], {"for_each": "=item", "do": {"run": "work", "timeout": "1m"}}), {"work": work})
    with in_flight(engine, gate):
        engine.cancel("i")
    assert all_statuses(engine) == {"cancelled"}


@pytest.mark.parametrize("resumed", ["the root", "the branch"])
def test_a_branchs_failed_undo_shows_at_the_root_and_either_can_be_resumed(engine, resumed):
    undo = by_item(c=[Declined("no"), None])
    run(engine, NESTED, {"work": Script(), "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert (where(engine), engine.get("i").error.type) == ("error fan", "Declined")
    engine.resume("i" if resumed == "the root" else ids(engine, ids(engine)[1])[0])
    engine.run_until_idle()
    assert (all_statuses(engine), sorted(items(undo))) == ({"cancelled"}, list("abcc"))


def test_a_completed_branchs_undo_may_be_recorded_as_done_by_hand(engine):
    undo = Script(Declined("no"))
    states = each([1], next="after") | {"after": {"on": {"go": "done"}}}
    run(engine, states, {"work": Script(), "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert (engine.resume("i", result="refunded").status, undo.count) == ("cancelled", 1)


def test_repair_moves_a_parent_past_its_branches_and_cancels_them(engine):
    run(engine, each(["a", "b"], {"run": "work"}), {"work": by_item(a=[Declined("no")])})
    engine.repair("i", goto="done")
    assert (engine.resume("i").status, statuses(engine)) == ("completed", ["cancelled", "completed"])


def test_a_branch_is_repaired_by_its_own_id(engine):
    do = {"run": "work", "args": {"n": "=10 // vars.n"}}
    run(engine, each([1], do), {"work": lambda n: n}, vars={"n": 0})
    engine.repair(ids(engine)[0], vars={"n": 5})
    engine.resume("i")
    engine.run_until_idle()
    assert (engine.get("i").steps, engine.get("i").vars) == ({"fan": [2]}, {"n": 0})


def test_a_branchs_item_can_be_repaired_and_its_new_arguments_get_a_new_key(engine):
    work = Script(lambda ctx: ctx.args["row"] if ctx.item != "bad" else Script(Declined("no"))(ctx))
    run(engine, each(["a", "bad"], {"run": "work", "args": {"row": "=item"}}), {"work": work})
    with pytest.raises(InvalidInput, match="only a branch of a `for_each` has one"):
        engine.repair("i", item="b")
    assert engine.repair(ids(engine)[1], item="b").item == "b"
    engine.resume("i")
    engine.run_until_idle()
    assert (engine.get("i").steps, work.count, len(set(work.keys))) == ({"fan": ["a", "b"]}, 3, 3)


def test_a_parents_repair_gives_new_items_to_the_branches_that_start_after_it(engine):
    do = machine(wait={"on": {"go": {"to": "done", "set": {"out": "=item"}}}})
    launch(engine, each("=input.rows", do, max_parallel=1), given={"rows": ["a", "b"]})
    engine.pause("i")
    engine.repair("i", input={"rows": ["A", "B"]})
    engine.resume("i")
    engine.fire("i", "go")
    assert engine.fire("i", "go").steps == {"fan": ["a", "B"]}


@pytest.mark.parametrize(
    "do",
    [machine(a={**WORK, "after": {"delay": "1h", "to": "done"}}), waits_for("go", **WORK)],
    ids=["completed late", "unfinished"],
)
def test_cancel_without_undo_ends_a_parent_whose_losers_undo_failed(engine, do):
    run(engine, each(["a", "b"], do, join="any"), {"work": Script(), "undo": Script(Declined("no"))})
    if engine.allowed_events("i"):
        engine.fire("i", "go")
    run_for(engine, "2h")
    assert where(engine) == "error fan"
    assert engine.cancel("i", undo=False).status == "cancelled"

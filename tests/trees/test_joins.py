"""What each kind of fan gives its branches, and what its join comes to."""

import threading
from decimal import Decimal

import pytest

from fsm_engine import InvalidTransition, RetryAfter
from fsm_engine.testing import run_for
from tests.support.processes import DONE, PATIENCE, Declined, Gate, Script, in_flight, launch, run, triggers, where
from tests.support.sql import record_statements
from tests.support.trees import WORK, both, branches, by_item, each, ids, items, machine, statuses, waits_for


def test_parallel_gives_each_branchs_output_by_name_and_leaves_out_those_whose_when_is_false(engine):
    fan = both(
        {
            "price": {"run": "price"},
            "skipped": {"run": "price", "when": "input.n > 1"},
            "stock": machine(count={"next": {"to": "done", "set": {"out": "=input.n + 1"}}}),
        }
    )
    done = run(engine, fan, {"price": Script(Decimal("1.50"))}, {"n": 1})
    assert (done.status, done.steps) == ("completed", {"fan": {"price": Decimal("1.50"), "stock": 2}})
    assert [(each.branch, each.parent_id, each.status) for each in branches(engine)] == [
        ("price", "i", "completed"),
        ("stock", "i", "completed"),
    ]
    assert [each.id for each in engine.instances()] == ["i"]
    assert engine.context_at("i", done.version)["steps"] == done.steps


def test_for_each_gives_a_list_in_input_order_whatever_order_they_end_in(engine):
    work, undo = by_item(a=[RetryAfter("1h"), "late"]), Script()
    launch(engine, each("=input.rows"), {"work": work, "undo": undo}, {"rows": ["a", "b", "c"]})
    engine.run_until_idle()
    counts = engine.get("i").branches
    assert (where(engine), counts.completed, counts.total) == ("paused/children fan", 2, 3)
    run_for(engine, "2h")
    assert engine.get("i").steps == {"fan": ["late", "b", "c"]}
    assert {(ctx.item, ctx.index) for ctx in work.calls} == {("a", 0), ("b", 1), ("c", 2)}
    assert (len(set(work.keys)), undo.count) == (3, 0)


@pytest.mark.parametrize("fan", [each([]), both({"a": {**WORK, "when": "false"}})])
def test_no_branches_complete_at_once(engine, fan):
    done = launch(engine, fan, {"work": Script(), "undo": Script()})
    assert (done.status, len(done.steps["fan"])) == ("completed", 0)


def test_a_branch_reads_its_parent_as_it_was_when_it_began_and_keeps_what_it_sets(engine):
    do = machine(wait={"on": {"go": {"to": "done", "set": {"n": "=vars.n + 1", "out": "=[vars.n, steps.a]"}}}})
    bump = {"bump": {"set": {"n": "=vars.n + 10"}}}
    states = {"a": {"run": "work", "next": "fan"}, **each([0, 1], do, max_parallel=1, on=bump)}
    run(engine, states, {"work": Script("A")}, vars={"n": 0})
    for event in "bump", "go", "bump", "go":
        engine.fire("i", event)
    done = engine.get("i")
    assert (done.steps["fan"], done.vars) == ([[0, "A"], [10, "A"]], {"n": 20})


def test_no_more_than_max_parallel_are_live(engine):
    launch(engine, each([1, 2, 3, 4, 5], waits_for("go"), max_parallel=2))
    for ended in range(5):
        assert statuses(engine) == ["completed"] * ended + ["paused/waiting"] * min(2, 5 - ended)
        engine.fire("i", "go")
    assert where(engine) == "completed done"


def test_branches_run_at_the_same_time(engine):
    everyone = threading.Barrier(3)
    work = Script(lambda ctx: everyone.wait(PATIENCE))
    assert sorted(run(engine, each([1, 2, 3], {"run": "work"}), {"work": work}).steps["fan"]) == [0, 1, 2]


def test_fans_nest_and_an_inner_branch_sees_the_nearest_item(engine):
    inner = {"for_each": "=item", "do": {"parallel": {"x": {"run": "work", "args": {"n": "=item * 10 + index"}}}}}
    done = run(engine, each([[1, 2], [], [3]], inner), {"work": lambda n: n})
    assert done.steps["fan"] == [[{"x": 10}, {"x": 21}], [], [{"x": 30}]]
    assert engine.instances(branches=True).count() == 1 + 3 + 3 + 3


def test_more_branches_than_one_decision_starts(engine):
    done = run(engine, each(list(range(250)), {"run": "work"}, max_parallel=250), {"work": lambda ctx: ctx.item})
    assert done.steps["fan"] == list(range(250))


def test_a_finishing_branch_does_not_rewrite_its_parents_context(engine, monkeypatch):
    big = "x" * 100_000
    launch(engine, each(list(range(20)), {"run": "work"}, max_parallel=2), {"work": Script()}, {"big": big})
    statements = record_statements(engine, monkeypatch)
    engine.run_until_idle()
    assert len(statements) > 100
    assert [statement for statement, values in statements if big in repr(values)] == []
    assert where(engine) == "completed done"


def test_each_visit_has_branches_and_keys_of_its_own(engine):
    work, again = Script(), [{"when": "vars.n < 1", "to": "fan", "set": {"n": "=vars.n + 1"}}, {"to": "done"}]
    run(engine, each([1, 2], {"run": "work"}, next=again), {"work": work}, vars={"n": 0})
    assert (len(set(work.keys)), len(ids(engine)), len(engine.checkpoints("i"))) == (4, 4, 2)


def test_with_no_next_it_joins_and_then_waits(engine):
    states = {"fan": {"for_each": [1], "do": waits_for("go"), "on": {"close": "done"}}}
    launch(engine, states)
    assert engine.send("i", "close").outcome == "kept"
    assert (engine.fire("i", "go").status, engine.get("i").steps) == ("completed", {"fan": [None]})


class TestLosers:
    def test_the_unfinished_are_cancelled_and_undone_before_the_parent_moves_on(self, engine):
        seen = []
        undo = Script(lambda ctx: seen.append((ctx.item, ctx.result, engine.get("i").state)))
        run(engine, each(["a", "b", "c"], waits_for("go", **WORK), join="any"), {"work": by_item(), "undo": undo})
        engine.fire(ids(engine)[1], "go")
        assert where(engine) == "paused/children fan"
        engine.run_until_idle()
        assert statuses(engine) == ["cancelled", "completed", "cancelled"]
        assert (where(engine), sorted(seen)) == ("completed done", [("a", "a", "fan"), ("c", "c", "fan")])

    def test_exactly_the_first_count_and_the_parent_undoes_those_that_completed_late(self, engine):
        do = machine(a={**WORK, "next": "wait"}, wait={"after": {"delay": "1h", "to": "done", "set": {"out": 1}}})
        undo = Script()
        run(engine, each(["a", "b", "c", "d"], do, join=2), {"work": by_item(), "undo": undo})
        run_for(engine, "2h")
        result = engine.get("i").steps["fan"]
        assert (statuses(engine), result.count(1), result.count(None)) == (["completed"] * 4, 2, 2)
        assert sorted(items(undo)) == [item for item, counted in zip("abcd", result, strict=True) if not counted]
        assert [each.kind for each in engine.checkpoints("i")] == ["undo", "undo", "run"]

    def test_those_that_never_began_never_do(self, engine):
        work = by_item()
        done = run(engine, each(["a", "b", "c"], {"run": "work"}, join="any", max_parallel=1), {"work": work})
        assert (done.steps["fan"], items(work)) == (["a", None, None], ["a"])

    def test_an_attempt_in_flight_is_awaited_and_then_undone(self, engine):
        gate, undo = Gate("booked"), Script()
        launch(engine, both({"slow": WORK, "quick": waits_for("go")}, join="any"), {"work": gate, "undo": undo})
        with in_flight(engine, gate):
            engine.fire("i", "go")
            assert statuses(engine) == ["running/undoing", "completed"]
        assert (engine.get("i").steps, [ctx.result for ctx in undo.calls]) == (
            {"fan": {"quick": None}},
            ["booked"],
        )

    def test_a_failed_undo_blocks_the_parent_until_it_is_resumed(self, engine):
        undo = Script(Declined("no"), None)
        run(engine, each([1, 2], waits_for("go", **WORK), join="any"), {"work": Script(), "undo": undo})
        engine.fire("i", "go")
        engine.run_until_idle()
        assert (where(engine), engine.get("i").error.type) == ("error fan", "Declined")
        engine.resume("i")
        engine.run_until_idle()
        assert (where(engine), undo.count, len(set(undo.keys))) == ("completed done", 2, 1)

    def test_a_failed_branch_is_a_loser_like_any_other(self, engine):
        steps = {"work": Script(Declined("no")), "undo": Script()}
        run(engine, both({"bad": WORK, "good": waits_for("go")}, join="any"), steps)
        assert where(engine) == "paused/children fan"
        assert (engine.fire("i", "go").status, statuses(engine)) == ("completed", ["cancelled", "completed"])


class TestAJoinThatCannotBeMet:
    def test_catch_gets_the_first_failure_and_the_others_are_cancelled(self, engine):
        catch = {"PermanentError": {"to": "done", "set": {"why": "=error"}}}
        fan = both({"bad": {"run": "bad"}, "slow": waits_for("go", **WORK)}, catch=catch)
        work, undo = Script(), Script()
        done = run(engine, fan, {"bad": Script(Declined("no")), "work": work, "undo": undo})
        assert (done.status, done.vars) == ("completed", {"why": {"type": "Declined", "message": "no"}})
        assert (statuses(engine), undo.count) == (["cancelled", "cancelled"], work.count)

    def test_a_quorum_bears_failures_until_it_is_out_of_reach(self, engine):
        do = machine(wait={"on": {"yes": "done", "no": "refused"}}, refused={"end": "cancelled"})
        launch(engine, each([1, 2, 3], do, join=2, catch={"BranchCancelled": "lost"}) | {"lost": DONE})
        assert engine.fire("i", "no").state == "fan"
        assert engine.fire("i", "no").state == "lost"
        assert statuses(engine) == ["cancelled"] * 3

    def test_uncaught_the_others_go_on_and_resume_runs_only_the_failed(self, engine):
        work = by_item(a=[Declined("no"), "A"], c=[Declined("no"), "C"])
        run(engine, each(["a", "b", "c", "d"], {"run": "work"}, max_parallel=1), {"work": work})
        assert (where(engine), engine.get("i").error.type) == ("error fan", "Declined")
        assert statuses(engine) == ["error", "completed", "error", "completed"]
        engine.resume("i")
        engine.run_until_idle()
        assert (engine.get("i").steps["fan"], items(work)) == (["A", "b", "C", "d"], list("abcdac"))
        assert (len(set(work.keys)), triggers(engine).count("next")) == (4, 1)

    def test_a_resume_that_fails_again_is_an_error_again(self, engine):
        run(engine, each([1], {"run": "work"}), {"work": Script(Declined("first"), Declined("second"))})
        engine.resume("i")
        engine.run_until_idle()
        assert (where(engine), engine.get("i").error.message) == ("error fan", "second")

    def test_resume_reaches_the_failed_leaf_of_a_deep_tree(self, engine):
        work = by_item(b=[Declined("no"), "B"])
        run(engine, each([["a", "b"], ["c"]], {"for_each": "=item", "do": {"run": "work"}}), {"work": work})
        assert (where(engine), statuses(engine)) == ("error fan", ["error", "completed"])
        engine.resume("i")
        engine.run_until_idle()
        assert (engine.get("i").steps["fan"], work.count) == ([["a", "B"], ["c"]], 4)

    def test_only_force_replaces_a_cancelled_branch(self, engine):
        launch(engine, each([1, 2], waits_for("go")))
        engine.cancel(ids(engine)[0])
        assert engine.fire("i", "go").error.type == "BranchCancelled"
        with pytest.raises(InvalidTransition, match="was cancelled; resume with `force`"):
            engine.resume("i")
        engine.resume("i", force=True)
        assert statuses(engine) == ["cancelled", "completed", "paused/waiting"]
        assert engine.fire("i", "go").status == "completed"

    def test_a_branch_in_doubt_is_never_run_again_without_a_word(self, engine):
        work = by_item(a=[TimeoutError()], b=[Declined("no"), "B"])
        run(engine, each(["a", "b"], {"run": "work", "delivery": "at_most_once"}), {"work": work})
        engine.resume("i")
        engine.run_until_idle()
        assert (sorted(items(work)), engine.get("i").error.type) == (["a", "b", "b"], "OutcomeUnknown")
        for arguments, message in ({}, "cannot simply be resumed"), ({"result": 1}, "give the result to that one"):
            with pytest.raises(InvalidTransition, match=message):
                engine.resume("i", **arguments)
        engine.resume(ids(engine)[0], result="A")
        assert engine.resume("i").steps["fan"] == ["A", "B"]

    def test_a_result_stands_in_for_the_whole_state_once_no_branch_is_unfinished(self, engine):
        run(engine, each([1], {"run": "work"}), {"work": Script(Declined("no"))})
        engine.cancel(ids(engine)[0])
        done = engine.resume("i", result=["by hand"])
        assert (done.status, done.steps) == ("completed", {"fan": ["by hand"]})

    def test_force_does_not_cover_a_doubt_that_arose_after_it(self, engine, clock):
        do = machine(pay={"run": "pay", "delivery": "at_most_once", "on": {"ok": "done"}})
        pay = by_item(a=[OSError(), None], b=[Declined("no"), OSError(), None])
        run(engine, each(["a", "b"], do, max_parallel=1), {"pay": pay})
        a, b = ids(engine)
        engine.resume("i", force=True)
        clock.advance("1s")
        engine.resume(b)
        engine.run_until_idle()
        engine.fire(a, "ok")
        engine.run_until_idle()
        assert (items(pay).count("b"), engine.get(b).error.type) == (2, "OutcomeUnknown")

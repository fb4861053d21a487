from datetime import timedelta
from decimal import Decimal

import pytest

from fsm_engine import BulkResult, InvalidInput, NotFound
from fsm_engine.definition.signatures import step_functions
from fsm_engine.queries.deploy_check import stranded
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Declined, Gate, Script, in_flight, launch, register, run, where

CHARGE = {"run": "charge", "args": {"amount": "=input.amount"}, "undo": "refund"}
REVIEW = {"on": {"approved": "ship"}, "after": {"delay": "3d", "to": "lapsed"}}
REST = {"ship": {"on": {"shipped": "done"}}, "lapsed": {"end": "cancelled"}}
FIRST = {"charge": {**CHARGE, "next": "review"}, "review": REVIEW, **REST}
RENAMED = {"pay": {**CHARGE, "next": "check"}, "check": REVIEW, **REST}
NAMES = {"charge": "pay", "review": "check"}


@pytest.fixture
def steps():
    return {"charge": Script("receipt"), "refund": Script()}


@pytest.fixture
def waiting(engine, steps, clock):
    run(engine, FIRST, steps, {"amount": 5}, deadline="30d")
    engine.send("i", "shipped", key="parcel")
    clock.advance("1d")
    return engine.get("i")


def move(engine, **options):
    return engine.instances().change_revision(**options)


def test_renamed_states_keep_timers_mailbox_keys_results_and_undos(engine, steps, waiting):
    later = {**REVIEW, "after": [{"delay": "2d"}, {"delay": "9d", "to": "lapsed"}]}
    register(engine, {**RENAMED, "check": later}, deadline="90d")
    assert move(engine, states=NAMES, dry_run=True).changed == 1
    assert engine.get("i") == waiting

    assert move(engine, states=NAMES, actor="ops") == BulkResult(matched=1, changed=1, skipped={})
    moved, record = engine.get("i"), engine.history("i")[-1]
    assert (moved.revision, where(engine), moved.steps) == (2, "paused/waiting check", {"pay": "receipt"})
    assert (record.trigger, record.actor, record.from_state) == ("revise", "ops", "review")
    assert moved.wake_at == waiting.wake_at - timedelta(days=1)
    assert engine.context_at("i", waiting.version)["steps"] == {"charge": "receipt"}
    assert engine.context_at("i", moved.version)["steps"] == moved.steps
    assert engine.send("i", "shipped", key="parcel").outcome == "duplicate"

    run_for(engine, "2d")
    assert where(engine) == "cancelled lapsed"
    assert steps["refund"].keys == [f"{steps['charge'].keys[0]}-undo"]
    assert (steps["refund"].calls[0].result, steps["refund"].calls[0].args) == ("receipt", {"amount": 5})


def test_a_kept_event_is_taken_by_the_new_table_at_once(engine, waiting):
    register(
        engine, {**FIRST, "review": {**REVIEW, "on": {"approved": "ship", "shipped": "done"}}}, deadline="1d1s"
    )
    move(engine)
    assert where(engine) == "completed done"


@pytest.mark.parametrize(
    ("states", "top", "why"),
    [
        (RENAMED, {}, "has no state 'review'"),
        ({**FIRST, "review": {"on": {"approved": "ship", "no": "lapsed"}}}, {}, "lose a timer"),
        ({**FIRST, "charge": {"run": "charge", "next": "review"}}, {}, "lose the undo"),
        ({**FIRST, "ship": {"next": "done"}}, {}, "kept event 'shipped'"),
        (FIRST, {"events": {"shipped": {"carrier": "str"}}}, "kept event 'shipped'"),
        (FIRST, {"deadline": None}, "no `deadline`"),
        (FIRST, {"input": {"amount": "int", "email": "str"}}, "input.email: this field is required"),
        (FIRST, {"vars": {"n": "=input.nothing"}}, "starting value"),
        (
            {"vet": {"run": "charge", "next": "charge"}, **FIRST, "done": {**DONE, "output": "=steps.vet"}},
            {},
            "read steps.vet",
        ),
    ],
)
def test_one_that_would_lose_something_goes_on_as_before(engine, waiting, states, top, why):
    register(engine, states, **{"deadline": "30d", **top})
    for dry_run in True, False:
        result = move(engine, dry_run=dry_run)
        assert (result.changed, why in result.skipped["i"]) == (0, True), result
    assert engine.get("i") == waiting
    run_for(engine, "2d")
    assert where(engine) == "cancelled lapsed"


@pytest.mark.parametrize(
    ("options", "refusal", "words"),
    [
        ({"states": {"review": "chek"}}, InvalidInput, "no state 'chek'; did you mean 'check'"),
        ({"states": {"reveiw": "check"}}, InvalidInput, "no revision of 'p' has a state 'reveiw'"),
        ({"states": ["review"]}, InvalidInput, "states must map"),
        ({"to": 7}, NotFound, "no revision 7"),
        ({"to": "2"}, InvalidInput, "whole number"),
    ],
)
def test_a_bad_request_is_refused_before_any_instance_changes(engine, waiting, options, refusal, words):
    register(engine, RENAMED)
    with pytest.raises(refusal, match=words):
        move(engine, **options)
    assert engine.get("i") == waiting


def test_several_processes_each_go_to_their_own_but_share_no_number(engine):
    for name in "pq":
        for about in "old", "new":
            engine.register(
                {"name": name, "description": about, "initial": "a", "states": {"a": {"on": {"x": "a"}}}}
            )
            engine.start(name)
    with pytest.raises(InvalidInput, match="choose one of: p, q"):
        move(engine, to=2)
    assert list(move(engine).skipped.values()) == ["it is already on revision 2"] * 2
    assert engine.instances(process="q").change_revision(to=1).changed == 2


def test_attempts_keep_their_key_arguments_count_and_due_time(engine):
    work = Script(OSError(), OSError(), "ok")
    state = {"run": "work", "args": {"n": 1}, "retry": {"delay": "1h"}, "next": "done"}
    before = run(engine, {"a": state}, {"work": work})
    register(engine, {"b": {**state, "args": {"n": 2}, "retry": {"delay": 1}}})
    move(engine, states={"a": "b"})
    assert (where(engine), engine.get("i").wake_at) == ("running/retrying b", before.wake_at)
    run_for(engine, "2h")
    assert [(ctx.attempt, ctx.args["n"]) for ctx in work.calls] == [(1, 1), (2, 1), (3, 1)]
    assert (len(set(work.keys)), engine.get("i").steps) == (1, {"b": "ok"})


@pytest.mark.parametrize(("state", "why"), [({}, "lose the attempts"), ({"delivery": "at_most_once"}, "in doubt")])
def test_an_attempt_in_doubt_is_neither_dropped_nor_repeated_against_the_rules(engine, state, why):
    run(engine, {"a": {"run": "work", "next": "done"}}, {"work": Script(OSError())})
    register(engine, {"a": {**({"run": "work"} if state else {}), **state, "next": "done"}})
    assert why in move(engine).skipped["i"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"delivery": "at_most_once"}, {}),
        ({"undo": "refund"}, {}),
        ({"undo": {"run": "refund", "even_if_failed": True}}, {"undo": "refund"}),
    ],
)
@pytest.mark.parametrize("error", [TimeoutError(), Declined()], ids=["in doubt", "refused"])
def test_a_visit_in_doubt_keeps_what_protects_it(engine, before, after, error):
    state = {"run": "charge", "retry": False, "next": "done"}
    run(engine, {"a": state | before}, {"charge": Script(error), "refund": Script()})
    register(engine, {"a": state | after})
    skipped = move(engine).skipped
    assert ["which is in doubt" in why for why in skipped.values()] == [True] * isinstance(error, TimeoutError)


def test_a_failed_instance_is_mended_by_a_new_revision_and_a_resume(engine):
    run(engine, {"a": {"next": {"when": "input.typo", "to": "done"}}})
    register(engine, {"a": {"next": "done"}})
    move(engine)
    assert (where(engine), engine.resume("i").status) == ("error a", "completed")
    assert move(engine, to=1).skipped == {"i": "'i' is completed"}


def test_new_fields_and_variables_are_filled_in_and_the_first_start_can_still_be_repeated(engine):
    states = {"a": {"on": {"go": "done"}}}
    launch(engine, states, given={"amount": 5, "old": 1}, input={"amount": "int", "old": "int"})
    fields = {"amount": "decimal", "tier": {"type": "str", "default": "basic"}}
    register(engine, states, input=fields, vars={"twice": "=input.amount * 2"}, deadline="1d")
    move(engine)
    moved = engine.start("p", {"amount": 5, "old": 1}, id="i")
    assert (moved.input, moved.vars) == ({"amount": 5, "tier": "basic", "old": 1}, {"twice": 10})
    assert (type(moved.input["amount"]), moved.wake_at) == (Decimal, moved.created_at + timedelta(days=1))
    assert engine.context_at("i", moved.version)["input"] == moved.input
    engine.pause("i")
    assert engine.repair("i", input={"tier": "gold"}).input["old"] == 1


def test_states_can_swap_their_names(engine):
    def table(first, second):
        return {
            first: {"run": "work", "undo": "work", "next": second},
            second: {"run": "work", "on": {"again": first}},
        }

    work = Script(1, 2, 3, 4)
    run(engine, table("a", "b"), {"work": work})
    register(engine, table("b", "a"))
    move(engine, states={"a": "b", "b": "a"})
    assert engine.get("i").steps == {"b": 1, "a": 2}
    engine.fire("i", "again")
    engine.run_until_idle()
    assert engine.context_at("i", engine.get("i").version)["steps"] == engine.get("i").steps == {"b": 3, "a": 4}
    engine.cancel("i")
    engine.run_until_idle()
    assert [ctx.result for ctx in work.calls[4:]] == [3, 1]


def test_a_state_that_merges_into_another_does_not_pass_for_its_work(engine, steps):
    rest = {"charge": {**CHARGE, "next": "ship"}, "ship": REST["ship"]}
    reserve = {"run": "reserve", "undo": "release", "on": {"go": "charge"}}
    register(
        engine, {"reserve": reserve, **rest}, {**steps, "reserve": Script(Declined(), "held"), "release": Script()}
    )
    for id in "failed", "reserved", "charged":
        engine.start("p", {"amount": 5}, id=id)
        engine.run_until_idle()
    engine.fire("charged", "go")
    engine.run_until_idle()
    engine.start("p", {"amount": 7}, id="new")
    register(engine, rest)

    skipped = move(engine, states={"reserve": "charge"}).skipped
    assert "for the work of 'charge'" in skipped["failed"] and "for the work of 'charge'" in skipped["reserved"]
    assert "lose the undo that 'reserve' is owed" in skipped["charged"]
    engine.run_until_idle()
    assert (where(engine, "new"), steps["charge"].calls[-1].args) == ("paused/waiting ship", {"amount": 7})


def test_a_mapping_cannot_lead_back_to_work_that_is_done(engine, waiting):
    register(engine, RENAMED, deadline="30d")
    assert "work of 'pay' again" in move(engine, states={"charge": "pay", "review": "pay"}).skipped["i"]


def test_a_move_is_no_sign_of_life(engine, clock):
    launch(engine, {"a": {"on": {"go": "done"}}})
    clock.advance("25h")
    [alert] = engine.run_watchdog()
    register(engine, {"b": {"on": {"go": "done"}}})
    move(engine, states={"a": "b"})
    engine.run_watchdog()
    assert [(each.id, each.state) for each in engine.alerts()] == [(alert.id, "b")]


def tree(first, fan, wait, output="=item", **inner):
    branch = {
        "initial": "hold",
        "states": {
            "hold": {"run": "work", "undo": "work", "next": wait},
            wait: {"on": {"go": {"when": "event.data.n == item", "to": "end"}}, **inner},
            "end": {**DONE, "output": output},
        },
    }
    return {
        first: {"run": "work", "next": fan},
        fan: {"for_each": [0, 1, 2], "max_parallel": 2, "do": branch, "next": "last"},
        "last": {"on": {"finish": "done"}},
    }


def test_a_tree_moves_whole(engine):
    work = Script("first", "other")
    run(engine, tree("one", "fan", "wait"), {"work": work})
    engine.fire("i", "go", {"n": 0})
    engine.run_until_idle()
    output = "=[item, steps.uno, input.tier, vars.rate]"
    top = {"input": {"tier": {"type": "str", "default": "basic"}}, "vars": {"rate": 7}}
    register(engine, tree("uno", "rows", "idle", output), **top)
    result = engine.instances(branches=True).change_revision(states={"one": "uno", "fan": "rows", "wait": "idle"})

    assert (result.matched, result.changed) == (4, 1)
    branches = [(each.revision, each.parent_state, each.state) for each in engine.instances(parent="i")]
    assert branches == [(1, "fan", "end"), (2, "rows", "idle"), (2, "rows", "idle")]
    for n in 1, 2:
        engine.fire("i", "go", {"n": n})
    assert engine.get("i").steps["rows"] == [0, [1, "first", "basic", 7], [2, "first", "basic", 7]]
    engine.cancel("i")
    engine.run_until_idle()
    assert (where(engine), sum(key.endswith("-undo") for key in work.keys)) == ("cancelled last", 3)


def test_one_branch_that_cannot_move_holds_back_its_whole_tree(engine):
    run(engine, tree("one", "fan", "wait", after={"delay": "1d"}), {"work": Script()})
    before = list(engine.instances(branches=True))
    register(engine, tree("one", "fan", "wait"))
    assert "for its branch" in move(engine).skipped["i"]
    register(engine, {"fan": {"on": {"go": "done"}}})
    assert "lose the for_each" in move(engine).skipped["i"]
    assert list(engine.instances(branches=True)) == before


def test_a_tree_that_is_executing_or_undoing_is_skipped(engine):
    gate = Gate()
    launch(engine, tree("one", "fan", "wait"), {"work": Script(None, gate)})
    register(engine, tree("one", "fan", "wait"), description="new")
    with in_flight(engine, gate):
        assert "is executing" in move(engine).skipped["i"]
    engine.cancel("i")
    assert "is undoing" in move(engine).skipped["i"]


def test_a_called_child_is_moved_on_its_own(engine):
    child = {"name": "child", "initial": "a", "states": {"a": {"on": {"go": "done"}}, "done": DONE}}
    engine.register(child)
    run(engine, {"a": {"call": "child", "next": "done"}})
    engine.register({**child, "states": {**child["states"], "done": {**DONE, "output": "new"}}})
    register(engine, {"b": {"call": "child", "next": "done"}})
    move(engine, states={"a": "b"})
    assert [each.revision for each in engine.instances(branches=True)] == [2, 1]
    assert engine.instances(process="child", branches=True).change_revision().changed == 1
    assert engine.fire("i", "go").steps == {"b": "new"}


def stranded_by(engine, **functions):
    return [problem.message for problem in stranded(engine._catalog, {"p": step_functions(functions)})]


def test_only_the_steps_that_a_live_instance_may_still_need_strand_it(engine, steps, waiting):
    assert stranded_by(engine, refund=lambda amount: None) == []
    [gone] = stranded_by(engine, charge=steps["charge"])
    assert gone == "revision 1 of 'p': the step 'refund' is gone; this would strand 1 live instance: 'i'"
    engine.start("p", {"amount": 1}, id="new")
    [gone] = stranded_by(engine, refund=steps["refund"])
    assert gone.endswith("'charge' is gone; this would strand 1 live instance: 'new'")


def test_a_signature_that_no_longer_fits_strands(engine, steps):
    def typed(amount: int): ...

    register(engine, FIRST, {**steps, "charge": Script(Declined())})
    engine.start("p", {"amount": "x"}, id="failed")
    engine.run_until_idle()
    engine.start_many("p", [{"amount": "y"}, {"amount": 1}], ids=["queued", "fits"])
    refund = steps["refund"]
    [misfit] = stranded_by(engine, charge=typed, refund=refund)
    assert misfit.endswith("the step 'charge' takes; this would strand 2 live instances: 'failed', 'queued'")
    needs, has_no = stranded_by(engine, charge=lambda total: None, refund=refund)[::-1]
    assert ("needs the argument 'total'" in needs, "no parameter 'amount'" in has_no) == (True, True)
    assert stranded_by(engine, charge=lambda amount, currency="EUR": None, refund=lambda: None) == []


def test_branches_to_come_their_undos_and_removed_callees_count(engine):
    engine.register(
        {"name": "q", "initial": "a", "states": {"a": {"run": "x", "next": "z"}, "z": DONE}}, {"x": Script()}
    )
    states = {
        "a": {"parallel": {"one": {"run": "early", "undo": "back"}}, "next": "b"},
        "b": {"on": {"go": "c"}},
        "c": {"parallel": {"two": {"run": "late"}, "three": {"call": "q"}}, "next": "done"},
    }
    run(engine, states, dict.fromkeys(("early", "back", "late"), Script()))
    assert [each.split("'")[3] for each in stranded_by(engine)] == ["back", "late", "x"]

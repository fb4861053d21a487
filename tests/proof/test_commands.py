"""A repair, an adoption or a change of revision that could break an invariant needs `force`."""

import pytest

from fsm_engine import InvalidTransition, PermanentError
from fsm_engine.testing import run_for
from tests.proof.commanding import APPROVED, BREAKS, ONCE, branch, is_refused, move, start
from tests.proof.proving import STEPS, table

LOAN = """
    review: {on: {approved: prepare, rejected: off}}
    prepare: {on: {go: pay}}
    pay: {run: work, next: tell}
    tell: {on: {told: done}}"""


def test_a_forced_repair_names_the_invariant_in_the_log(engine):
    start(engine, LOAN, APPROVED, ONCE)
    engine.pause("i")
    with pytest.raises(InvalidTransition) as refusal:
        engine.repair("i", goto="prepare")
    assert str(refusal.value) == (
        "cannot repair 'i': that could break the invariant 'rule': `pay` is entered although `review` has not "
        "taken `approved` in its latest visit (goes on from prepare; prepare: the event go -> pay); "
        "pass `force` if you mean that"
    )
    assert engine.repair("i", goto="prepare", force=True).state == "prepare"
    assert {"forced": True, "invariants": ["rule"]}.items() <= engine.history("i")[-1].detail.items()


@pytest.mark.parametrize(
    ("rule", "events", "refused"),
    [
        (APPROVED, [], {"prepare", "pay"}),
        (APPROVED, ["approved"], set()),
        (ONCE, ["approved"], set()),
        (ONCE, ["approved", "go"], {"review", "prepare", "pay"}),
        ("{state: off, never_with: pay}", ["approved", "go"], {"review", "off"}),
    ],
)
def test_a_goto_is_judged_by_what_has_happened(engine, rule, events, refused):
    engine.register(table(LOAN, rule), STEPS)
    targets = ["review", "prepare", "pay", "tell", "off"]
    engine.start_many("p", [{}] * len(targets), ids=targets)
    for id in targets:
        for event in events:
            engine.fire(id, event)
    engine.run_until_idle()
    assert {id for id in targets if is_refused(engine, id, goto=id)} == refused


def test_a_second_repair_knows_of_the_first(engine):
    start(engine, LOAN, APPROVED, events=["approved"])
    assert not is_refused(engine, goto="review")
    assert is_refused(engine, goto="pay")


def test_what_force_has_broken_does_not_stand_in_the_way_of_a_harmless_repair(engine):
    start(engine, LOAN, APPROVED)
    engine.pause("i")
    engine.repair("i", goto="pay", force=True)
    assert not is_refused(engine, goto="tell")


def test_a_refusal_tells_of_an_earlier_force(engine):
    start(engine, LOAN, APPROVED)
    engine.pause("i")
    engine.repair("i", goto="prepare", force=True)
    assert "it has been forced past that invariant before" in move(
        engine, LOAN.replace("tell", "inform"), APPROVED
    )


RETRIED = """
    pay: {run: work, next: ask}
    ask: {on: {again: [{when: vars.n < 1, to: pay, set: {n: =vars.n + 1}}, off], ok: done}}"""


def test_a_value_that_the_proof_used(engine):
    start(engine, RETRIED, "{state: pay, at_most: 2}", events=["again"], vars="{n: 0, note: x}")
    assert is_refused(engine, vars={"n": 0})
    assert is_refused(engine, vars={"n": "none"})
    assert not is_refused(engine, vars={"note": "y"})
    assert not is_refused(engine, vars={"n": 7})


def test_an_input_that_a_guard_has_read_and_another_will(engine):
    states = """
        a: {next: [{when: input.amount > 5000, to: review}, b]}
        review: {on: {approved: b}}
        b: {on: {go: [{when: input.amount <= 5000, to: done}, pay]}}
        pay: {run: work, next: done}"""
    start(engine, states, APPROVED, given={"amount": 10}, input="{amount: int}")
    assert is_refused(engine, input={"amount": 9000})
    assert not is_refused(engine, input={"amount": 20})


def test_a_goto_past_a_settle_or_back_into_a_wait(engine, clock):
    states = """
        charge: {run: work, undo: undo, next: wait}
        wait: {after: {delay: 3d, to: ship}}
        ship: {settle: true, cancellable: false, on: {ok: done}, after: {delay: 1d, to: done}}"""
    start(engine, states, "{state: charge, undone_if_cancelled: true, ends_within: 5d}")
    clock.advance("12h")
    assert not is_refused(engine, goto="wait")
    clock.advance("30d")
    assert not is_refused(engine, goto="wait"), "a pause is no wait"
    engine.resume("i")
    clock.advance("13h")
    assert is_refused(engine, goto="wait")
    assert not is_refused(engine, goto="ship")
    assert is_refused(engine, goto="charge")


def test_adoption(engine):
    engine.register(table(LOAN, APPROVED), STEPS)
    for state in "prepare", "pay":
        with pytest.raises(InvalidTransition, match=f"cannot adopt 'i': that {BREAKS}"):
            engine.start("p", id="i", state=state)
    assert engine.instances().count() == 0
    engine.start("p", id="harmless", state="tell", force=True)
    engine.start("p", id="i", state="pay", force=True)
    assert [engine.history(id)[0].detail.get("invariants") for id in ("harmless", "i")] == [None, ["rule"]]


def test_adoption_with_variables(engine):
    engine.register(table(RETRIED, "{state: pay, at_most: 2}", vars="{n: 0}"), STEPS)
    engine.start("p", vars={"n": 1})
    with pytest.raises(InvalidTransition, match=BREAKS):
        engine.start("p", vars={"n": -1})


def test_a_change_of_revision_that_maps_past_an_approval(engine):
    start(engine, LOAN, APPROVED)
    renamed = LOAN.replace("tell", "inform")
    assert BREAKS in move(engine, renamed, APPROVED, states={"review": "prepare"})
    for dry_run in True, False:
        moved = engine.instances().change_revision(states={"review": "prepare"}, force=True, dry_run=dry_run)
        assert (moved.changed, moved.invariants) == (1, {"rule": 1})
    [record] = (each for each in engine.history("i") if each.trigger == "revise")
    assert record.detail["invariants"] == ["rule"]


def test_a_new_invariant_must_be_true_of_the_past_too(engine):
    start(engine, LOAN.replace("rejected: off", "skip: prepare"), events=["skip", "go"])
    assert BREAKS in move(engine, LOAN, APPROVED)
    assert move(engine, LOAN, ONCE) is None


def test_an_instance_keeps_the_invariants_that_it_was_started_under(engine):
    start(engine, LOAN, APPROVED)
    assert BREAKS in move(engine, LOAN.replace("rejected: off", "skip: pay"))
    assert move(engine, LOAN) is None


def test_visits_are_known_by_their_new_names(engine):
    start(engine, LOAN, APPROVED, ONCE, events=["approved", "go"])
    states, *rules = (each.replace("review", "check").replace("pay", "send") for each in (LOAN, ONCE, APPROVED))
    engine.register(table(states, *rules), STEPS)
    assert engine.instances().change_revision(states={"review": "check", "pay": "send"}).changed == 1
    assert is_refused(engine, goto="send")


TREE = """
    a:
      parallel:
        x: {states: {review: {on: {approved: done, no: off}}}}
        y: {states: {ask: {on: {go: pay, skip: done}}, pay: {run: work, next: rest}, rest: {on: {ok: done}}}}
      next: b
    b: {on: {end: done}}"""


def test_a_repair_of_a_branch_is_judged_by_its_whole_tree(engine):
    start(engine, TREE, "{state: b, only_after: {state: review, event: approved}}")
    assert is_refused(engine, branch(engine, "x"), goto="done")
    assert not is_refused(engine, branch(engine, "y"), goto="done")
    assert is_refused(engine, goto="b")


def test_entries_of_branches_count_after_they_have_ended_and_were_renamed(engine):
    start(engine, TREE, ONCE, events=["go"])
    assert is_refused(engine, branch(engine, "y"), goto="ask")
    engine.resume(branch(engine, "y"))
    for event in "ok", "approved":
        engine.fire("i", event)
    engine.run_until_idle()
    engine.register(table(TREE.replace("pay", "send"), ONCE.replace("pay", "send")), STEPS)
    assert engine.instances().change_revision(states={"pay": "send"}).changed == 1
    assert is_refused(engine, goto="a")


def test_a_call_before_the_branches_hides_none_of_them(engine):
    engine.register(table("s: {run: work, next: done}", name="child"), STEPS)
    start(engine, "\n    first: {call: child, next: a}" + TREE, ONCE, events=["go"])
    assert is_refused(engine, branch(engine, "y"), goto="ask")


def test_a_result_cannot_stand_in_for_branches_that_an_invariant_needs(engine):
    start(engine, TREE, "{state: b, only_after: {state: review, event: approved}}", events=["skip", "no"])
    assert "result" not in str([each.needs for each in engine.next_actions("i").actions])
    with pytest.raises(InvalidTransition, match=f"{BREAKS}.*`repair` it with `goto` and `force`"):
        engine.resume("i", result={})


def test_a_repair_of_a_child_must_keep_its_caller_within_its_time(engine, clock):
    engine.register(table("w: {after: {delay: 3d, to: done}}", name="child"), STEPS)
    start(engine, "a: {call: child, next: done}", "{ends_within: 4d}")
    [child] = engine.instances(parent="i")
    clock.advance("2d")
    assert is_refused(engine, child.id, goto="w")
    assert not is_refused(engine, child.id, goto="done")


@pytest.mark.parametrize("settles", [False, True])
def test_a_caller_s_cancel_undoes_a_completed_child_unless_that_has_settled(engine, settles):
    undone, states = [], f"s: {{run: work, undo: undo, next: end}}\nend: {{end: completed, settle: {settles}}}"
    child = table(states, "{state: s, undone_if_cancelled: true}", name="child")
    engine.register(child, STEPS | {"undo": lambda: undone.append("s")})
    start(engine, "a: {call: child, next: b}\nb: {on: {no: off}}", events=["no"])
    assert (engine.get("i").status, undone) == ("cancelled", [] if settles else ["s"])


def test_a_repair_that_no_guard_reads_is_let_through_in_error_too(engine):
    def work(to):
        raise PermanentError(to)

    engine.register(table("pay: {run: work, args: {to: =input.to}, next: done}", ONCE), {"work": work})
    engine.start("p", {"to": "nobody"}, id="i")
    engine.run_until_idle()
    assert engine.repair("i", input={"to": "ann"}).input == {"to": "ann"}


def test_a_merge_of_states_is_no_way_into_one_that_needs_approval(engine):
    states = "triage: {on: {go: review}}\nreview: {on: {approved: pay}}\npay: {on: {go: done}}"
    start(engine, states, APPROVED)
    changed = states.replace("go: done", "end: done")
    assert BREAKS in move(engine, changed, APPROVED, states={"triage": "pay"})
    assert BREAKS in move(engine, changed, states={"triage": "pay"})
    assert move(engine, changed, APPROVED, states={"triage": "review"}) is None


PAID = "pay: {run: work, next: sign}\nsign: {on: {go: done}}"
PAYS_IN_A_BRANCH = "both: {parallel: {pay: {run: work, undo: undo}}, next: sign}\nsign: {on: {go: %s}}"


@pytest.mark.parametrize("invariants", [[ONCE], []])
def test_a_visit_counts_after_its_state_has_moved_into_a_branch(engine, invariants):
    start(engine, PAID, ONCE)
    later = "sign: {on: {go: both}}\nboth: {parallel: {pay: {run: work}}, next: done}"
    assert BREAKS in move(engine, later, *invariants)
    assert BREAKS in move(engine, PAYS_IN_A_BRANCH % "done", "{state: pay, undone_if_cancelled: true}")
    assert move(engine, PAYS_IN_A_BRANCH % "done", ONCE) is None
    assert is_refused(engine, goto="both")


@pytest.mark.parametrize("is_started_anew", [False, True])
def test_a_branch_that_was_replaced_hides_nothing_after_its_join(engine, is_started_anew):
    states = """
        a: {parallel: {x: {states: {w: {on: {ok: done}}}}}, next: [{when: vars.trusted, to: pay}, review]}
        review: {on: {approved: pay}}
        pay: {run: work, next: done}"""
    start(engine, states, APPROVED, vars="{trusted: false}")
    if is_started_anew:
        engine.cancel(branch(engine, "x"))
        engine.resume("i", force=True)
    assert is_refused(engine, vars={"trusted": True})


def test_a_join_keeps_its_max_parallel_through_a_change_of_revision(engine):
    sleep = "{states: {w: {after: {delay: 10d, to: done}}}}"
    states = f"a: {{for_each: [1, 2, 3], max_parallel: %d, do: {sleep}, next: done}}"
    start(engine, states % 1)
    assert BREAKS in move(engine, states % 3, "{ends_within: 20d}")
    assert move(engine, states % 3, "{ends_within: 30d}") is None


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize(
    ("to", "waited", "is_late"), [("done", "12d", True), ("x", "9d", True), ("x", "1d", False)]
)
def test_a_new_timer_does_not_shorten_what_has_been_waited(engine, clock, is_paused, to, waited, is_late):
    start(engine, "w: {on: {go: done}}")
    clock.advance(waited)
    if is_paused:
        engine.pause("i")
    states = f"w: {{on: {{go: x}}, after: {{delay: 1d, to: {to}}}}}\nx: {{after: {{delay: 10d, to: done}}}}"
    assert (BREAKS in (move(engine, states, "{ends_within: 11d}") or "")) is is_late


def test_the_wait_for_dismissed_branches_counts_before_the_next_branches(engine):
    states = """
        a:
          for_each: [1, 2]
          max_parallel: 1
          do: {states: {w: {cancellable: false, after: {delay: 10d, to: done}}}}
          on: {skip: b}
          next: b
        b: {parallel: {x: {states: {v: {after: {delay: 10d, to: done}}}}}, next: done}"""
    start(engine, states, "{ends_within: 30d}")
    run_for(engine, "10d1s")
    engine.fire("i", "skip")
    run_for(engine, "19d")
    assert is_refused(engine, branch(engine, "x"), goto="v")


def test_a_repair_counts_the_wait_of_a_branch_that_has_ended(engine):
    states = """
        a:
          parallel:
            slow: {when: vars.slow, states: {w: {after: {delay: 10d, to: done}}}}
            other: {states: {w: {on: {go: done}, after: {delay: 1d, to: off}}}}
          next: [{when: vars.slow, to: done}, b]
        b: {after: {delay: 10d, to: done}}"""
    start(engine, states, "{ends_within: 11d}", vars="{slow: true}")
    run_for(engine, "241h")
    with pytest.raises(InvalidTransition, match=BREAKS):
        engine.repair("i", vars={"slow": False})


SLEEP = "{after: {delay: 10d, to: done}}"


@pytest.mark.parametrize(
    "states",
    [f"w: {{run: work, next: x}}\nx: {SLEEP}", f"w: {{parallel: {{b: {{states: {{x: {SLEEP}}}}}}}, next: done}}"],
)
def test_a_wait_counts_after_its_state_has_been_given_work(engine, clock, states):
    start(engine, "w: {on: {go: done}}")
    clock.advance("9d")
    assert BREAKS in move(engine, states, "{ends_within: 18d}")
    assert move(engine, states, "{ends_within: 19d}") is None


def test_a_step_that_the_present_state_gains_has_yet_to_succeed(engine):
    rule, pay = "{state: pay, only_after: check}", "\npay: {run: work, next: done}"
    start(engine, "check: {on: {go: pay}}" + pay, rule)
    assert move(engine, "check: {run: work, next: pay}" + pay, rule) is None
    assert is_refused(engine, goto="pay")


def test_the_wait_of_a_child_counts_when_a_new_timer_leaves_its_call(engine, clock):
    engine.register(table(f"w: {SLEEP}", name="child"), STEPS)
    start(engine, "a: {call: child, next: done}", "{ends_within: 11d}")
    clock.advance("9d")
    states = f"a: {{call: child, next: done, after: {{delay: 1d, to: x}}}}\nx: {SLEEP}"
    assert BREAKS in move(engine, states, "{ends_within: 11d}")

"""The visits of the past, when a change of revision renames, moves or merges their states."""

from unittest import mock

import pytest

from fsm_engine.runtime import commands
from tests.proof.commanding import APPROVED, BREAKS, is_refused, move, start

PAYS = "%s: {run: work, next: %s}"
FAN = "fan: {parallel: {a: {states: {" + PAYS % ("%s", "done") + "}}}, next: %s}"


def once(state):
    return f"{{state: {state}, at_most: 1}}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PAYS % ("pay", "w"), "w: {on: {go: fan}}\n" + FAN % ("send", "done")),
        (FAN % ("pay", "w"), "w: {on: {go: send}}\n" + PAYS % ("send", "done")),
    ],
)
def test_a_state_that_is_renamed_and_moved_at_once(engine, before, after):
    start(engine, before + "\nw: {on: {go: done}}", once("pay"))
    assert BREAKS in move(engine, after, once("send"), states={"pay": "send"})


@pytest.mark.parametrize(("in_branch", "on_top"), [("send", "pay"), ("pay", "send"), ("send", "send")])
def test_a_name_that_both_the_top_and_an_ended_branch_have(engine, in_branch, on_top):
    def states(in_branch, on_top):
        return "\n".join([FAN % (in_branch, "w"), f"w: {{on: {{go: {on_top}}}}}", PAYS % (on_top, "done")])

    start(engine, states("pay", "pay"), once("fan/a/pay"))
    assert move(engine, states(in_branch, on_top), once(f"fan/a/{in_branch}"), states={"pay": "send"}) is None
    assert is_refused(engine, goto="fan")
    assert not is_refused(engine, goto=on_top)


def test_a_merge_makes_up_no_approval(engine):
    states = """
        triage: {on: {approved: mid}}
        mid: {on: {go: review}}
        review: {on: {approved: pay}}
        pay: {run: work, next: done}"""
    start(engine, states, APPROVED, events=["approved"])
    changed = states.replace("go: review", "ask: review")
    assert BREAKS in move(engine, changed, APPROVED, states={"triage": "review", "mid": "pay"})
    assert move(engine, changed, APPROVED, states={"triage": "review"}) is None
    assert is_refused(engine, goto="pay")


def test_a_visit_to_a_merged_state_counts_against_the_state_that_it_has_joined(engine):
    merged = "pay: {run: work, next: w}\nw: {on: {go: done}}"
    states = "a: {on: {old: cheque, new: pay}}\ncheque: {run: work, next: w}\n" + merged
    start(engine, states, once("pay"), events=["old"])
    assert move(engine, merged, once("pay"), states={"cheque": "pay"}) is None
    assert is_refused(engine, goto="pay")
    renamed = merged.replace("pay", "send")
    assert move(engine, renamed, once("send"), states={"pay": "send"}) is None
    assert is_refused(engine, goto="send")


def test_a_branch_that_starts_after_a_swap_of_names_is_not_swapped(engine):
    def states(step, wait):
        branch = f"{{states: {{{PAYS % (step, wait)}, {wait}: {{on: {{go: done}}}}}}}}"
        return f"each: {{for_each: [1, 2], max_parallel: 1, do: {branch}, next: done}}"

    start(engine, states("x", "y"), "{state: x, at_most: 2}")
    assert move(engine, states("y", "x"), "{state: y, at_most: 2}", states={"x": "y", "y": "x"}) is None
    engine.fire("i", "go")
    engine.run_until_idle()
    [second] = engine.instances(parent="i", finished=False)
    assert is_refused(engine, second.id, goto="y")
    assert not is_refused(engine, second.id, goto="x")


def test_a_join_that_is_open_starts_no_branch_that_is_new(engine):
    states = "w: {on: {go: fan}}\nfan: {parallel: {a: {run: work}%s}, next: pay}\npay: {run: work, next: done}"
    start(engine, states % "")
    # Its caller dies between the commit that opens the join and the one that starts the branches.
    with mock.patch.object(commands, "carry_on", return_value={}):
        engine.fire("i", "go")
    assert BREAKS in move(engine, states % ", check: {run: work}", "{state: pay, only_after: check}")
    assert move(engine, states % ", check: {run: work}", "{state: pay, only_after: a}") is None


@pytest.mark.parametrize(
    ("before", "after", "was", "now", "mapping"),
    [
        (PAYS % ("pay", "w"), FAN % ("pay", "w"), "pay", "fan/a/pay", {}),
        (FAN % ("pay", "w"), FAN.replace("{a:", "{b:") % ("pay", "w"), "fan/a/pay", "fan/b/pay", {}),
        (
            "fan: {parallel: {pay: {run: work}}, next: w}",
            "fan: {parallel: {send: {run: work}}, next: w}",
            "fan/pay",
            "fan/send",
            {"pay": "send"},
        ),
    ],
)
def test_a_rule_that_names_a_path_counts_the_visits_from_before_that_path(
    engine, before, after, was, now, mapping
):
    start(engine, before + "\nw: {on: {go: done}}", once(was))
    assert move(engine, after + "\nw: {on: {go: done}}", once(now), states=mapping) is None
    assert is_refused(engine, goto="fan")


def test_a_merge_of_two_states_with_branches_makes_up_no_approval(engine):
    reviews = "{parallel: {a: {states: {review: {on: {approved: done}}}}}, next: %s}"
    states = f"one: {reviews % 'mid'}\nmid: {{on: {{go: two}}}}\ntwo: {reviews % 'pay'}\n" + PAYS % ("pay", "done")
    rule = "{state: pay, only_after: {state: two/a/review, event: approved}}"
    start(engine, states, rule, events=["approved"])
    assert BREAKS in move(engine, states.replace("go:", "ask:"), rule, states={"one": "two", "mid": "pay"})


def test_a_state_that_was_dropped_earlier_makes_up_no_approval(engine):
    rest = "mid: {on: {go: review}}\nreview: {on: {approved: pay}}\n" + PAYS % ("pay", "done")
    start(engine, "triage: {on: {approved: mid}}\n" + rest, APPROVED, events=["approved"])
    assert move(engine, rest, APPROVED) is None
    assert move(engine, rest.replace("go:", "ask:"), APPROVED, states={"triage": "review"}) is None
    assert is_refused(engine, goto="pay")


def test_a_visit_to_a_merged_state_is_the_latest_one(engine):
    rest = "{on: {approved: pay, rejected: w}}\nw: {on: {go: done}}\n" + PAYS % ("pay", "done")
    start(engine, "review: {on: {approved: again}}\nagain: " + rest, APPROVED, events=["approved", "rejected"])
    assert move(engine, "review: " + rest, APPROVED, states={"again": "review"}) is None
    assert is_refused(engine, goto="pay")

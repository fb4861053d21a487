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


REVIEW = "review: {on: {approved: pay}}\n" + PAYS % ("pay", "done")
IN_A_BRANCH = "%s: {parallel: {a: {states: {%s: {on: {approved: done}}}}}, next: %s}\n"


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("triage: {on: {approved: mid}}\n", IN_A_BRANCH % ("fan", "review", "pay") + PAYS % ("pay", "done")),
        (IN_A_BRANCH % ("early", "triage", "mid"), REVIEW),
    ],
    ids=["into a branch", "out of a branch"],
)
def test_a_merge_from_one_table_into_another_makes_up_no_approval(engine, first, rest):
    start(engine, f"{first}mid: {{on: {{go: {rest.partition(':')[0]}}}}}\n{rest}", APPROVED, events=["approved"])
    assert BREAKS in move(engine, rest, APPROVED, states={"triage": "review", "mid": "pay"})


@pytest.mark.parametrize("first", ["triage: {on: {approved: mid}}\n", IN_A_BRANCH % ("early", "triage", "mid")])
def test_taking_the_name_of_a_state_that_was_dropped_makes_up_no_approval(engine, first):
    rest = "mid: {on: {go: review}}\n" + REVIEW
    start(engine, first + rest, APPROVED, events=["approved"])
    assert move(engine, rest, APPROVED) is None
    renamed = [each.replace("review", "triage") for each in (rest, APPROVED)]
    assert BREAKS in move(engine, *renamed, states={"review": "triage", "mid": "pay"})


def test_taking_the_path_of_a_state_that_was_dropped_makes_up_no_approval(engine):
    rest = "mid: {on: {go: two}}\n" + IN_A_BRANCH % ("two", "review", "pay") + PAYS % ("pay", "done")
    rule = "{state: pay, only_after: {state: two/a/review, event: approved}}"
    start(engine, IN_A_BRANCH % ("one", "review", "mid") + rest, rule, events=["approved"])
    assert move(engine, rest, rule) is None
    renamed = [each.replace("two", "one") for each in (rest, rule)]
    assert BREAKS in move(engine, *renamed, states={"two": "one", "mid": "pay"})


def test_an_approval_outlives_a_rename_in_every_table(engine):
    states = IN_A_BRANCH % ("fan", "review", "review") + REVIEW.replace("pay}", "w}") + "\nw: {on: {go: pay}}"
    start(engine, states, APPROVED, events=["approved", "approved"])
    renamed = [each.replace("review", "sign") for each in (states, APPROVED)]
    assert move(engine, *renamed, states={"review": "sign"}) is None
    assert not is_refused(engine, goto="pay")


@pytest.mark.parametrize(("do", "path"), [("{run: work}", "do"), ("{for_each: [1], do: {run: work}}", "do/do")])
def test_the_work_of_a_for_each_still_counts_when_that_has_moved(engine, do, path):
    each = f"each: {{for_each: [1], do: {do}, next: %s}}"
    start(engine, each % "w" + "\nw: {on: {go: done}}", once(f"each/{path}"))
    moved = f"w: {{on: {{go: fan}}}}\nfan: {{parallel: {{a: {{states: {{{each % 'done'}}}}}}}, next: done}}"
    assert BREAKS in move(engine, moved, once(f"fan/a/each/{path}"))


@pytest.mark.parametrize("check", [PAYS % ("check", "w"), FAN % ("check", "w")], ids=["in place", "in a branch"])
def test_a_visit_from_before_its_state_had_work_is_no_success(engine, check):
    rest, rule = "\nw: {on: {go: pay}}\n" + PAYS % ("pay", "done"), "{state: pay, only_after: check}"
    start(engine, "check: {on: {ok: w}}" + rest, events=["ok"])
    assert BREAKS in move(engine, check + rest, rule)
    assert move(engine, "check: {on: {fine: w}}" + rest, rule) is None

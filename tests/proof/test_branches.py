"""Invariants across a tree."""

import pytest

from tests.proof.proving import holds, story, table, verdict

TWO = "a: {parallel: {x: {run: work, undo: undo}, y: {run: work, undo: undo}}, %s}\npay: {run: work, next: done}"


@pytest.mark.parametrize(
    ("rest", "is_true"),
    [
        ("next: pay", True),
        ("join: 2, next: pay", True),
        ("join: any, next: pay", False),
        ("join: =input.n, next: pay", False),
        ("next: pay, catch: {any: pay}", False),
        ("next: pay, after: {delay: 1h, to: pay}", False),
        ("after: {delay: 1h, to: pay}", True),
    ],
)
def test_what_follows_a_join_comes_after_a_branch(rest, is_true):
    assert holds(TWO % rest, "{state: pay, only_after: y}") is is_true


def test_a_branch_that_is_left_out_has_not_succeeded():
    states = TWO.replace(" y: {", " y: {when: input.vip, ") % "next: pay"
    assert "when input.vip is false" in story(states, "{state: pay, only_after: a/y}", input="{vip: bool}")[-1]


def test_a_branch_knows_what_came_before_it_and_nothing_of_its_siblings():
    states = "first: {run: work, next: a}\n" + TWO % "next: pay"
    assert holds(states, "{state: y, only_after: first}")
    assert not holds(states, "{state: y, only_after: x}")


def test_each_branch_of_a_for_each_needs_its_own_approval():
    states = """
        a:
          for_each: =input.items
          do: {states: {review: {on: {approved: pay, %s}}, pay: {run: work, next: done}}}
          next: done"""
    rule = "{state: pay, only_after: {state: review, event: approved}}"
    assert (holds(states % "no: off", rule), holds(states % "skip: pay", rule)) == (True, False)


def test_a_name_counts_every_state_that_has_it_and_a_path_counts_one():
    states = """
        a:
          parallel:
            x: {states: {pay: {run: work, next: done}}}
            y: {states: {pay: {run: work, next: done}}}
          next: done"""
    assert story(states, "{state: pay, at_most: 1}")[1:] == [
        "a branch starts in a/x/pay",
        "a branch starts in a/y/pay",
    ]
    assert holds(states, "{state: a/x/pay, at_most: 1}")
    assert not holds(states, "{state: a/x/pay, never_with: a/y/pay}")


@pytest.mark.parametrize(
    ("items", "field", "is_true"),
    [
        ("[1, 2, 3]", "list", True),
        ("[1, 2, 3, 4]", "list", False),
        ("=input.items", "list", False),
        ("=input.items", "{type: list, max_length: 3}", True),
        ("=input.items", "{type: list, max_length: 4}", False),
    ],
)
def test_a_for_each_counts_as_many_as_its_list_can_have(items, field, is_true):
    states = f"a: {{for_each: {items}, do: {{run: work}}, next: done}}"
    assert holds(states, "{state: a/do, at_most: 3}", input=f"{{items: {field}}}") is is_true
    assert holds(states, "{state: a, at_most: 1}", input=f"{{items: {field}}}")


def test_branches_that_the_input_keeps_apart():
    states = "a: {parallel: {x: {when: input.vip, run: work}, y: {when: not input.vip, run: work}}, next: done}"
    assert holds(states, "{state: x, never_with: y}", input="{vip: bool}")


def test_a_branch_s_variables_are_its_own():
    states = """
        a: {parallel: {x: {states: {s: {run: work, next: {to: done, set: {ok: true}}}}}}, next: b}
        b: {next: [{when: vars.ok, to: done}, bad]}
        bad: {end: completed}"""
    assert not holds(states, "{state: bad, at_most: 0}", vars="{ok: false}")


def test_a_parent_undoes_what_its_branches_did_unless_either_settles():
    rule, own = (
        "{state: a, undone_if_cancelled: true}",
        "a: {parallel: {x: {states: {%s}}}, next: b}\nb: {on: {ok: done}}",
    )
    assert holds(TWO % "next: pay", rule)
    assert not holds(TWO.replace("pay: {", "pay: {settle: true, ") % "next: pay", rule)
    assert holds(own % "s: {run: work, undo: undo, next: done}", rule)
    assert not holds(own % "s: {run: work, undo: undo, next: t}, t: {settle: true, end: completed}", rule)


def test_a_branch_that_cannot_be_cancelled_goes_on_after_its_parent_has_left():
    states = """
        a:
          parallel: {x: {states: {s: {run: work, cancellable: false, next: ship}, ship: {run: work, next: done}}}}
          next: done
          after: {delay: 1h, to: refund}
        refund: {run: work, next: off}"""
    assert not holds(states, "{state: refund, never_with: ship}")


def test_many_branches_cost_their_sum():
    branch = "{states: {s: {run: work, next: t}, t: {on: {ok: done, no: off}}}}"
    states = (
        f"a: {{parallel: {{{', '.join(f'b{n}: {branch}' for n in range(30))}}}, next: pay, catch: {{any: off}}}}"
    )
    proof = verdict(states + "\npay: {run: work, next: done}", "{state: pay, only_after: {state: t, event: ok}}")
    assert (proof.outcome, proof.states < 2_000) == ("holds", True)


def test_entries_are_not_proved_of_a_process_that_calls_itself():
    states = "pay: {run: work, next: [{when: steps.pay.more, to: again}, done]}\nagain: {call: %s, next: done}"
    other = table("a: {call: p, next: done}", name="q")
    for callee in "p", "q":
        assert "calls itself" in verdict(states % callee, "{state: pay, at_most: 1}", [other]).obstacle
    assert holds(states % "p, detach: true", "{state: pay, at_most: 1}")


@pytest.mark.parametrize(
    ("states", "rule", "note"),
    [
        (
            "a: {parallel: {bad: {run: work}, quick: {states: {s: {next: done}}}}, join: any, next: done}",
            "{state: bad, undone_if_cancelled: true}",
            "no other branch decides the join first",
        ),
        (
            "a: {parallel: {x: {states: {bad: {next: off}}}}, on: {again: a}, next: done}",
            "{state: bad, at_most: 1}",
            "assuming",
        ),
    ],
)
def test_a_run_that_takes_a_race_says_so(states, rule, note):
    assert note in " ".join(story(states, rule))

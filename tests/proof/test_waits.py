"""`ends_within`, and the warnings of waits and joins that cannot end."""

import pytest

from fsm_engine.machine.proof.timeline import duration
from tests.proof.proving import findings, story, table, verdict

REVIEW = "{on: {ok: done}, after: {delay: 3d, to: off}}"
SLEEP = "{states: {s: {after: {delay: %s, to: done}}}}"
FOR_EVER = "{states: {s: {on: {ok: done}, cancellable: %s}}}"
CHILD = table(f"a: {REVIEW}", name="child")


def longest(states, **top):
    proof = verdict(states, "{ends_within: 10000d}", [CHILD], **top)
    assert proof.outcome != "not proved"
    return duration(proof.longest_wait) if proof.outcome == "holds" else "for ever"


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("a: {run: work, retry: {attempts: unlimited}, after: {delay: 1d, to: off}, next: done}", "0s"),
        (f"a: {REVIEW}", "3d"),
        (f"a: {{on: {{ok: b}}, after: {{delay: 1d, to: off}}}}\nb: {REVIEW}", "4d"),
        ("a: {on: {note: {}}, after: [{delay: 1d}, {delay: 2d, to: done}, {delay: 5d, to: off}]}", "2d"),
        ("a: {on: {ok: done}}", "for ever"),
        ("a: {on: {ok: done}, after: {delay: 1d}}", "for ever"),
        ("a: {on: {ok: done}, after: {delay: 1d, when: input.late, to: off}}", "for ever"),
        ("a: {on: {again: a}, after: {delay: 1d, to: off}}", "for ever"),
        ("a: {after: {delay: =input.delay, to: done}}", "for ever"),
        ("a: {after: {at: '2031-01-01', to: done}}", "for ever"),
        ("a: {after: [{delay: =input.delay, to: done}, {delay: 2d, to: off}]}", "2d"),
        ("a: {after: [{delay: 1d, when: vars.n < 4, to: a, set: {n: =vars.n + 1}}, {delay: 1d, to: off}]}", "5d"),
        (f"a: {{parallel: {{x: {SLEEP % '1d'}, y: {SLEEP % '2d'}}}, next: b}}\nb: {REVIEW}", "5d"),
        (f"a: {{parallel: {{x: {SLEEP % '2d'}}}, after: {{delay: 1d, to: done}}}}", "2d"),
        (f"a: {{parallel: {{x: {FOR_EVER % 'true'}}}, next: done, after: {{delay: 1d, to: off}}}}", "1d"),
        (f"a: {{parallel: {{x: {FOR_EVER % 'false'}}}, next: done, after: {{delay: 1d, to: off}}}}", "for ever"),
        (f"a: {{for_each: [1, 2, 3], max_parallel: 2, do: {SLEEP % '1d'}, next: done}}", "2d"),
        (f"a: {{for_each: =input.items, do: {SLEEP % '1d'}, next: done}}", "for ever"),
        ("a: {for_each: =input.items, do: {run: work}, next: done}", "0s"),
        ("a: {call: child, next: b}\nb: {call: child, next: done}", "6d"),
        ("a: {call: child, detach: true, next: done}", "0s"),
        (
            "a: {on: {stop: done}, after: {delay: 1d, to: b}}\nb: {call: p, next: done}",
            "for ever",
        ),
    ],
)
def test_the_longest_wait(states, expected):
    assert longest(states, vars="{n: 0}") == expected


@pytest.mark.parametrize(
    ("states", "deadline", "expected"),
    [
        ("a: {on: {ok: done}}", "7d", "7d"),
        ("a: {on: {again: a}, after: {delay: 1s, to: a}}", "7d", "7d"),
        (f"a: {REVIEW}", "7d", "3d"),
        ("a: {on: {ok: done}}", "=input.limit", "for ever"),
        ("a: {on: {ok: done}, cancellable: false}", "7d", "for ever"),
        ("a: {on: {ok: b}}\nb: {cancellable: false, after: {delay: 2d, to: done}}", "7d", "9d"),
        (f"a: {{on: {{ok: done}}}}\nb: {REVIEW}", {"delay": "7d", "to": "b"}, "10d"),
        (f"a: {{parallel: {{x: {FOR_EVER % 'true'}}}, next: done}}", "7d", "7d"),
        (f"a: {{parallel: {{x: {FOR_EVER % 'false'}}}, next: done}}", "7d", "for ever"),
    ],
)
def test_a_deadline_caps_it(states, deadline, expected):
    assert longest(states, deadline=deadline) == expected


def test_the_limit_itself_is_within():
    assert verdict(f"a: {REVIEW}", "{ends_within: 3d}").outcome == "holds"
    assert story(f"a: {REVIEW}", "{ends_within: 71h}") == ["starts in a", "a: has waited 3d"]


def test_a_loop_is_told_once():
    states = "ask: {run: work, next: [{when: steps.ask.ready, to: done}, nap]}\nnap: {after: {delay: 1s, to: ask}}"
    assert story(states, "{ends_within: 30d}") == [
        "starts in ask",
        "ask: work succeeds -> nap, assuming `steps.ask.ready` is false",
        "nap: after 1s -> ask",
        "the last 2 moves can repeat for ever",
    ]


def warnings(states, **top):
    problems = findings(table(states, input="{vip: bool, n: int}", **top))[0].problems
    assert {each.severity for each in problems} <= {"warning"}
    return [
        each.path for each in problems if "never be met" in each.message or "could end the wait" in each.message
    ]


@pytest.mark.parametrize(
    ("wait", "is_stuck"),
    [
        ("{on: {ok: done}}", False),
        ("{on: {ok: {when: event.data.fine, to: done}}}", False),
        ("{on: {sign: {set: {ok: true}}, go: {when: vars.ok, to: done}}}", False),
        ("{on: {go: [{when: input.vip, to: done}, off]}}", False),
        ("{on: {note: {}}}", True),
        ("{on: {go: {when: vars.ok, to: done}}}", True),
        ("{on: {go: {when: input.vip, to: done}}}", True),
        ("{after: {delay: 1d, when: input.n > 5, to: done}}", True),
    ],
)
def test_a_wait_that_nothing_can_end_is_a_warning(wait, is_stuck):
    states = f"a: {{on: {{x: w, y: done}}}}\nw: {wait}"
    assert warnings(states, vars="{ok: false}") == ["states.w"] * is_stuck
    assert warnings(states, vars="{ok: false}", deadline="1d") == []


def test_the_wait_of_a_branch_may_be_ended_by_its_parent():
    states = "a: {parallel: {x: {states: {s: {on: {x: w, y: done}}, w: {on: {note: {}}}}}}, next: done%s}"
    assert warnings(states % "") == ["states.a.parallel.x.states.w"]
    assert warnings(states % ", after: {delay: 1d, to: off}") == []


@pytest.mark.parametrize(
    ("work", "is_never_met"),
    [
        ("parallel: {x: {run: work}, y: {states: {s: {run: work, next: off}}}}", True),
        ("parallel: {x: {run: work}, y: {states: {s: {run: work, next: off}}}}, join: any", False),
        ("parallel: {x: {run: work, when: input.vip}, y: {run: work, when: not input.vip}}, join: 2", True),
        ("parallel: {x: {run: work, when: input.vip}, y: {run: work}}, join: 2", False),
        ("parallel: {x: {states: {s: {next: [{when: 'false', to: done}, off]}}}}", True),
        ("parallel: {x: {states: {s: {next: [{when: input.vip, to: done}, off]}}}}", False),
        ("for_each: [1, 2], do: {states: {s: {run: work, next: off}}}", True),
    ],
)
def test_a_join_that_can_never_be_met_is_a_warning(work, is_never_met):
    assert warnings(f"a: {{{work}, next: done}}") == ["states.a.join"] * is_never_met


@pytest.mark.parametrize(
    ("timer", "told"),
    [
        ("{delay: =input.delay, to: off}", "a: may wait any time, since a computed"),
        ("{delay: 1d}", "a: waits for ever"),
    ],
)
def test_a_wait_with_no_bound_says_why(timer, told):
    assert story(f"a: {{on: {{ok: done}}, after: {timer}}}", "{ends_within: 2d}")[-1].startswith(told)


def test_a_long_wait_is_told_in_whole_seconds():
    assert [duration(each) for each in (86_400_000_000 - 19_000, 1_500_000)] == ["1d", "1s500ms"]


def test_a_deadline_still_moves_a_child_whose_cancel_is_pending():
    firm = "{cancellable: false, after: {delay: 10d, to: done}}"
    child = table(f"a: {firm}\nb: {firm}", name="q", deadline="{delay: 9d, to: b}")
    proof = verdict("c: {call: q, after: {delay: 1d, to: done}, next: done}", "{ends_within: 99d}", [child])
    assert duration(proof.longest_wait) == "19d"


def test_a_cancelled_branch_may_wait_for_its_own_branch_and_then_in_a_firm_state():
    states = """
        outer:
          after: {delay: 1d, to: done}
          next: done
          parallel:
            m:
              states:
                inner:
                  parallel: {x: {states: {w: {cancellable: false, after: {delay: 10d, to: done}}}}}
                  on: {skip: c}
                  next: done
                c: {cancellable: false, after: {delay: 10d, to: done}}"""
    assert longest(states) == "20d"

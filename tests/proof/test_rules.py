"""Each kind of invariant, in a table with no branches."""

import pytest

from fsm_engine import DefinitionError, Limits
from tests.proof.proving import STEPS, findings, holds, story, table, verdict

APPROVED = "{state: pay, only_after: {state: review, event: approved}}"
UNDONE = "{state: charge, undone_if_cancelled: true}"
PAY = "pay: {run: work, next: done}"


def test_a_broken_invariant_is_an_error_with_its_name_its_line_and_the_shortest_run(engine, tmp_path):
    (file := tmp_path / "p.yaml").write_text(f"""\
name: p
input: {{amount: int}}
invariants:
  once: {{state: pay, at_most: 1}}
  no payout without approval: {APPROVED}
initial: review
states:
  review: {{on: {{approved: pay, ask: more}}, after: {{delay: 3d, to: small}}}}
  more: {{run: work, next: longer}}
  longer: {{run: work, next: small}}
  small: {{next: [{{when: input.amount < 10, to: pay}}, review]}}
  {PAY}
  done: {{end: completed}}
""")
    with pytest.raises(DefinitionError) as refusal:
        engine.load(file, STEPS)
    assert str(refusal.value).splitlines() == [
        f"{file}:5: invariants.no payout without approval: broken: "
        "`pay` is entered although `review` has not taken `approved` in its latest visit",
        "  1. starts in review",
        "  2. review: after 3d -> small",
        "  3. small: next -> pay, assuming `input.amount < 10` is true",
    ]
    assert engine.processes() == []


@pytest.mark.parametrize(
    ("states", "is_true"),
    [
        (f"review: {{on: {{approved: pay, rejected: off}}}}\n{PAY}", True),
        (f"review: {{on: {{approved: pay, rejected: pay}}}}\n{PAY}", False),
        (f"review: {{on: {{approved: pay, rejected: {{when: 'true', refuse: No.}}}}}}\n{PAY}", True),
        (f"review: {{on: {{approved: b}}}}\nb: {{on: {{again: review, go: pay}}}}\n{PAY}", True),
        (f"review: {{on: {{approved: b, skip: pay}}}}\nb: {{on: {{again: review}}}}\n{PAY}", False),
        (
            f"review: {{on: {{approved: pay}}, after: [{{delay: 1d, to: off}}, {{delay: 2d, to: pay}}]}}\n{PAY}",
            True,
        ),
        (f"review: {{on: {{approved: pay}}, after: [{{delay: 1d}}, {{delay: 2d, to: pay}}]}}\n{PAY}", False),
        (
            f"review: {{on: {{approved: pay}}, after: [{{delay: 1d, to: off}}, {{at: =now, to: pay}}]}}\n{PAY}",
            False,
        ),
    ],
)
def test_only_after_an_event(states, is_true):
    assert holds(states, APPROVED) is is_true


def test_only_the_latest_visit_counts():
    states = f"""
        review: {{on: {{approved: {{to: review, set: {{ok: true}}}}, go: {{when: vars.ok, to: pay}}}}}}
        {PAY}"""
    assert story(states, APPROVED, vars="{ok: false}")[1:] == [
        "review: the event approved -> review",
        "review: the event go -> pay",
    ]
    assert holds(states.replace("to: review, ", ""), APPROVED, vars="{ok: false}")


@pytest.mark.parametrize(
    ("check", "is_true"),
    [
        ("next: pay", True),
        ("next: pay, catch: {any: pay}", False),
        ("next: pay, on: {hurry: pay}", False),
        # Without `next`, an event waits for the work.
        ("on: {hurry: pay}", True),
    ],
)
def test_only_after_its_work_succeeded(check, is_true):
    assert holds(f"check: {{run: work, {check}}}\n{PAY}", "{state: pay, only_after: check}") is is_true


def test_shared_rows_and_the_deadline_are_explored():
    states = f"review: {{on: {{approved: pay}}}}\n{PAY}"
    assert story(states, APPROVED, on="{skip: {from: review, to: pay}}")[-1] == "review: the event skip -> pay"
    assert story(states, APPROVED, deadline="{delay: 1d, to: pay}")[-1] == "review: the deadline passes -> pay"
    assert holds(states, APPROVED, deadline="1d")


def test_a_timer_that_the_deadline_always_beats_never_fires():
    states = f"review: {{on: {{approved: pay}}, after: {{delay: 2d, to: pay}}}}\n{PAY}"
    assert (holds(states, APPROVED, deadline="2d"), holds(states, APPROVED, deadline="3d")) == (True, False)


def test_at_most_counts_entries_and_not_attempts():
    assert holds("pay: {run: work, retry: {attempts: 9}, next: done}", "{state: pay, at_most: 1}")
    assert story("pay: {run: work, catch: {Busy: pay}, next: done}", "{state: pay, at_most: 1}") == [
        "starts in pay",
        "pay: work fails with Busy -> pay",
    ]


def test_never_with_is_about_either_order():
    states = "a: {on: {x: ship, y: refund}}\nship: {on: {z: done}}\nrefund: {on: {z: %s}}"
    for rule in "{state: refund, never_with: ship}", "{state: ship, never_with: refund}":
        assert (holds(states % "done", rule), holds(states % "ship", rule)) == (True, False)


@pytest.mark.parametrize(
    ("after", "is_true"),
    [
        ("b: {on: {ok: done, no: off}}", True),
        ("b: {settle: true, run: work, next: done}", False),
        ("b: {settle: true, cancellable: false, run: work, next: done}", True),
        ("b: {settle: true, cancellable: false, run: work, catch: {any: off}, next: done}", False),
        ("b: {settle: true, cancellable: false, run: work, next: c}\nc: {on: {ok: done}}", False),
        ("b: {settle: true, end: completed}", True),
        ("b: {settle: true, end: cancelled}", False),
    ],
)
def test_a_settle_breaks_undone_if_cancelled_unless_no_cancel_can_follow(after, is_true):
    assert holds(f"charge: {{run: work, undo: undo, next: b}}\n{after}", UNDONE) is is_true


def test_a_step_with_no_undo_is_not_undone():
    broken = verdict("charge: {run: work, next: done}", UNDONE)
    assert (broken.outcome, "has no `undo`" in broken.claim.breach) == ("broken", True)
    assert holds("charge: {run: work, cancellable: false, next: done}", UNDONE)


def test_a_step_that_is_left_in_doubt_may_be_checkpointed_later():
    states = "charge: {run: work, undo: undo, catch: {Busy: b}, next: done}\nb: {settle: true, on: {ok: done}}"
    assert story(states, UNDONE)[1:] == [
        "charge: work fails with Busy, though a lost attempt later succeeds -> b (settle)",
        "b: it is cancelled",
    ]


def test_past_its_bound_it_is_not_proved_and_not_loaded():
    states = "pay: {run: work, next: [{when: vars.n < 500, to: pay, set: {n: =vars.n + 1}}, done]}"
    data = table(states, "{state: pay, at_most: 501}", vars="{n: 0}")
    assert findings(data)[0].problems == []
    found, _ = findings(data, limits=Limits(proof_states=1_800))
    [problem] = found.problems
    assert (found.processes, problem.severity) == ([], "error")
    assert problem.message == (
        "not proved: the search passed its bound of 1,800 states (`Limits.proof_states`), tracking vars.n"
    )


def test_one_invariant_may_have_several_rules():
    _, verdicts = findings(table(f"a: {{run: work, next: pay}}\n{PAY}", "{state: pay, only_after: a, at_most: 0}"))
    assert [(each.claim.rule, each.outcome) for each in verdicts["p"]] == [
        ("only_after", "holds"),
        ("at_most", "broken"),
    ]


@pytest.mark.parametrize(
    ("invariant", "message"),
    [
        ("{state: pya, at_most: 1}", "state: unknown state 'pya'; did you mean 'pay'?"),
        ("{state: pay, never_with: reveiw}", "never_with: unknown state 'reveiw'; did you mean 'review'?"),
        ("{state: pay, only_after: reveiw}", "unknown state 'reveiw'"),
        ("{state: pay, only_after: {state: review, event: aproved}}", "did you mean 'approved'?"),
        ("{state: pay, only_after: approved}", "write `only_after: {state: review, event: approved}`"),
        ("{state: pay, never_with: pay}", "write `at_most: 1`"),
        ("{state: pay}", "this promises nothing"),
        ("{}", "this promises nothing"),
        ("{at_most: 1}", "`at_most` needs `state`"),
        ("{state: pay, ends_within: 1d}", "takes no `state`"),
        ("{state: pay, at_most: -1}", "greater than or equal to 0"),
        ("{state: pay, at_most: true}", "valid integer"),
        ("{state: pay, at_most: 1, only_after: }", "`only_after` is empty"),
        ("{state: pay, atmost: 1}", "did you mean 'at_most'?"),
        ("{state: pay, undone_if_cancelled: false}", "only `true` promises something"),
        ("{state: review, undone_if_cancelled: true}", "runs no step"),
        ("{ends_within: soon}", "not a duration"),
        ("pay", "should be a mapping"),
    ],
)
def test_a_mistake_in_an_invariant_is_named(invariant, message):
    [problem] = findings(table(f"review: {{on: {{approved: pay}}}}\n{PAY}", invariant))[0].problems
    assert (problem.severity, problem.path.startswith("invariants.rule")) == ("error", True)
    assert message in str(problem)


@pytest.mark.parametrize(
    "work",
    [
        "call: child",
        "parallel: {x: {run: work, undo: undo}, y: {call: child}}",
        "for_each: [1], do: {call: child}",
    ],
)
def test_the_steps_of_a_called_process_are_never_said_to_be_undone(work):
    child = table("s: {run: work, next: done}", name="child")
    found, verdicts = findings(table(f"a: {{{work}, next: off}}", "{state: a, undone_if_cancelled: true}"), child)
    [error] = (each for each in found.problems if each.severity == "error")
    assert ("calls 'child', and this proof does not cover" in error.message, verdicts) == (True, {})


def test_invariants_are_part_of_a_revision(embedded):
    data = table(PAY)
    without = {key: value for key, value in data.items() if key != "invariants"}
    assert embedded.register(without, STEPS) == embedded.register(data, STEPS) == 1
    assert embedded.register(table(PAY, "{state: pay, at_most: 1}"), STEPS) == 2
    assert embedded.definition("p").invariants["rule"].at_most == 1

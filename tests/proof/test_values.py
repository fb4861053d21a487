"""What the search knows of guards."""

import itertools
from decimal import Decimal

import pytest

from fsm_engine.definition.expressions.templates import parse
from fsm_engine.machine.proof.timeline import values_used
from tests.proof.proving import findings, holds, story, table, verdict

NEVER = "{state: bad, at_most: 0}"
INPUT = "{vip: bool, kind: {type: str, enum: [a, b]}, maybe: {type: bool, default: null}, amount: int, text: str}"


def guarded(guard):
    return f'a: {{next: [{{when: "{guard}", to: bad}}, done]}}\nbad: {{end: completed}}'


@pytest.mark.parametrize(
    ("guard", "can_hold"),
    [
        ("false", False),
        ("1 > 2", False),
        ("input.vip and not input.vip", False),
        ("input.kind == 'c'", False),
        ("input.kind not in ['a', 'b']", False),
        ("input.kind != 'a' and input.kind != 'b'", False),
        ("input.amount > 5 and input.amount <= 5", False),
        ("input.amount > 50 and not input.amount > 5", False),
        ("input.amount >= 5 and input.amount < 4", False),
        ("input.text and false", False),
        ("vars.flag", False),
        ("vars.n >= vars.most", False),
        ("vars.copy and not input.vip", False),
        ("vars.large and not input.amount > 9", False),
        ("input.vip", True),
        ("input.maybe != true and input.maybe != false", True),
        ("input.amount > 5", True),
        ("input.text == 'x'", True),
        ("now > started_at", True),
        ("len(vars.list) > 0", True),
    ],
)
def test_a_guard_goes_either_way_unless_it_plainly_cannot(guard, can_hold):
    vars = "{flag: false, n: 0, most: 3, copy: =input.vip, large: =input.amount > 9, list: [1]}"
    assert holds(guarded(guard), NEVER, input=INPUT, vars=vars) is not can_hold


def test_two_thresholds_rule_each_other_out_just_if_no_number_meets_both():
    tests = [f"input.amount {sign} {number}" for sign in ("<", "<=", ">", ">=") for number in (4, 5)]
    amounts = [Decimal(each) / 2 for each in range(6, 13)]
    for first, second in itertools.product(tests, repeat=2):
        states = f"z: {{next: [{{when: {first}, to: a}}, done]}}\n{guarded(second)}"
        can_hold = any(parse(f"{first} and {second}")({"input": {"amount": each}}) for each in amounts)
        assert holds(states, NEVER, input="{amount: decimal}") is not can_hold, (first, second)


def test_thresholds_of_different_values_say_nothing_of_each_other():
    assert not holds(guarded("input.a > 50 and input.b < 5"), NEVER, input="{a: int, b: int}")


def test_the_timeline_tells_picked_values_from_assumed_guards():
    assert story(guarded("input.kind == 'b' and input.amount > 5"), NEVER, input=INPUT)[-1] == (
        'a: next -> bad, when input.kind is "b", assuming `input.amount > 5` is true'
    )


def test_the_data_of_an_event_is_picked_anew_each_time():
    states = """
        a: {on: {e: [{when: event.data.ok, to: b, set: {seen: =event.data.ok}}, done]}}
        b: {on: {e: [{when: "%s", to: bad}, done]}}
        bad: {end: completed}"""
    top = {"events": "{e: {ok: bool}}", "vars": "{seen: false}"}
    assert holds(states % "not vars.seen", NEVER, **top)
    assert story(states % "not event.data.ok", NEVER, **top)[-1].endswith("when event.data.ok is false")


def test_a_result_that_is_kept_in_a_variable_is_the_same_each_time_it_is_read():
    states = """
        a: {run: work, next: {to: b, set: {ok: =steps.a.ok}}}
        b: {next: [{when: vars.ok, to: c}, done]}
        c: {next: [{when: vars.ok, to: done}, bad]}
        bad: {end: completed}"""
    assert holds(states, NEVER)


@pytest.mark.parametrize(("most", "is_true"), [(4, True), (3, False)])
@pytest.mark.parametrize(
    ("start", "guard", "change"),
    [(0, "vars.n < 3", "vars.n + 1"), (3, "vars.n", "vars.n - 1"), (0, "0 <= vars.n <= 4", "2 + vars.n")],
)
def test_a_counter_bounds_a_loop(start, guard, change, most, is_true):
    states = (
        f"pay: {{run: work, catch: {{any: [{{when: {guard}, to: pay, set: {{n: ={change}}}}}, off]}}, next: done}}"
    )
    assert holds(states, f"{{state: pay, at_most: {most}}}", vars={"n": start}) is is_true


def test_a_counter_that_grows_for_ever_stays_above_its_limit():
    states = """
        a: {on: {ask: [{when: vars.n < 2, to: pay, set: {n: =vars.n + 1}}, {set: {n: =vars.n %s 1}}], end: done}}
        pay: {run: work, next: a}"""
    assert holds(states % "+", "{state: pay, at_most: 2}", vars="{n: 0}")
    assert not holds(states % "-", "{state: pay, at_most: 2}", vars="{n: 0}")


@pytest.mark.parametrize(
    "change", ["vars.n + 1", "vars.n - 2", "1 - vars.n", "vars.n * 2 + 1", "vars.n + vars.n + 1"]
)
def test_no_value_that_a_counter_takes_is_ruled_out(change):
    def values():
        n = 0
        for _ in range(12):
            yield (n := parse(change)({"vars": {"n": n}}))

    tests = [
        "vars.n == {}",
        "vars.n > {}",
        "vars.n < {}",
        "vars.n % 7 == {}",
        "vars.n in [{}]",
        "vars.n == 4 * {}",
    ]
    for guard in (test.format(number) for test, number in itertools.product(tests, (-4, 1, 3))):
        if any(parse(guard)({"vars": {"n": n}}) for n in values()):
            rows = f'e: {{set: {{n: ={change}}}}}, f: {{when: "{guard}", to: bad}}'
            states = f"a: {{on: {{{rows}}}}}\nbad: {{end: completed}}"
            assert not holds(states, NEVER, vars="{n: 0}"), guard


def test_a_proof_tracks_only_the_values_that_it_needs():
    """Tracking them all would take 2**40 states."""
    forks = "".join(
        f"s{n}: {{next: [{{when: input.f{n}, to: t{n}}}, s{n + 1}]}}\nt{n}: {{run: work, next: s{n + 1}}}\n"
        for n in range(40)
    )
    states = forks + "s40: {on: {again: s0, go: [{when: %s, to: bad}, done]}}\nbad: {end: completed}"
    top = {"input": {f"f{n}": "bool" for n in range(40)}, "vars": "{open: false}"}
    proof = verdict(states % "vars.open", NEVER, **top)
    assert (proof.outcome, values_used(proof), proof.states < 500) == ("holds", ["vars.open"], True)
    assert story(states % "input.f7", NEVER, **top)[8] == "s7: next -> t7, when input.f7 is true"


@pytest.mark.parametrize(
    ("rule", "start", "value"), [(NEVER, "=input.on", "=event.data.on"), ("{ends_within: 1d}", "true", "false")]
)
def test_a_variable_may_change_between_a_branch_s_guard_and_its_start(rule, start, value):
    states = """
        a:
          parallel:
            x:
              when: vars.on
              states: {k: {next: [{when: vars.on, to: done}, bad]}, bad: {after: {delay: 9d, to: done}}}
          on: {change: {set: {on: %s}}}
          next: done"""
    assert not holds(states % value, rule, vars=f"{{on: {start}}}")


@pytest.mark.parametrize(
    "guard",
    [f"input.zip in [{','.join(map(str, range(10_000, 11_500)))}]", "f\"{input['a\u200db']}\" == 'x'"],
    ids=["near the longest", "unprintable"],
)
def test_any_valid_guard_can_be_searched(guard):
    data = table(guarded("true"), NEVER)
    data["states"]["a"]["next"][0]["when"] = guard
    assert [each.outcome for each in findings(data)[1]["p"]] == ["broken"]

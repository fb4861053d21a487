"""A colon with no space after it, and a comma in a number or in text: YAML reads each as something else."""

import pytest

from tests.definition.marked import whole

SPACE = "put a space after the colon"


def one_problem(examine_text, case):
    [problem] = examine_text(whole(case)).problems
    return problem


@pytest.mark.parametrize(
    ("case", "line", "hint"),
    [
        ("a: {on: {ok:z}}", 4, "as in `ok: z`"),
        ("a: {on: {no: z, ok:z}}", 4, "as in `ok: z`"),
        ("a: {on: {order paid:z}}", 4, "as in `order paid: z`"),
        ("a: {next:z}", 4, "as in `next: z`"),
        ("a: {next :z}", 4, "as in `next: z`"),
        ("a: {next: [{when:1 < 2, to: z}, z]}", 4, "as in `when: 1 < 2`"),
        ("a: {next: {to: z, set: {n:1}}}", 4, "as in `n: 1`"),
        ("a: {next: {to: z, set: {n:'x'}}}", 4, "as in `n: 'x'`"),
        ("a: {after: {delay:1,5h, to: z}}", 4, "as in `delay: 1`"),
        ("a: {on:{ok: z}}", 4, "on line 4"),
        ("a: {next:[z]}", 4, "on line 4"),
        ("a:{next: z}", 4, "as in `a: {`"),
        ("a:{next: z, settle: true}", 4, "on line 4"),
        ("a:\n  on: ok:z", 5, "as in `{ok: z}`"),
        ("a:\n  on:\n    ok:z", 5, "as in `ok: z`"),
        ("a:\n  on:\n    ok:b\n    no:z\nb: {next: z}", 5, "as in `ok: b`"),
        ("a:\n  on:\n    ok:z\n    no: z", 7, "on line 6"),
        ("a:\n  on:\n    try-again:z\n\n    no: z", 8, "on line 6"),
        ("a:\n  on:\n    ok:z\n    # or else\n    no: z", 8, "on line 6"),
        ("a:\n  on:\n    no: z\n    ok:z", 7, "on line 7"),
        ("a:\n  on:\n    'ok':z", 6, "on line 6"),
        ("a:\n  on:\n    ok:{to: z}", 6, "as in `ok: {`"),
        ("a:\n  next:z", 4, "as in `next: z`"),
        ("a:\n  next:\n    to:z", 5, "as in `to: z`"),
        ("a:\n  next:\n    - to:z", 6, "as in `to: z`"),
        ("a:\n  next:\n    - to:z\n      set: {n: 1}", 7, "on line 6"),
        ("a: {next: z}\n---\ninput:\n  n:\n    type:int", 7, "as in `type: int`"),
        ("a: {next: z}\n---\ndeadline:\n  delay:1h", 6, "as in `delay: 1h`"),
    ],
)
def test_a_colon_without_its_space(examine_text, case, line, hint):
    problem = one_problem(examine_text, f"{case}\n")
    assert (problem.severity, problem.line) == ("error", line)
    assert SPACE in problem.message and hint in problem.message


@pytest.mark.parametrize(
    ("case", "meant"),
    [
        ("a: {on: {no: z, ok: b}}\nb:\n  end: completed\n  output:\n    status:ok\n", "status: ok"),
        ("a:\n  run: pay\n  next: z\n  args:\n    order:\n      at:=now\n", "at: =now"),
    ],
)
def test_where_any_value_may_stand_it_is_a_warning(examine_text, case, meant):
    problem = one_problem(examine_text, case)
    assert problem.severity == "warning" and f"as in `{meant}`" in problem.message


@pytest.mark.parametrize(
    ("keys", "split", "advice"),
    [
        ("after: {delay: 1,5h, to: z}", "1,5h", "write `1.5h`, or"),
        ("after: [{to: z, delay: 0,500 days}]", "0,500 days", "write `0.500 days`, or"),
        ("after: {delay: PT1,5H, to: z}", "PT1,5H", "write `PT1.5H`, or"),
        ("after: {delay: 1,500ms, to: z}", "1,500ms", "write `1500ms` or `1.500ms`, or"),
        ("args: {n: 1,000,000, m: 2}", "1,000,000", "write `1000000`, or"),
        ("args: {n: 12,34,567.50}", "12,34,567.50", "write `1234567.50`, or"),
        ("args: {n: -1.234,56}", "-1.234,56", "write `-1234.56`, or"),
        ("args: {n: =input.n * 1,19}", "=input.n * 1,19", "write `=input.n * 1.19`, or"),
        ("on: {go: {when: 2,5 < input.n, to: z}}", "2,5 < input.n", "write `2.5 < input.n`, or"),
        ("args: {rate: 1,000/s}", "1,000/s", "write `1000/s` or"),
        ("args: {ids: 1,2,3}", "1,2,3", "quote it"),
        ("args: {cron: 0,30 9 * * *}", "0,30 9 * * *", "quote it"),
        ("args: {hours: 09:00-12:00,13:00-17:00}", "09:00-12:00,13:00-17:00", "quote it"),
    ],
)
def test_a_comma_in_a_number(examine_text, keys, split, advice):
    problem = one_problem(examine_text, f"a: {{run: pay, next: z, {keys}}}\n")
    assert problem.line == 4
    assert problem.message.startswith(f"YAML splits {split} at the comma; {advice}")


@pytest.mark.parametrize(
    ("output", "line", "key", "cure"),
    [
        ("{note: paid, thanks}", 6, "thanks", 'quote the text, as in `"paid, thanks"`'),
        ("{note: it's paid, thanks, Bo, n: 1}", 6, "thanks", """as in `"it's paid, thanks, Bo"`"""),
        ("{n: 1,\n    note: paid,\n    many thanks}", 8, "many thanks", 'as in `"paid, many thanks"`'),
        ("[{a: {note: paid,thanks}}]", 6, "thanks", "quote the text"),
        ("{note: 'paid', thanks}", 6, "thanks", "give it one after a colon, or quote the text"),
        ("{thanks}", 6, "thanks", "give it one after a colon, or quote the text"),
    ],
)
def test_a_key_with_no_colon_is_a_warning(examine_text, output, line, key, cure):
    problem = one_problem(
        examine_text, f"a: {{on: {{no: z, ok: b}}}}\nb: {{end: completed,\n  output: {output}}}\n"
    )
    assert (problem.severity, problem.line) == ("warning", line)
    assert f"YAML reads {key!r} as a key with no value" in problem.message and cure in problem.message


@pytest.mark.parametrize("args", ['{note: "paid, thanks"}', "{note: paid, thanks: }", "{thanks: null}"])
def test_quoted_text_a_null_with_its_colon_and_events_without_fields_get_none(examine_text, args):
    case = f"a: {{run: pay, args: {args}, on: {{ok: z, no: z}}}}\n---\nevents: {{ok: {{n: int}}, no}}\n"
    assert not examine_text(whole(case)).problems


def test_outside_braces_the_error_about_it_gives_the_same_advice(examine_text):
    problem = one_problem(examine_text, "a:\n  after:\n    delay: 1,5h\n    to: z\n")
    assert "is not a duration" in problem.message and problem.message.endswith("; write `1.5h`")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("a: {run: pay, args: {n: =min(1,5)}, next: z}", "quote this expression"),
        ("a: {on: {ok: z, no: order:gone}}", "unknown state 'order:gone'"),
        ("a: {after: {at: 2030-13-01T09:00, to: z}}", "is not a date or time"),
        ("a:\n  on:\n    order:paid: z\n   no: z", "check the indentation"),
    ],
)
def test_another_mistake_gets_neither_hint(examine_text, case, message):
    problem = one_problem(examine_text, f"{case}\n")
    assert message in problem.message
    assert SPACE not in problem.message and "at the comma" not in problem.message


def test_colons_and_commas_that_are_meant_pass(load):
    definition = load(
        whole("""
            a:
              run: pay
              args: {url: http://x, at: 09:30, pair: [1,5], n: 1,m: 2, a:b: 1, c:d: , 'e:f'}
              task:
                roles:
                  - team:credit
              on: {order:paid: z}
            ---
            description:
              Note:this is text
            events: {order:paid}
        """)
    )
    assert list(definition.events) == ["order:paid"]
    assert list(definition.states["a"].args) == ["url", "at", "pair", "n", "m", "a:b", "c:d", "e:f"]

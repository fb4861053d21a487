"""One table, however it is written: YAML, JSON, models, the stored form, and the JSON Schema."""

import json
import re
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from fsm_engine import Definition, Limits, Retry, Row, State, Timer
from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.definition.loading.source import Source, read_source
from fsm_engine.definition.schema import canonical, digest, json_schema
from fsm_engine.values import decode, encode
from tests.support.checking import checked

HERE = Path(__file__).parent
SAMPLES = [HERE / "checkout.yaml", HERE / "every_key.yaml", HERE / "every_branch.yaml"]
DOCUMENTED = re.findall(
    r"```yaml\n(name:.*?)```", (HERE / "../../docs/reference/definitions.md").read_text("utf-8"), re.S
)
END = "name: p\ninitial: a\nstates:\n  a:\n    end: completed\n"


def from_python(data):
    source = Source(data)
    definition = checked(source)
    assert source.problems == []
    return definition


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_every_form_has_one_digest(load, file):
    definition, data = load(file.read_bytes()), read_source(file, Limits()).data
    forms = [
        load(json.dumps(data, indent="\t", separators=("\t,", "\n:\t")), suffix=".json"),
        load(json.dumps(data, sort_keys=True, separators=(",", ":")), suffix=".json"),
        from_python(data),
        from_python(definition),
        from_python({**data, "states": definition.states}),
    ]
    assert {digest(form) for form in forms} == {digest(definition)}


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_the_stored_form_reads_back(load, file):
    definition = load(file.read_bytes())
    stored = encode(canonical(definition))
    read_back = Definition.model_validate(decode(stored))
    assert dict(read_back) == dict(definition)
    assert encode(canonical(read_back)) == stored


def test_models_and_shorthands_are_one_table(load):
    written = load("""
        name: p
        initial: a
        on: {stop: z}
        states:
          a: {run: x, retry: false, next: z, after: {delay: 90m, to: z}}
          z: {end: completed}
    """)
    a = State(
        run="x", retry=Retry(attempts=1), next=[Row(to="z")], after=Timer(delay=timedelta(hours=1.5), to="z")
    )
    built = Definition(
        name="p", initial="a", on={"stop": Row(to="z")}, states={"a": a, "z": State(end="completed")}
    )
    assert digest(from_python(built)) == digest(written)


def test_a_timer_among_rows_is_refused_and_does_not_lose_its_time():
    with pytest.raises(ValidationError, match="delay"):
        State(next=Timer(delay="1h", to="z"))


def test_the_digest_tells_types_apart():
    outputs = [1, 1.0, "1", True, Decimal(1), {"$decimal": "1"}, None]
    tables = [{"name": "p", "initial": "a", "states": {"a": State(end="completed", output=o)}} for o in outputs]
    assert len({digest(from_python(table)) for table in tables}) == len(outputs)


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_is_read_as_json(load, ensure_ascii):
    output = ['😀 é \x7f \x85 \u2028 \0 \t / " \\', "2030-01-01", {"<<": {"a": 1}}, 1e22, 1e-7, -0.0, 10**30]
    data = {"name": "p", "initial": "a", "states": {"a": {"end": "completed", "output": output}}}
    text = "\ufeff\t" + json.dumps(data, ensure_ascii=ensure_ascii).replace("/", "\\/") + "\r\n\t"
    assert repr(load(text.encode(), suffix=".json").states["a"].output) == repr(output)


def test_yaml_is_version_1_2(load):
    definition = load(END + "    output: [on, no, 12:30, 1e3, 2030-01-01, {on: 1, 007: 2}]")
    assert definition.states["a"].output == ["on", "no", "12:30", 1000.0, date(2030, 1, 1), {"on": 1, "007": 2}]


@pytest.mark.filterwarnings("error")
def test_aliases_and_merges(load):
    definition = load(END + "    output: [&x {a: 1, b: 2}, {<<: *x, b: 3}, &x 4, *x]")
    assert definition.states["a"].output == [{"a": 1, "b": 2}, {"a": 1, "b": 3}, 4, 4]


BLOCKS = """name: p
initial: a
states:
  a:
    next:
      - when: vars.x
        to: z
      - z
  z:
    end: completed
"""


@pytest.mark.parametrize(
    ("text", "suffix", "line", "message"),
    [
        ("", ".yaml", 1, "the file is empty"),
        ("- a", ".yaml", 1, "a definition is a mapping"),
        ("a:\n\tb: 1", ".yaml", 2, "indent with spaces"),
        ("a:\xa01\nb: 2", ".yaml", 2, "no-break spaces"),
        (BLOCKS.replace("initial: a", 'initial: "a'), ".yaml", 2, "close the quote that opens on this line"),
        (BLOCKS.replace("  z:", "  z"), ".yaml", 9, "end the key with a colon"),
        (BLOCKS.replace("- z", "-z"), ".yaml", 8, "put a space after the dash"),
        (BLOCKS.replace("        to: z", "      to: z"), ".yaml", 7, "check the indentation from line 6 to here"),
        (BLOCKS.replace("  z:", " z:"), ".yaml", 9, "check the indentation from line 1 to here"),
        (BLOCKS.replace("initial: a", "initial: {a: 1"), ".yaml", 3, "close the bracket that opens on line 2"),
        ("a: 1\n---\nb: 2", ".yaml", 2, "single document"),
        ("a: 1\nb: !!python/object/apply:print [1]", ".yaml", 2, "is not allowed"),
        ("a: !!map b", ".yaml", 1, "is not allowed"),
        ("when: !input.paid", ".yaml", 1, "write `not`"),
        ("a: {b: =input.c[0]}", ".yaml", 1, "quote this expression"),
        ('when: "a" in input.b', ".yaml", 1, "quote this expression"),
        ("a: 2030-02-30", ".yaml", 1, "quote it if it is text"),
        ('a: "\\ud800"', ".yaml", 1, "lone surrogate"),
        ('a: "\\UFFFFFFFF"', ".yaml", None, "cannot read the file"),
        ("%YAML 1.3\n---\na: 1", ".yaml", None, "cannot read the file"),
        ("a: &a [*a]", ".yaml", 1, "limit of 100 levels"),
        ("a: &a {<<: *a}", ".yaml", 1, "inside its own anchor"),
        pytest.param("a: 0x" + "f" * 5_000, ".yaml", 1, "too many digits", id="hexadecimal"),
        (b"a: caf\xe9", ".yaml", 1, "save the file as UTF-8"),
        (b'{"a": "caf\xe9"}', ".json", 1, "save the file as UTF-8"),
        ('{"a": 1,\n// b\n}', ".json", 2, "not valid JSON"),
        ('{"a": NaN}', ".json", 1, "not a JSON number"),
    ],
)
def test_an_unreadable_file_is_one_problem(examine_text, text, suffix, line, message):
    [problem] = examine_text(text, suffix=suffix).problems
    assert problem.line == line
    assert message in problem.message


def test_json_problems_have_lines(examine_text):
    text = '{"name": "p",\r\n"initial": "b",\r\n"name": "q",\r\n"states": {"a": {"end": "completed"}}}'
    problems = examine_text(text.encode(), suffix=".json").problems
    assert [(each.line, each.message[:15]) for each in problems] == [
        (2, "unknown state '"),
        (3, "duplicate key '"),
    ]


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}, *a{0}]}}"])
def test_an_alias_bomb_is_refused(examine_text, level):
    text = "a0: &a0 {b: c}\n" + "".join(f"a{n + 1}: &a{n + 1} {level.format(n)}\n" for n in range(40))
    [problem] = examine_text(text, limits=Limits(definition_bytes=20_000)).problems
    assert "with its aliases expanded" in problem.message


@pytest.mark.parametrize("data", [[10**5_000], {"states": {10**5_000: {}}}], ids=["whole", "name"])
def test_a_number_too_large_to_print_is_a_problem_like_any_other(data):
    source = Source(data)
    assert checked(source) is None
    assert re.search("a huge list|too many digits", source.problems[0].message)


def test_the_slow_search_for_hints_stops_after_a_hundred_problems():
    states = {"a": {"on": {"event": "z"}}, "z": {"end": "completed"}}
    source = Source(
        {"name": "p", "initial": "a", "states": states, "events": {f"event{n}": {} for n in range(150)}}
    )
    checked(source)
    assert (len(source.problems), sum("did you mean" in each.message for each in source.problems)) == (150, 100)


def test_of_merged_mappings_the_first_wins(load):
    definition = load(END + "    output: {<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 3}")
    assert [state.output for state in definition.states.values()] == [{"a": 3, "b": 1, "c": 2}]


def test_the_size_limits_are_named(examine_text):
    [problem] = examine_text(END + "#" * 2**20).problems
    assert "limit of 1 MiB" in problem.message
    states = {f"s{n}": {"next": f"s{n + 1}"} for n in range(2001)}
    shared = {f"e{n}": "s0" for n in range(1001)}
    for extra, message in [
        ({"states": states}, "2,001 states are more than the limit of 2,000"),
        ({"states": dict(list(states.items())[:100]), "on": shared}, "limit of 100,000"),
        ({"description": "x" * 2**20}, "limit of 1 MiB"),
    ]:
        source = Source({"name": "p", "initial": "s0", **extra})
        assert checked(source) is None
        assert message in source.problems[0].message


def test_the_largest_table_is_checked_to_its_end():
    states = {
        f"s{n}": {"run": "x", "catch": {"any": f"s{max(n - 1, 0)}"}, "next": f"s{n + 1}"} for n in range(1999)
    }
    states["s1999"] = {"end": "completed", "output": "=[steps.s0, steps.s1998]"}
    assert len(from_python({"name": "p", "initial": "s0", "states": states}).states) == 2000


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_the_json_schema_takes_every_shorthand_and_no_unknown_key(file):
    Draft202012Validator.check_schema(json_schema())
    validator, data = Draft202012Validator(json_schema()), read_source(file, Limits()).data
    assert list(validator.iter_errors(data)) == []
    for state in (
        {"parallel": {}},
        {"next": {"too": "a"}},
        {"on": {"a": [{"from": "a"}]}},
        {"retry": {"tries": 1}},
        {"undo": {"run": "a", "args": {}}},
        {"after": {"in": "1h"}},
    ):
        assert not validator.is_valid({**data, "states": {"a": state}})
    assert not validator.is_valid({**data, "schedule": {}})
    assert not validator.is_valid({**data, "input": {"a": {"type": "str", "max": 1}}})


def test_the_documented_definitions_are_sound(tmp_path):
    for position, text in enumerate(DOCUMENTED):
        (tmp_path / f"{position}.yaml").write_text(text, "utf-8")
    findings = examine_path(tmp_path, with_steps=False)
    assert findings.problems == []
    assert len(findings.processes) == len(DOCUMENTED) >= 3

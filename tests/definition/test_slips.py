"""A newcomer's slips, and the innocent text that resembles them."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from fsm_engine import State
from fsm_engine.definition.checks.error_names import ENGINE_ERRORS
from fsm_engine.definition.schema import digest, json_schema

TABLE = "name: p\ninput: {who: str}\ninitial: a\nstates:\n  a: {run: work, next: z, %s}\n  z: {end: completed}\n"


class AccountFrozen(Exception):
    pass


def work(**args): ...


STEPS = {"work": work}


@pytest.mark.parametrize(
    ("keys", "path", "meant"),
    [
        ("args: {who: input.who}", "args.who", "=input.who"),
        ("args: {all: [{who: input.who + '!'}]}", "args.all[0].who", "=input.who + '!'"),
        ("args: {who: '{{ input.x }}'}", "args.who", "=input.x"),
        ("args: {id: '${{ instance_id }}'}", "args.id", "=instance_id"),
        ("args: {text: 'Hi {{input.who}}, ${now}'}", "args.text", "=f'Hi {input.who}, {now}'"),
        ("on: {go: {set: {ref: '${event.data.ref}'}}}", "on.go.set.ref", "=event.data.ref"),
        ("on: {go: {append: {all: steps.a}}}", "on.go.append.all", "=steps.a"),
    ],
)
def test_a_forgotten_equals_sign_is_a_warning(examine_text, keys, path, meant):
    [problem] = examine_text(TABLE % keys).problems
    assert (problem.severity, problem.line, problem.path) == ("warning", 5, f"states.a.{path}")
    assert problem.message.endswith(f"write `{meant}`")


def test_it_is_also_found_in_vars_and_output_and_with_undeclared_input(examine_text):
    text = "name: p\nvars: {v: input.x}\ninitial: a\nstates: {a: {end: completed, output: vars.v}}"
    assert [problem.path for problem in examine_text(text).problems] == ["vars.v", "states.a.output"]


@pytest.mark.parametrize(
    "text", ["input.csv", "error.log", "event.created", "input", "now", "{{ name }}", "${HOME}", '="input.who"']
)
def test_text_that_only_resembles_an_expression_passes(load, text):
    assert load(TABLE % f"args: {{x: '{text}'}}").states["a"].args == {"x": text}


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        ("catch: {AcountFrozen: z}", "AccountFrozen"),
        ("catch: {bank.AccountFrozen: z}", "AccountFrozen"),
        ("catch: {Any: z}", "any"),
        ("catch: {OutcomeUnkown: z}", "OutcomeUnknown"),
        ("retry: {never_on: [ValueError, KeyErorr]}", "KeyError"),
        ("retry: {also_on: StepTimeOut}", "StepTimeout"),
        ("undo: {run: work, retry: {never_on: AccountFrozn}}", "AccountFrozen"),
    ],
)
def test_a_near_miss_of_an_error_name_is_a_warning(examine_text, keys, meant):
    [problem] = examine_text(TABLE % keys, STEPS).problems
    assert (problem.severity, problem.line) == ("warning", 5)
    assert problem.message.endswith(f"did you mean {meant!r}?")


def test_error_names_are_checked_in_defaults_against_the_module_beside(examine_text, tmp_path):
    code = "from fsm_engine import step\nclass CardStolen(Exception): ...\n@step\ndef work(): ..."
    (tmp_path / "process.py").write_text(code)
    [problem] = examine_text(TABLE % "" + "defaults: {retry: {never_on: CardStollen}}", {}).problems
    assert (problem.path, "'CardStolen'?" in problem.message) == ("defaults.retry.never_on", True)


def test_an_error_name_that_is_real_or_far_from_any_passes(load):
    class AccountsFrozen(Exception):
        pass

    names = ["AccountFrozen", AccountsFrozen.__name__, "ConnectError", "RateLimited", "OSError", "any"]
    rows = ", ".join(f"{name}: z" for name in names)
    assert list(load(TABLE % f"catch: {{{rows}}}", STEPS).states["a"].catch) == names


def test_every_documented_error_of_the_engine_is_known():
    page = (Path(__file__).parents[2] / "docs/reference/definitions.md").read_text("utf-8")
    assert {*re.findall(r"^\| `([A-Z]\w+)` \|", page, re.MULTILINE), "PermanentError"} == set(ENGINE_ERRORS)


@pytest.mark.parametrize(("written", "shown"), [("3", "3"), ("unlimited", "unlimited"), ("0", "1")])
def test_a_bare_number_of_retries_is_shown_its_mapping(examine_text, written, shown):
    [problem] = examine_text(TABLE % f"retry: {written}").problems
    assert (problem.severity, f"write {{attempts: {shown}}}" in problem.message) == ("error", True)


def test_an_unknown_step_says_whether_its_module_exists(examine_text, tmp_path):
    [problem] = examine_text(TABLE % "", {}).problems
    assert "there is no process.py beside process.yaml" in problem.message
    (tmp_path / "process.py").touch()
    [problem] = examine_text(TABLE % "", {}).problems
    assert problem.message.startswith("unknown step 'work'; mark it with @step in process.py")


@pytest.mark.parametrize("suffix", [".json", ".yaml"])
def test_an_editors_schema_key_is_ignored(load, examine_text, suffix):
    plain = {"name": "p", "initial": "a", "states": {"a": {"end": "completed"}}}
    marked = {"$schema": "./schema.json", **plain}
    assert digest(load(json.dumps(marked), suffix=suffix)) == digest(load(json.dumps(plain)))
    assert Draft202012Validator(json_schema()).is_valid(marked)
    [problem] = examine_text(TABLE % "$schema: x").problems
    assert "unknown key '$schema'" in problem.message


def test_a_model_built_directly_raises_pydantics_error():
    with pytest.raises(ValidationError, match="nxt"):
        State(nxt="b")

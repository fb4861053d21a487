from textwrap import dedent
from unittest.mock import Mock

import pytest

from fsm_engine import DefinitionError, Engine, StorageError
from fsm_engine.definition.loading.loader import examine_path
from tests.definition.marked import assert_marked_problems, whole

CALLEE = """
    name: invoice
    input:
      order: str
      note: {type: str, default: ""}
      lines: {type: list, default: [], items: {type: dict, fields: {sku: str}}}
    initial: waiting
    states:
      waiting: {on: {paid: done}}
      done: {end: completed}
"""


@pytest.fixture
def callee(tmp_path):
    file = tmp_path / "the callee.yaml"
    file.write_text(dedent(CALLEE))
    return file


def test_a_call_is_held_against_the_fields_of_a_process_in_the_same_load(tmp_path, callee):
    text = whole("""
        a: {call: invoice, input: {order: A1, lines: [{sku: =input.sku}]}, next: b}
        b: {call: invoice, input: =input, next: c}
        c: {call: invoice, next: d}  # error: the input of 'invoice' needs the field 'order'
        d:
          parallel:
            typo: {call: invoice, input: {ordre: A1}}  # error: did you mean 'order'?
            deep: {call: invoice, input: {order: A1, lines: [{sku: a, n: 1}]}}  # error: has no field 'n'
            split: {call: invoice, input: {order: =min(input.a, input.b)}}  # error: quote this expression
            unknown: {call: invocie}  # error: unknown process 'invocie'; did you mean 'invoice'?
            itself: {call: p, input: {anything: 1}}
          next: z
    """)
    (tmp_path / "process.yaml").write_text(text)
    findings = examine_path(tmp_path, with_steps=False)
    assert findings.processes.pop().definition.name == "invoice"
    assert_marked_problems(findings, text)


def test_one_file_may_call_its_neighbours_and_what_is_stored(examine_text, tmp_path, callee):
    (tmp_path / "broken.yaml").write_text("states: [")
    text = whole("""
        a: {call: invoice, input: {ordre: A1}, next: b}  # error: did you mean 'order'?
        b: {call: broken, next: c}
        c: {call: archive, next: d}  # warning: the input of 'archive' needs the field 'year'
        d: {call: archiv, next: e}  # error: did you mean 'archive'?
        e: {call: zzz, next: z}  # error: the processes are: archive, broken, invoice, p
    """)
    with Engine(f"sqlite:///{tmp_path}/fsm.db") as engine:
        states = {"z": {"end": "completed"}}
        engine.register({"name": "archive", "input": {"year": "int"}, "initial": "z", "states": states})
        assert_marked_problems(examine_text(text, stored=engine), text)


def test_the_database_is_asked_only_for_a_process_outside_the_load(load):
    stored = Mock()
    assert load(whole("a: {call: p, next: z, on: {stop: z}}\n"), stored=stored)
    assert stored.mock_calls == []


def test_a_stored_process_that_cannot_be_read_may_still_be_called(load):
    stored = Mock(processes=lambda: ["newer"], definition=Mock(side_effect=StorageError("needs newer code")))
    assert load(whole("a: {call: newer, next: z}\n"), stored=stored)


@pytest.mark.parametrize(("detach", "warnings"), [("false", 0), ("true", 1)])
def test_a_declared_event_may_be_for_a_child(tmp_path, callee, detach, warnings):
    text = f"a: {{call: invoice, input: =input, detach: {detach}, next: z}}\n---\nevents: {{paid: {{}}}}\n"
    (tmp_path / "process.yaml").write_text(whole(text))
    problems = examine_path(tmp_path, with_steps=False).problems
    assert [problem.message for problem in problems] == ["no row takes the event 'paid'"] * warnings


def test_an_engine_knows_the_stored_processes(tmp_path, callee):
    states = {"a": {"call": "invoice", "input": "=input", "next": "z"}, "z": {"end": "completed"}}
    caller = {"name": "p", "initial": "a", "states": states}
    (tmp_path / "apart").mkdir()
    (tmp_path / "apart/p.yaml").write_text(whole("a: {call: invoice, input: =input, next: z}\n"))
    with Engine(f"sqlite:///{tmp_path}/fsm.db") as engine:
        with pytest.raises(DefinitionError, match="unknown process 'invoice'"):
            engine.register(caller)
        engine.load(callee)
        assert engine.register(caller) == 1
        assert engine.load(tmp_path / "apart") == {"p": 1}


@pytest.mark.parametrize(
    "case",
    [
        "a: {run: x, next: b}\nb: {call: p, next: z}  # warning: calls itself",
        "a: {parallel: {one: {run: x}, two: {call: p}}, next: z}  # warning: calls itself",
        "a: {for_each: [1], do: {call: p}, next: z}  # warning: calls itself",
        "a: {call: p, detach: true, next: z}  # warning: calls itself",
        "a: {run: x, next: b}\nb: {call: p, detach: true, next: z}",
        "a: {next: [{when: input.n, to: b}, z]}\nb: {call: p, next: z}",
        "a: {on: {go: b}}\nb: {call: p, next: z}",
        "a: {for_each: =input.rows, do: {call: p}, next: z}",
        "a: {parallel: {one: {call: p, when: input.n}}, next: z}",
        "a: {parallel: {one: {run: x}, two: {call: p}}, join: any, next: z}",
    ],
)
def test_a_recursion_needs_a_way_to_stop(examine_text, case):
    text = whole(case + "\n")
    assert_marked_problems(examine_text(text), text)

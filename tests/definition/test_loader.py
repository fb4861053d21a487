import functools
import sys
from decimal import Decimal
from typing import Protocol, TypedDict

import pytest
from pydantic import BaseModel, field_validator

from fsm_engine import InvalidInput
from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.definition.signatures import InvalidArguments, StepFunction, step_functions

TABLE = "name: %s\ninitial: a\nstates:\n  a: {run: work, next: z}\n  z: {end: completed}\n"
STEP = "from fsm_engine import step\n%s\n@step\ndef work():\n    return VALUE\n"


def folder(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


def result_of(findings):
    assert findings.problems == []
    return findings.processes[0].functions["work"].function()


def test_steps_are_imported_privately_and_may_import_their_neighbours(tmp_path):
    import email

    path_before = list(sys.path)
    for value in "12":
        files = {
            "email.yaml": TABLE % "p",
            "email.py": STEP % "from .near import VALUE",
            "near.py": f"VALUE = {value}",
        }
        assert result_of(examine_path(folder(tmp_path / value, files))) == int(value)
    assert sys.path == path_before
    assert sys.modules["email"] is email
    assert "near" not in sys.modules


def test_a_module_is_shared_until_it_is_edited(tmp_path):
    folder(tmp_path, {"my-flow.yaml": TABLE % "p", "my-flow.py": STEP % "VALUE = []"})
    assert result_of(examine_path(tmp_path)) is result_of(examine_path(tmp_path / "my-flow.yaml"))
    folder(tmp_path, {"my-flow.py": STEP % "VALUE = [1]"})
    assert result_of(examine_path(tmp_path)) == [1]


def test_given_steps_win_and_only_marked_functions_are_found(tmp_path):
    folder(tmp_path, {"p.yaml": TABLE % "p", "p.py": "def work(): ..."})
    assert "mark it with @step" in examine_path(tmp_path).problems[0].message
    folder(tmp_path, {"p.py": STEP % "VALUE = 1"})
    assert result_of(examine_path(tmp_path, {"work": lambda: 2})) == 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("import near", "import a neighbour as `from . import near`"),
        ("from . import near", "NameError"),
    ],
)
def test_a_failed_import_is_one_problem_with_its_line(tmp_path, code, message):
    folder(tmp_path, {"p.yaml": TABLE % "p", "p.py": STEP % code, "near.py": "missing"})
    [problem] = examine_path(tmp_path).problems
    assert (problem.file, problem.line) == (str(tmp_path / "p.py"), 2)
    assert message in problem.message
    assert examine_path(tmp_path, with_steps=False).problems == []


def test_which_files_of_a_folder_are_read(tmp_path):
    skipped = dict.fromkeys(
        [".a.yaml", "_a.yaml", "fsm.schema.json", "a.txt", "sub/a.yaml", "old.yaml/a.yaml"], "?"
    )
    folder(tmp_path, {"a.yaml": TABLE % "a", "b.YML": TABLE % "b", **skipped})
    findings = examine_path(tmp_path, with_steps=False)
    assert findings.problems == []
    assert [process.definition.name for process in findings.processes] == ["a", "b"]


def test_two_files_cannot_define_one_process(tmp_path):
    folder(tmp_path, {"a.yaml": TABLE % "p", "b.yaml": TABLE % "p"})
    [problem] = examine_path(tmp_path, with_steps=False).problems
    assert str(problem) == f"{tmp_path / 'b.yaml'}:1: name: {tmp_path / 'a.yaml'} also defines 'p'"


def test_nothing_to_load_is_a_problem(tmp_path):
    assert "has no .yaml" in examine_path(tmp_path).problems[0].message
    assert "no such file or folder" in examine_path(tmp_path / "x").problems[0].message


class Order(BaseModel):
    amount: Decimal

    @field_validator("amount")
    @classmethod
    def _known(cls, amount):
        return {1: amount}[amount]


class Shape(TypedDict):
    x: int


class Gateway(Protocol):
    def charge(self): ...


def test_arguments_are_converted_by_their_hints():
    def work(ctx, order: Order, n: "int", plain, unresolved: "Missing", *, note: str = ""): ...  # noqa: F821

    function = StepFunction("work", functools.partial(work, note="a"))
    args = {"order": {"amount": "1"}, "n": "2", "plain": [], "unresolved": 3}
    bound = function.bind(args, takes_all=True)
    assert function.takes_context
    assert bound == {"order": Order(amount=1), "n": 2, "plain": [], "unresolved": 3}
    assert bound["plain"] is not args["plain"]
    for order, message in [({}, r"order\.amount"), ({"amount": 2}, "KeyError")]:
        with pytest.raises(InvalidArguments, match=message):
            function.bind({**args, "order": order}, takes_all=True)


def test_a_hint_that_cannot_be_enforced_does_not_stop_the_load():
    def work(shape: Shape, gateway: Gateway, odd: "sys.nothing"): ...

    assert StepFunction("work", work).convert("shape", {"x": 1}) == {"x": 1}


def test_an_undo_or_lookup_gets_only_what_it_names():
    args = {"a": 1, "b": 2}
    assert StepFunction("undo", lambda a: None).bind(args, takes_all=False) == {"a": 1}
    assert StepFunction("undo", lambda **rest: None).bind(args, takes_all=False) == args
    with pytest.raises(InvalidArguments, match="no parameter 'b'"):
        StepFunction("work", lambda a: None).bind(args, takes_all=True)


@pytest.mark.parametrize("steps", [{"work": "os.getcwd"}, [print]])
def test_steps_must_be_functions_by_name(steps):
    with pytest.raises(InvalidInput, match="function"):
        step_functions(steps)

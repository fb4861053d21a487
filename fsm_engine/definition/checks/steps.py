"""Checks against the step functions: each exists, and its `args` fit."""

from collections.abc import Mapping
from pathlib import Path as FilePath

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import ExpressionError, Path, compile_template, expressions_in
from fsm_engine.definition.signatures import InvalidArguments, StepFunction
from fsm_engine.support.text import did_you_mean
from fsm_engine.values import Value


def check(subject: Subject, functions: Mapping[str, StepFunction]) -> None:
    for name, state in subject.states.items():
        if "external" in subject.damage.near("states", name):
            continue
        for key, step in state.steps(external=False).items():
            path = ("states", name, key)
            if step not in functions:
                hint = did_you_mean(step, functions) or _where_steps_live(subject.source.file)
                subject.error(path, f"unknown step {step!r}{hint}")
            else:
                _check_args(subject, name, path, functions[step])


def _where_steps_live(file: str | None) -> str:
    if file is None:
        return "; pass it in steps=, and if that is a module, mark it with @step"
    code = FilePath(file).with_suffix(".py")
    if code.is_file():
        return f"; mark it with @step in {code.name}, or pass it in steps="
    missing = f"there is no {code.name} beside {FilePath(file).name}"
    return f"; {missing}: write it there and mark it with @step, or pass it in steps="


def _check_args(subject: Subject, state: str, path: Path, function: StepFunction) -> None:
    args = subject.states[state].args
    for message in function.missing(args.keys() | subject.damage.near("states", state)):
        subject.error(path, message)
    for name, template in args.items():
        place = ("states", state, "args", name)
        if not function.accepts(name):
            if path[-1] == "run" and not (template is None and has_split_expression(args)):
                subject.error(place, function.unknown(name))
        elif not any(expressions_in(template)):
            try:
                function.convert(name, compile_template(template)({}))
            except InvalidArguments as error:
                subject.error(place, str(error))


def has_split_expression(args: Value) -> bool:
    """YAML reads {a: =min(x, y)} as two keys. The first half is reported, and the second is no argument."""
    try:
        compile_template(args)
    except ExpressionError:
        return True
    return False

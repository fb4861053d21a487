"""Checks against the step functions: each exists, and its `args` fit."""

from collections.abc import Mapping

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions import ExpressionError, Path, compile_template, expressions_in
from fsm_engine.definition.signatures import InvalidArguments, StepFunction
from fsm_engine.text import did_you_mean
from fsm_engine.values import Value

_WHERE_STEPS_LIVE = "; mark it with @step in the .py file beside the definition, or pass it in steps="


def check(subject: Subject, functions: Mapping[str, StepFunction]) -> None:
    for name, state in subject.definition.states.items():
        used = {"run": state.run, "lookup": state.lookup, "undo": state.undo and state.undo.run}
        for key, step in used.items():
            if not isinstance(step, str):
                continue
            path = ("states", name, key)
            if step not in functions:
                subject.error(path, f"unknown step {step!r}{did_you_mean(step, functions) or _WHERE_STEPS_LIVE}")
            else:
                _check_args(subject, name, path, functions[step])


def _check_args(subject: Subject, state: str, path: Path, function: StepFunction) -> None:
    args = subject.definition.states[state].args
    for message in function.missing(args.keys() | subject.damage.near("states", state)):
        subject.error(path, message)
    for name, template in args.items():
        place = ("states", state, "args", name)
        if not function.accepts(name):
            if path[-1] == "run" and not (template is None and _has_split_expression(args)):
                subject.error(place, function.unknown(name))
        elif not any(expressions_in(template)):
            try:
                function.convert(name, compile_template(template)({}))
            except InvalidArguments as error:
                subject.error(place, str(error))


def _has_split_expression(args: Value) -> bool:
    """YAML reads {a: =min(x, y)} as two keys. The first half is reported, and the second is no argument."""
    try:
        compile_template(args)
    except ExpressionError:
        return True
    return False

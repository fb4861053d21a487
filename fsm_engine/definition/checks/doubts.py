"""Checks of what an error says about a step's effect: `catch` and `never_on` say nothing, `no_effect_on` does."""

from collections.abc import Iterator, Mapping

from fsm_engine.definition.checks.error_names import ENGINE_ERRORS, near_miss
from fsm_engine.definition.checks.exceptions import Exceptions
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import State
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.steps import PermanentError, RetryAfter

# These are found by the engine and not raised by the step, so no declaration can rule out their effect.
_NOT_THE_STEPS = ("any", "StepTimeout", "WorkerLost", "OutcomeUnknown", "InvalidResult")


def check(subject: Subject, functions: Mapping[str, StepFunction] | None, exceptions: Exceptions) -> None:
    for name, state in subject.states.items():
        for position, error in enumerate(state.no_effect_on):
            if fault := _fault_of_declared(error, state):
                subject.error(("states", name, "no_effect_on", position), f"{error!r} {fault}")
        step = functions.get(state.run) if functions and state.run else None
        has_stake = state.run and (state.undo or state.delivery == "at_most_once")
        if not has_stake or (step and step.is_transactional):
            continue
        for path, error in _named_errors(subject, name, state):
            # An external worker says with each failure whether anything happened.
            if not state.external and _leaves_doubt(error, state, exceptions, has_code=functions is not None):
                subject.warn(
                    path,
                    f"after {error}, {state.run} in {name!r} may have happened, so the visit is left in doubt; "
                    f"if it cannot have, add {error} to `no_effect_on`, or raise a PermanentError",
                )


def _fault_of_declared(error: str, state: State) -> str | None:
    if error in _NOT_THE_STEPS:
        return "may follow an effect; name only errors that the step itself raises when nothing has happened"
    if not error.isidentifier():
        return "is not the name of a class; write several as a list, and each without its module"
    if state.retry and error in state.retry.also_on:
        return "is in `also_on` too, but an error in `no_effect_on` is never retried; raise RetryAfter for that"
    return None


def _named_errors(subject: Subject, name: str, state: State) -> Iterator[tuple[Path, str]]:
    yield from ((("states", name, "catch", error), error) for error in state.catch)
    if state.retry and "never_on" in state.retry.model_fields_set:
        for position, error in enumerate(state.retry.never_on):
            yield ("states", name, "retry", "never_on", position), error
    elif default := subject.definition.defaults.retry:
        yield from ((("states", name, "run"), error) for error in default.never_on)


def _leaves_doubt(error: str, state: State, exceptions: Exceptions, *, has_code: bool) -> bool:
    if error in state.no_effect_on or error in _NOT_THE_STEPS:
        return False
    classes = exceptions.near.get(error)
    if classes is None and (error in ENGINE_ERRORS or not has_code):
        return False
    classes = classes or exceptions.loaded.get(error)
    if not classes:
        # A near miss has a warning of its own.
        return not near_miss(error, exceptions.near)
    return not all(_has_no_effect(each, state) for each in classes)


def _has_no_effect(error: type, state: State) -> bool:
    is_declared = any(base.__name__ in state.no_effect_on for base in error.__mro__)
    return is_declared or issubclass(error, PermanentError | RetryAfter)

"""Checks of the error names in `catch`, `never_on` and `also_on`.

A step may raise a class from anywhere, so a name that is not known is no mistake. Only a near miss is.
"""

import builtins
import difflib
import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import ModuleType

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import Retry
from fsm_engine.definition.signatures import StepFunction

ENGINE_ERRORS = (
    *("PermanentError", "StepTimeout", "WorkerLost", "InvalidArguments", "InvalidResult", "OutcomeUnknown"),
    *("ExpressionError", "NoTransition", "RequirementNotMet", "TransitionLoop", "ContextTooLarge"),
    *("DamagedInstance", "BranchCancelled", "NotAList", "QuorumTooLarge", "TooManyBranches", "TooDeep"),
    *("InvalidInput", "NotFound", "TransactionEnded"),
)
# Above ConnectError beside ConnectionError, which are both real.
_VERY_CLOSE = 0.9


def check(root: Subject, functions: Mapping[str, StepFunction]) -> None:
    written = [(subject, path, name) for subject in root.tree() for path, name in _written_names(subject)]
    if not written:
        return
    known = {"any", *ENGINE_ERRORS, *_exceptions_in(vars(builtins)), *_exceptions_near(functions.values())}
    meant = {name: _near_miss(name, known) for name in {name for *_, name in written} - known}
    real = _loaded_exceptions() if any(meant.values()) else set()
    for subject, path, name in written:
        if meant.get(name) and name not in real:
            subject.warn(path, f"no error named {name!r} is known; did you mean {meant[name]!r}?")


def _written_names(subject: Subject) -> Iterator[tuple[Path, str]]:
    retries: dict[Path, Retry | None] = {}
    if subject.origin is None:
        retries["defaults", "retry"] = subject.definition.defaults.retry
    for name, state in subject.states.items():
        for error in state.catch:
            yield ("states", name, "catch", error), error
        retries["states", name, "retry"] = state.retry
        retries["states", name, "undo", "retry"] = state.undo.retry if state.undo else None
    for path, retry in retries.items():
        for key in ("never_on", "also_on") if retry else ():
            for position, error in enumerate(getattr(retry, key)):
                yield (*path, key, position), error


def _near_miss(name: str, known: Collection[str]) -> str | None:
    # Errors are matched by their bare names, so `bank.Frozen` is a miss too.
    word = name.rpartition(".")[2].casefold()
    folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    for match in difflib.get_close_matches(word, folded, cutoff=0.75):
        if sorted(match) == sorted(word) or difflib.SequenceMatcher(None, word, match).ratio() >= _VERY_CLOSE:
            return folded[match]
    return None


def _exceptions_near(steps: Iterable[StepFunction]) -> Iterator[str]:
    """Those of the steps' modules, and of the modules that these import by name."""
    modules = {inspect.getmodule(getattr(step.function, "func", step.function)) for step in steps}
    for module in filter(None, modules):
        for each in (module, *(value for value in vars(module).values() if type(value) is ModuleType)):
            yield from _exceptions_in(vars(each))


def _exceptions_in(namespace: Mapping[str, object]) -> Iterator[str]:
    for value in list(namespace.values()):
        # `type` first, because `isinstance` would wake a lazy proxy.
        if issubclass(type(value), type) and isinstance(value, type) and issubclass(value, BaseException):
            yield from (base.__name__ for base in value.__mro__ if issubclass(base, BaseException))


def _loaded_exceptions() -> set[str]:
    found: set[type] = set()
    frontier: list[type] = [BaseException]
    while frontier:
        subclasses: set[type] = set(type.__subclasses__(frontier.pop())) - found
        found |= subclasses
        frontier += subclasses
    return {each.__name__ for each in found}

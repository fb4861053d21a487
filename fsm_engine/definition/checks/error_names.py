"""Checks of the error names in `catch`, `never_on`, `also_on` and `no_effect_on`.

A step may raise a class from anywhere, so a name that is not known is no mistake. Only a near miss is.
"""

import difflib
from collections.abc import Collection, Iterator

from fsm_engine.definition.checks.exceptions import Exceptions
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import Retry

ENGINE_ERRORS = (
    *("PermanentError", "StepTimeout", "WorkerLost", "InvalidArguments", "InvalidResult", "OutcomeUnknown"),
    *("ExpressionError", "NoTransition", "RequirementNotMet", "TransitionLoop", "ContextTooLarge"),
    *("DamagedInstance", "BranchCancelled", "NotAList", "QuorumTooLarge", "TooManyBranches", "TooDeep"),
    *("TreeTooLarge", "InvalidInput", "NotFound", "TransactionEnded", "InvalidStep", "IdentifierTaken"),
)
# Above ConnectError beside ConnectionError, which are both real.
_VERY_CLOSE = 0.9


def check(root: Subject, exceptions: Exceptions) -> None:
    written = [(subject, path, name) for subject in root.tree() for path, name in _written_names(subject)]
    if not written:
        return
    known = {"any", *ENGINE_ERRORS, *exceptions.near}
    meant = {name: near_miss(name, known) for name in {name for *_, name in written} - known}
    for subject, path, name in written:
        if meant.get(name) and name not in exceptions.loaded:
            subject.warn(path, f"no error named {name!r} is known; did you mean {meant[name]!r}?")


def _written_names(subject: Subject) -> Iterator[tuple[Path, str]]:
    retries: dict[Path, Retry | None] = {}
    if subject.origin is None:
        retries["defaults", "retry"] = subject.definition.defaults.retry
    for name, state in subject.states.items():
        if state.external:
            # Its errors are no classes of Python's.
            continue
        for error in state.catch:
            yield ("states", name, "catch", error), error
        for position, error in enumerate(state.no_effect_on):
            yield ("states", name, "no_effect_on", position), error
        retries["states", name, "retry"] = state.retry
        retries["states", name, "undo", "retry"] = state.undo.retry if state.undo else None
    for path, retry in retries.items():
        for key in ("never_on", "also_on") if retry else ():
            for position, error in enumerate(getattr(retry, key)):
                yield (*path, key, position), error


def near_miss(name: str, known: Collection[str]) -> str | None:
    # Errors are matched by their bare names, so `bank.Frozen` is a miss too.
    word = name.rpartition(".")[2].casefold()
    folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    for match in difflib.get_close_matches(word, folded, cutoff=0.75):
        if sorted(match) == sorted(word) or difflib.SequenceMatcher(None, word, match).ratio() >= _VERY_CLOSE:
            return folded[match]
    return None

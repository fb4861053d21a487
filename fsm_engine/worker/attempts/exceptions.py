"""What an exception from a step means. It is the user's object, so anything that is asked of it may raise."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeGuard, cast

from msgspec.structs import replace

from fsm_engine.clock import span
from fsm_engine.durations import parse_duration
from fsm_engine.machine.failures import Failure, lineage_of, message_of
from fsm_engine.machine.steps.readings import most_careful
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.steps import PermanentError, RetryAfter

_ROOTS = ("Exception", "BaseException")


def outcome_of(error: BaseException, policy: Policy, *, has_reached_out: bool) -> Outcome:
    # The first frame is the worker's own.
    frames = object.__getattribute__(error, "__traceback__")
    whole = Failure.of(BaseException.with_traceback(error, frames and frames.tb_next))
    if not _is_group(error):
        return _read(error, whole, has_reached_out)
    leaves = list(_leaves(error))
    outcomes = [_read(each, Failure(lineage_of(each), message_of(each)), has_reached_out) for each in leaves]
    chosen = most_careful(outcomes, policy)
    assert chosen.failure is not None
    # `catch` may name the group too, which is less specific than its leaf.
    leaf, *bases = dict.fromkeys([*chosen.failure.lineage, *whole.lineage])
    lineage = [leaf, *sorted(bases, key=_ROOTS.__contains__)]
    others = f" (one of {len(leaves):,} errors in a group)" if len(leaves) > 1 else ""
    return replace(chosen, failure=replace(whole, lineage=lineage, message=chosen.failure.message + others))


def _read(error: BaseException, failure: Failure, has_reached_out: bool) -> Outcome:
    if issubclass(type(error), RetryAfter):
        # A subclass may have no usable delay, and is then retried like any other error.
        with suppress(Exception):
            delay = span(parse_duration(cast(RetryAfter, error).delay))
            return Outcome(Ending.ASKED_TO_RETRY, failure=failure, retry_after=delay)
        return Outcome(Ending.RAISED, failure=failure, has_reached_out=False)
    ending = Ending.REFUSED if issubclass(type(error), PermanentError) else Ending.RAISED
    return Outcome(ending, failure=failure, has_reached_out=has_reached_out)


def _is_group(error: BaseException) -> TypeGuard[BaseExceptionGroup[BaseException]]:
    """A group that is itself one of our errors has said what it means."""
    return issubclass(type(error), BaseExceptionGroup) and not issubclass(type(error), PermanentError | RetryAfter)


def _leaves(group: BaseException) -> Iterator[BaseException]:
    unseen = [group]
    while unseen:
        if _is_group(error := unseen.pop()):
            unseen += reversed(error.exceptions)
        else:
            yield error

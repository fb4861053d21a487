"""Failures as data: what `catch` matches, what an instance in `error` shows, and what becomes an alert."""

import traceback

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine.state_table import Stored
from fsm_engine.models import AlertKind
from fsm_engine.support.masking import masked_head, masked_traceback
from fsm_engine.support.text import storable

OUTCOME_UNKNOWN = "OutcomeUnknown"
WORKER_LOST = "WorkerLost"
BRANCH_CANCELLED = "BranchCancelled"


class Failure(Stored):
    lineage: list[str]
    """The exception's class name, then those of its bases."""
    message: str
    traceback: str | None = None
    cause: "Failure | None" = None
    """Of an OutcomeUnknown: how the attempt ended."""
    branch: str | None = None
    """Of a parent's error: the id of the branch that it came from."""

    @property
    def type(self) -> str:
        return self.lineage[0]

    @classmethod
    def named(cls, type: str, message: str) -> "Failure":
        """A failure that the engine finds, which no code raised."""
        return cls([type, "Exception"], storable(masked_message(type, message), 4_000))

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(lineage_of(error), message_of(error), storable(_traceback_of(error), 32_000))

    def shown(self) -> dict[str, str | None]:
        return {"type": self.type, "message": self.message, "traceback": self.traceback}


def masked_message(type: str, message: str) -> str:
    """That of a cancelled branch quotes its id, and nothing that others wrote."""
    return message if type == BRANCH_CANCELLED else masked_head(message)


def lineage_of(error: BaseException) -> list[str]:
    return [storable(base.__name__, 200) for base in type(error).__mro__ if base is not object]


def message_of(error: BaseException) -> str:
    try:
        return storable(masked_head(str(error)), 4_000)
    except BaseException:
        return "(the exception's __str__ failed)"


def _traceback_of(error: BaseException) -> str:
    """Formatting asks an exception, and each of its causes, for attributes that its class may answer badly."""
    try:
        return masked_traceback(error)
    except BaseException:
        frames = masked_head("".join(traceback.format_tb(object.__getattribute__(error, "__traceback__"))))
        return f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {message_of(error)}\n"


class Halt(Exception):
    """Raised by a rule to put the instance in `error`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure

    @classmethod
    def named(cls, type: str, message: str) -> "Halt":
        return cls(Failure.named(type, message))


class Unstorable(ExpressionError):
    """An expression gave a value that is past a limit."""


class Notice(Stored):
    """An alert that a decision raises about an effect. It stays open until a person has seen to it."""

    kind: AlertKind
    instance_uid: int
    episode: int
    process: str
    state: str
    message: str

"""The errors that callers see, named for what the caller does next."""

from collections.abc import Iterable, Sequence
from operator import not_
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field


class Problem(BaseModel):
    """One finding about a definition."""

    model_config = ConfigDict(frozen=True)

    message: str
    severity: Literal["error", "warning"] = "error"
    file: str | None = None
    line: int | None = None
    path: str = ""
    run: tuple[str, ...] = Field(default=(), exclude_if=not_)
    """For a broken invariant, the shortest run that breaks it, one move to a line."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return "\n".join([": ".join(part for part in (place, self.path, self.message) if part), *self.run])


class FsmError(Exception):
    """The base of every error that the engine raises."""

    discreet: str | None = None
    """Not public. If the message tells of an instance's values, this is for a caller who may not read them."""

    def or_discreetly(self, message: str | None) -> Self:
        self.discreet = message
        return self


class DefinitionError(FsmError):
    """Fix the definition: `problems` lists everything that is wrong with it."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(str(problem) for problem in self.problems))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


class InvalidInput(FsmError):
    """Fix the value that the message names. Nothing was changed."""


class TooLarge(InvalidInput):
    """Not public: callers catch InvalidInput, and only the HTTP API tells the two apart."""


class InvalidTransition(FsmError):
    """The move is refused now; `allowed` names the events or commands that are not.

    If a task or a `refuse` row has refused it, `reason` has just their words.
    """

    def __init__(self, message: str, allowed: Iterable[str] = (), reason: str | None = None) -> None:
        super().__init__(message)
        self.allowed, self.reason = list(allowed), reason


class NotAllowed(InvalidTransition):
    """The event decides a task, and this actor may not."""

    roles: Sequence[str] = ()
    """If it is for want of a role, those that would do."""


class Conflict(FsmError):
    """Someone else got there first: read the instance again."""


class VersionConflict(Conflict):
    """The instance is no longer at `expected_version`."""


class AlreadyExists(Conflict):
    """An identifier is held by `instance_id`. Or the id is of another process or input, or was deleted."""

    def __init__(self, message: str, instance_id: str | None = None) -> None:
        super().__init__(message)
        self.instance_id = instance_id


class NotFound(FsmError):
    """There is no such instance or process."""


class WorkerFailed(FsmError):
    """A worker has ended by itself: restart its program."""


class StorageError(FsmError):
    """The database could not be reached or used."""

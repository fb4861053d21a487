"""The refusals that a definition asks for, by a task or by a row. Unlike all others, these are stored."""

from collections.abc import Iterable, Sequence

from fsm_engine.errors import InvalidTransition
from fsm_engine.machine.instance import Snapshot


class Refused(InvalidTransition):
    """By a row. `places` has the instance that refused, and then those that passed the event to it."""

    reason: str

    def __init__(
        self, message: str, allowed: Iterable[str], instance: Snapshot, reason: str | None = None
    ) -> None:
        super().__init__(message, allowed, reason or message)
        self.places = [instance.uid]


class RefusedByTask(Refused):
    """Its caller gets NotAllowed."""

    roles: Sequence[str] = ()

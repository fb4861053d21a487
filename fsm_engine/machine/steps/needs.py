"""What an attempt asks of the worker that makes it: functions that fit, and the right company."""

from enum import StrEnum
from typing import NamedTuple

LOSSES_OF_A_SUSPECT = 2


class Need(NamedTuple):
    step: str
    lookup: str | None
    """Both are qualified."""
    arguments: tuple[str, ...]
    """Their names."""
    takes_all: bool
    """An undo or a lookup takes only the arguments that it names."""
    is_external: bool = False

    @property
    def signature(self) -> str:
        """As it is stored, so that a worker can pass over all that it has found not to fit."""
        return f"{self.step}({', '.join(self.arguments)}){'' if self.takes_all else '?'} {self.lookup or ''}"


class Company(StrEnum):
    """Most attempts are neither, and run beside anything. The values are stored."""

    FRAGILE = "fragile"
    """An `at_most_once` attempt. If its worker dies, a person must find out what happened."""
    SUSPECT = "suspect"
    """Its visit was lost twice, so it may be what kills the worker."""


KEEPS_OUT = {
    None: frozenset[Company](),
    Company.FRAGILE: frozenset({Company.SUSPECT}),
    Company.SUSPECT: frozenset({Company.SUSPECT, Company.FRAGILE}),
}
"""While one runs in a worker, those do not begin there."""

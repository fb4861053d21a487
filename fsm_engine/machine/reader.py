"""What a rule may ask about beyond the snapshot. These parts can be long, so they are read only on demand.

A rule never reads the database. If the answer is not at hand, `decide` raises `NotLoaded`, and its caller
looks the answer up and decides again.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol

from fsm_engine.machine.branches.tree import BranchMessage, BranchRow, BranchStatus
from fsm_engine.machine.instance import Decision, Event, OwedUndo
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.values import Value

Question = tuple[Any, ...]
"""The name of a method of `Stored`, and then its arguments."""


@dataclass
class Routing:
    """What came of routing an event to an instance's branches."""

    decisions: list[Decision] = field(default_factory=list)
    """Of the branches that failed in the attempt, and last of the one that took it, if any."""
    guards: Sequence[str] = ()
    """Those that did not hold, in the first branch that had a row for it."""
    allowed: list[str] = field(default_factory=list)
    is_busy: bool = False
    awaited: int | None = None
    """A branch that has a row for it, and whose step is in the way."""


class Stored(Protocol):
    def values(self, uid: int) -> dict[str, Any]:
        """The fields that a bare snapshot lacks."""

    def frame(self, uid: int, digest: str) -> Value: ...

    def kept(self, uid: int) -> list[Event]:
        """Oldest first."""

    def newest_undo(self, uid: int, only_urgent: bool) -> OwedUndo: ...

    def undo_states(self, uid: int) -> list[str]:
        """Those of its own that are owed an undo."""

    def origin(self, uid: int) -> tuple[str, Table]:
        """The id and the table of a branch whose undo is owed."""

    def callee(self, process: str) -> Table | str:
        """The revision to start, or why there is none."""

    def revisions(self, process: str) -> list[Table]:
        """Newest first."""

    def members(
        self, uid: int, visit: int, standings: tuple[BranchStatus, ...], after: int, most: int
    ) -> list[BranchRow]:
        """In the order of their positions."""

    def members_at(self, uid: int, visit: int, positions: tuple[int, ...]) -> list[BranchRow]: ...

    def outputs(self, uid: int, visit: int, just_counted: tuple[int, ...]) -> dict[int, Value]:
        """Of the branches that counted, by position."""

    def offer(self, uid: int, visit: int, trigger: Fire | Send) -> Routing:
        """Decide on the live branches, in order, until one takes the event."""


class NotLoaded(Exception):
    def __init__(self, question: Question) -> None:
        super().__init__(question[0])
        self.question = question


@dataclass
class Known:
    """What comes with the snapshot."""

    answers: Mapping[Question, Any] = field(default_factory=dict)
    mail: Sequence[BranchMessage] = ()
    has_more_mail: bool = False
    taken: Set[tuple[int, int]] = frozenset()
    """The kept events that other decisions of this transaction took: their holders and versions."""

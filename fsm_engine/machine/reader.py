"""What a rule may ask about beyond the snapshot. These parts can be long, so they are read only on demand.

A reader changes nothing, and shows what is stored: not what the decision in the making is about to write.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import BranchMessage, BranchRow, BranchStatus, Search
from fsm_engine.machine.decision import Debt, Decision
from fsm_engine.machine.events.refusals import Refused
from fsm_engine.machine.instance import Event, Snapshot
from fsm_engine.machine.steps.attempts import GivenUp
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.models import FinishedStep, SavedProgress
from fsm_engine.values import Value


class Arrivals(Struct):
    """The messages that are waiting for an instance, which every decision reads first."""

    messages: Sequence[BranchMessage] = ()
    has_more: bool = False
    taken: Set[tuple[int, int]] = frozenset()
    """The kept events that other decisions of this transaction took: their holders and versions."""
    just_kept: Sequence[Event] = ()
    """By its parent, in the decision that starts it."""
    holders: Mapping[str, str | None] = MappingProxyType({})
    """By digest, who holds each identifier that other decisions of this transaction have taken or freed."""


@dataclass
class Routing:
    """What came of passing an event to an instance's branches."""

    decisions: list[Decision] = field(default_factory=list)
    """Of the branches that failed in the attempt, and last of the one that took it, if any."""
    guards: Sequence[str] = ()
    """Those that did not hold, in the first branch that had a row for it."""
    allowed: list[str] = field(default_factory=list)
    is_busy: bool = False
    has_pending_cancel: bool = False
    """Of a branch, at any depth. That branch may yet take the event."""
    awaited: int | None = None
    """A branch that has a row for it, and whose step is in the way."""
    refusal: Refused | None = None
    """By a branch's task, or by one of its rows."""


class Provenance(NamedTuple):
    """Where the result of a checkpoint came from."""

    visit: int
    by_hand: bool
    by_lookup: bool
    """A lookup found it, and only one attempt can have caused it."""


class Early(NamedTuple):
    """An event that was kept for whoever comes to hold a value."""

    id: int
    key: str
    event: Event


class Reader(Protocol):
    def values(self, uid: int) -> dict[str, Any]:
        """The fields that a bare snapshot lacks."""

    def frame(self, uid: int, digest: str) -> Value: ...

    def kept(self, uid: int) -> list[Event]:
        """Oldest first."""

    def has_event_key(self, uid: int, event: str, *keys: str) -> bool: ...

    def holder(self, digest: str) -> str | list[Early]:
        """The id of the instance that holds an identifier, or else the events that wait for one.

        A value that is free stays so until the transaction ends.
        """

    def arguments(self, uid: int, visit: int) -> dict[str, Value]: ...

    def result(self, uid: int, visit: int) -> Value:
        """What the visit's undo is told that its step returned."""

    def saved_progress(self, uid: int, visit: int, is_undo: bool) -> SavedProgress | None: ...

    def heard_until(self, token: str) -> Micros:
        """The end of an external worker's lease, which may be after its attempt's timeout."""

    def provenance(self, uid: int, visit_or_state: int | str) -> Provenance | None:
        """Of a visit's checkpoint, or of the one that is read as `steps.<state>`."""

    def finished_steps(self, uid: int) -> list[tuple[FinishedStep, bool | None]]:
        """Those of its tree that are not undone, and whether it owes their undo itself. None: nobody does."""

    def newest_debt(self, uid: int, only_urgent: bool) -> Debt: ...

    def debt(self, origin: int, visit: int) -> Debt | None: ...

    def debts(self, holders: Sequence[int], only_doubtful: bool = False) -> list[Debt]:
        """Those that are unpaid. A doubtful one's visit has no result."""

    def given_up(self, uid: int) -> list[GivenUp]: ...

    def overdue(self, holders: tuple[int, ...]) -> list[GivenUp]:
        """Those that have not been released."""

    def relative(self, uid: int) -> tuple[Snapshot, Table]:
        """Another instance of the tree, without its values."""

    def callee(self, process: str) -> Table | str:
        """The revision to start, or why there is none."""

    def revisions(self, process: str) -> list[Table]:
        """Newest first."""

    def branch_rows(
        self, uid: int, visit: int, statuses: tuple[BranchStatus, ...], after: int, most: int
    ) -> list[BranchRow]:
        """In the order of their positions."""

    def branch_rows_at(self, uid: int, visit: int, positions: tuple[int, ...]) -> list[BranchRow]: ...

    def latest_branches(self, uid: int) -> tuple[int, dict[BranchStatus, int]]:
        """Its latest visit with branches, and how many of those have each status."""

    def outputs(self, uid: int, visit: int, just_counted: tuple[int, ...]) -> dict[int, Value]:
        """Of the branches that counted, by position."""

    def route(
        self, uid: int, visit: int, trigger: Fire | Send, search: Search | None, *, only_cancelled: bool
    ) -> Routing:
        """Decide on the live branches, in order, until one takes the event."""

"""What a parent and its branches remember of each other, and what they say. The field names are stored.

A called child is a branch like any other, except that it has a definition and an input of its own.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.values import Value


class BranchStatus(StrEnum):
    """A branch as its parent knows it."""

    LIVE = "live"
    FAILED = "failed"
    DOUBTFUL = "doubtful"
    """In error, and only `result` or `force` will resume it."""
    STUCK = "stuck"
    """It is being cancelled, and an undo has failed."""
    CANCELLED = "cancelled"
    COUNTED = "counted"
    SURPLUS = "surplus"
    """It completed too late to count."""


LIVE, FAILED, DOUBTFUL, STUCK, CANCELLED, COUNTED, SURPLUS = BranchStatus
IN_ERROR = (FAILED, DOUBTFUL, STUCK)
UNFINISHED = (LIVE, *IN_ERROR)
UNSUCCESSFUL = (*IN_ERROR, CANCELLED)


@dataclass(frozen=True)
class ParentLink:
    """Where a branch comes from. It never changes."""

    parent_id: str
    state: str
    visit: int
    position: int
    depth: int
    name: str | None = None
    index: int | None = None
    ancestors: tuple[int, ...] = ()
    """The uids of those whose kept events it may take."""
    frames: tuple[tuple[int, str, str], ...] = ()
    """What it inherits, outermost first: the owner's uid, the part of the context, and its digest."""
    covered_until: Micros = 0
    """An ancestor has a timer pending until then, so waiting is not being stuck."""


@dataclass(frozen=True)
class BranchRow:
    position: int
    uid: int
    id: str
    standing: BranchStatus
    failure: Failure | None = None


@dataclass(frozen=True)
class Order:
    """From a parent to each of its unfinished branches."""

    verb: Literal["hold", "lift", "cancel", "retry", "look"]
    actor: str
    note: str | None = None
    holder: str = ""
    """The id of the instance that was paused."""
    undo: bool = True
    force_for: str | None = None
    """The type of the error that a person saw when they said `force`."""
    given_at: Micros = 0
    not_before: Micros = 0
    gap: float = 0
    after: int = -1
    """The position up to which it has been passed on."""


@dataclass(frozen=True)
class Report:
    """From a branch to its parent, whenever its standing changes."""

    visit: int
    position: int
    standing: BranchStatus
    failure: Failure | None = None
    size: int = 0
    """Of its output."""
    undos: int = 0
    doubts: list[dict[str, Value]] = field(default_factory=list)
    at: Micros = 0
    """When it happened, or would have, had a worker been on time."""
    has_rested: bool = False
    is_abandoned: bool = False


@dataclass(frozen=True)
class Taken:
    """From a branch to the ancestor whose kept event it took."""

    name: str
    version: int
    branch: str


Body = Order | Report | Taken


@dataclass(frozen=True)
class BranchMessage:
    seq: int
    sender: int
    sent_at: Micros
    body: Body | None
    """None if it cannot be read."""


@dataclass
class Join:
    """The branches of one visit. It lasts until all have ended, which may be after the visit has."""

    state: str
    visit: int
    size: int
    needed: int
    most_live: int
    items: str
    """The digest of a frame with an entry for each branch: its name, its item or its input."""
    started: int = 0
    counts: dict[BranchStatus, int] = field(default_factory=dict)
    output_size: int = 0
    detached_id: str = ""
    counted_at: Micros = 0
    met_at: Micros | None = None
    has_abandoned: bool = False
    """The watchdog has given up on one of them."""
    first_failed: BranchRow | None = None
    is_uncaught: bool = False
    """`catch` was tried with `first_failed`."""
    is_blocking: bool = False
    """The branches are why the parent is in error."""
    is_closing: bool = False
    """The unfinished ones are being cancelled."""
    orders: list[Order] = field(default_factory=list)
    retry: Order | None = None

    def count(self, *standings: BranchStatus) -> int:
        return sum(self.counts.get(standing, 0) for standing in standings)

    @property
    def is_hopeless(self) -> bool:
        return self.size - self.count(*UNSUCCESSFUL) < self.needed

    @property
    def needs_confirmation(self) -> bool:
        """A plain resume would change nothing."""
        is_beyond_retrying = self.is_hopeless and not self.count(LIVE, FAILED, STUCK)
        return self.is_blocking and not self.is_closing and is_beyond_retrying

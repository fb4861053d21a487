"""What a parent and its branches remember of each other, and what they say. The field names are stored.

A called child is a branch like any other, except that it has a definition and an input of its own.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure, Notice
from fsm_engine.machine.state_table import Stored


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


class ParentLink(Stored):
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
    is_addressed: bool = False
    """Its parent finds it by its item."""
    guarded: tuple[str, ...] = ()
    """The events that the tasks of its ancestors cover."""


class BranchRow(Stored):
    position: int
    uid: int
    id: str
    status: BranchStatus
    failure: Failure | None = None


class Address(NamedTuple):
    instance_uid: int
    """The parent's."""
    visit: int
    address: str
    position: int
    branch_id: str


class Search(NamedTuple):
    """Only the branches at these addresses can take an event."""

    addresses: list[str]
    may_clash: bool
    """Another may fail to compare it with its item, which is a refusal of its own."""
    restless: list[str]
    """The states that a waiting branch may leave just because time has passed."""


class Order(Stored):
    """From a parent to each of its unfinished branches."""

    verb: Literal["hold", "lift", "cancel", "retry", "look", "void", "wake", "answer"]
    """`look` is for kept events, and `void` for approvals.

    Two go upwards: `wake` when an attempt has ended, and `answer` for a `look`.
    """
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


class Report(Stored):
    """From a branch to its parent, whenever its status changes."""

    visit: int
    position: int
    status: BranchStatus
    failure: Failure | None = None
    size: int = 0
    """Of its output."""
    undos: int = 0
    owes_doubts: bool = False
    has_overdue: bool = False
    at: Micros = 0
    """When it happened, or would have, had a worker been on time."""
    has_rested: bool = False
    is_abandoned: bool = False
    has_recovered: bool = False
    """A late success took it out of its error."""


class Taken(Stored):
    """From a branch to the ancestor whose kept event it took."""

    name: str
    version: int
    branch: str


class Growth(Stored):
    """From a branch to its root, when it has opened a join or closed one."""

    change: int
    place: str = ""


Body = Order | Report | Taken | Growth | Notice
"""A notice goes from a branch to each ancestor, which raises it if it has cancelled that branch."""


@dataclass(frozen=True)
class BranchMessage:
    seq: int
    sender: int
    body: Body | Literal["newer"] | None
    """None if it is damaged."""


def full_name(path: str | None, state: str) -> str:
    """The state of a branch is named with its path, such as "review/legal/check"."""
    return f"{path}/{state}" if path else state

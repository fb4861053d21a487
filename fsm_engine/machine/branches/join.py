"""The join of one visit's branches, as a table.

Theory of operation. A parent starts its branches a few at a time, and counts their reports. It keeps only the
counts; the status of each branch is a row of its own. The join is met once enough of them have completed. The rest
are then cancelled, and when they have ended and are undone, the join fires: the outputs become the state's result.

If too many branches fail, the join is out of reach, and `catch` is tried once with the first failure. A branch
that is resumed brings the join back within reach. A parent that leaves the state, or is cancelled, dismisses its
join. That cancels the unfinished branches in the same way, but nothing fires. So a join can outlast its visit.
"""

from typing import Any

from msgspec import field

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import UNSUCCESSFUL, BranchRow, BranchStatus, Order
from fsm_engine.machine.state_table import Case, StateTable, Stored, ____

_MAY_GO_ON = (BranchStatus.LIVE, BranchStatus.FAILED, BranchStatus.STUCK)


class Waiting(Case, frozen=True):
    """Starting branches, and counting those that complete."""

    counted_at: Micros = 0
    """When the latest of them did."""


class OutOfReach(Case, frozen=True):
    """No `catch` took the first failure, so the other branches go on."""

    counted_at: Micros = 0


class Met(Case, frozen=True):
    counted_at: Micros


class ClosingLosers(Case, frozen=True):
    pass


class Dismissed(Case, frozen=True):
    pass


# fmt: off
Stage =          (Waiting   | OutOfReach | Met         | ClosingLosers | Dismissed)
STAGES = StateTable[Stage](Stage, {
    "count":     (Waiting,    OutOfReach, ____,          ____,          ____),
    "meet":      (Met,        Met,        ____,          ____,          ____),
    "give up":   (OutOfReach, OutOfReach, ____,          ____,          ____),
    "try again": (Waiting,    Waiting,    Met,           ClosingLosers, Dismissed),
    "close":     (____,       ____,       ClosingLosers, ____,          ____),
    "dismiss":   (Dismissed,  Dismissed,  Dismissed,     Dismissed,     Dismissed),
})
# fmt: on


class Join(Stored):
    state: str
    visit: int
    stage: Stage
    size: int
    needed: int
    most_live: int
    items: str
    """The digest of a frame with an entry for each branch: its name, its item or its input."""
    labels: str = ""
    """The digest of a frame with the labels that they inherit, if there are any."""
    started: int = 0
    counts: dict[BranchStatus, int] = field(default_factory=dict)
    output_size: int = 0
    detached_id: str = ""
    has_abandoned: bool = False
    """The watchdog has given up on one of the branches."""
    first_failed: BranchRow | None = None
    orders: list[Order] = field(default_factory=list)
    """Those that are still being passed on to the branches."""
    retry: Order | None = None
    told: int = 0
    """Of a branch's: the size that the root has been told."""
    below: int = 0
    """Of a root's: the sum of those sizes."""
    last_grown: str = ""
    addressed_by: dict[str, str] = field(default_factory=dict)
    """What every branch has an address for, each with the kinds of value that their items gave."""

    def move(self, move: str, **fields: Any) -> None:
        self.stage = STAGES.after(self.stage, move, **fields)

    def count(self, *statuses: BranchStatus) -> int:
        return sum(self.counts.get(status, 0) for status in statuses)

    def add(self, status: BranchStatus, count: int) -> None:
        counts = {**self.counts, status: self.count(status) + count}
        self.counts = {each: count for each, count in counts.items() if count}

    @property
    def is_closing(self) -> bool:
        """Its unfinished branches are being cancelled."""
        return isinstance(self.stage, ClosingLosers | Dismissed)

    @property
    def is_hopeless(self) -> bool:
        return self.size - self.count(*UNSUCCESSFUL) < self.needed

    @property
    def has_too_many_cancelled(self) -> bool:
        return self.size - self.count(BranchStatus.CANCELLED) < self.needed

    @property
    def is_beyond_retrying(self) -> bool:
        """A plain resume of the branches would change nothing."""
        return not self.is_closing and self.is_hopeless and not self.count(*_MAY_GO_ON)

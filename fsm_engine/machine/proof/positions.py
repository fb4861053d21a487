"""Where a run stands, and the moves that lead from one such position to the next."""

from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

from fsm_engine.clock import span
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.places import Place
from fsm_engine.definition.schema import Branch
from fsm_engine.machine.failures import BRANCH_CANCELLED, OUTCOME_UNKNOWN, WORKER_LOST, Failure
from fsm_engine.machine.proof.guards import Known
from fsm_engine.machine.proof.names import Name
from fsm_engine.machine.proof.watchers import Memory
from fsm_engine.machine.table import Node, Table
from fsm_engine.values import Value

UNANSWERED = (WORKER_LOST, "StepTimeout")
"""The errors of an attempt that may still succeed."""


class Error(NamedTuple):
    name: str
    """Empty for any error that no `catch` names."""
    is_unknown: bool = False
    """It is the cause of an OutcomeUnknown."""

    def failure(self) -> Failure:
        is_bare = self.name == "BaseException" or (self.is_unknown and self.name in UNANSWERED)
        failure = Failure([self.name] if is_bare else [self.name, "Exception"], "")
        return Failure([OUTCOME_UNKNOWN], "", cause=failure) if self.is_unknown else failure


CANCELLED = Error(BRANCH_CANCELLED)


class Timer(NamedTuple):
    delay: float
    """Infinite if it is computed."""
    position: int


Needed = int | Literal["all", "computed"]


class Join(Struct, frozen=True):
    """The branches of a visit. They are run one after another, and only these counts are kept of each."""

    needed: Needed
    to_start: tuple[str, ...] = ()
    """Of a `parallel`."""
    least: int = 0
    most: float = 0
    """How many more a `for_each` starts."""
    under_way: "tuple[Position, ...]" = ()
    at_a_time: int | None = None
    """Both of a real instance, which keeps its `max_parallel` through a change of revision."""
    completed: int = 0
    unfailed: int = 0
    has_unfinished: bool = False
    error: Error | None = None
    marks: int = 0
    is_held: bool = False
    """One was left in a state that is not cancellable."""
    is_dismissed: bool = False
    has_stale_guards: bool = False
    """Variables have changed since the guards of the branches were tried."""

    def guard(self, branch: Branch) -> str | None:
        """A real instance has tried its guards already."""
        return branch.when if self.at_a_time is None else None

    @property
    def is_gathered(self) -> bool:
        return not (self.to_start or self.most or self.under_way)

    @property
    def is_met(self) -> bool:
        """For certain. One whose `join` is computed may be met sooner."""
        if isinstance(self.needed, int):
            return self.completed >= self.needed
        return self.is_gathered and not self.has_unfinished

    def is_missed(self, *, to_come: float = 0) -> bool:
        return self.error is not None and (isinstance(self.needed, str) or self.unfailed + to_come < self.needed)


class Position(Struct, frozen=True):
    """Of an instance, or of the branch whose turn it is."""

    table: Table
    state: str
    known: Known
    memory: Memory
    parent: "Position | None" = None
    is_done: bool = False
    timers: tuple[Timer, ...] = ()
    """Those that are pending."""
    deadline: float | None = None
    join: Join | None = None
    error: Error | None = None
    """One that its parent may have heard of, although it may since have been resumed."""
    is_cancelled: bool = False
    """The cancel is taken in the first state that is cancellable."""
    is_late: bool = False
    """Its parent's join is decided, so a cancel is on its way."""
    is_stalled: bool = False
    """It has left a state, and waits for a branch of it that cannot be cancelled."""
    waited: float = 0
    stayed: float = 0
    """What a real instance has waited before this visit, and in it."""

    @property
    def node(self) -> Node:
        return self.table.nodes[self.state]

    @property
    def place(self) -> Place:
        return self.table.path, self.state

    @property
    def is_gathering(self) -> bool:
        """Some of its branches have yet to have their turn."""
        return not self.join.is_gathered if self.join else self.node.fan_out is not None and not self.is_done


class Move(Struct, frozen=True):
    kind: str
    table: Table
    state: str
    key: str = ""
    """The event, or the timer's position."""
    exit: Exit | None = None
    error: Error | None = None
    guards: tuple[str, ...] = ()
    given: tuple[tuple[Name, Value], ...] = ()
    assumed: tuple[str, ...] = ()
    is_told: bool = True
    """It is a line of the timeline, and so counts towards the length of a run."""
    is_rare: bool = False
    """It takes a race or a fault, so any run without one is shown first."""
    waited: float = 0
    """In the visit that it ends."""

    @property
    def to(self) -> str | None:
        return self.exit.row.to if self.exit else None

    @property
    def outline(self) -> object:
        """The same for any values."""
        return self.kind, self.table, self.state, self.key, self.exit and self.exit.path, self.error


Successor = tuple[Move, Position]


def timers_of(table: Table, state: str) -> tuple[Timer, ...]:
    delays = (each.delay for each in table.definition.states[state].after)
    return tuple(Timer(_length(delay), position) for position, delay in enumerate(delays))


def deadline_of(table: Table) -> float | None:
    return _length(table.definition.deadline.delay) if table.definition.deadline else None


def _length(delay: Value) -> float:
    return inf if delay is None or isinstance(delay, str) else span(delay)

"""Everything that can happen to an instance. Nothing changes these, but frozen ones are slow to make."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.table import Table
from fsm_engine.values import Value


class Ending(Enum):
    RETURNED = auto()
    RAISED = auto()
    TIMED_OUT = auto()
    LOST = auto()
    ASKED_TO_RETRY = auto()
    UNSTORABLE = auto()
    NOT_CALLED = auto()
    """The lookup raised, or the arguments did not fit."""
    NOT_FOUND = auto()
    """The last lookup found nothing."""


@dataclass
class Outcome:
    """How an attempt ended."""

    ending: Ending
    result: Value = None
    size: int = 0
    failure: Failure | None = None
    retry_after: Micros = 0
    found_by_lookup: bool = False


@dataclass
class Offer:
    """A worker's free slot: if the instance has a step to run now, the attempt begins in this commit."""

    lease: str
    until: Micros
    steps: Container[str]
    pool: str | None = None
    """The one in which a place comes with it."""

    def covers(self, step: str, lookup: str | None, pool: str | None) -> bool:
        return step in self.steps and (not lookup or lookup in self.steps) and pool in (None, self.pool)


@dataclass(kw_only=True, eq=False)
class Cause:
    actor: str
    note: str | None = None


@dataclass
class Start(Cause):
    """`state` and `vars` adopt a record that is already under way."""

    state: str | None = None
    vars: object = None
    failure: Failure | None = None
    """Why it has no input, if there is no caller to tell."""


@dataclass(eq=False)
class Fire(Cause):
    event: str
    data: object
    key: str | None


@dataclass(eq=False)
class Send(Cause):
    event: str
    data: object
    key: str | None
    ttl: Micros | None


@dataclass
class Pause(Cause):
    pass


@dataclass
class Resume(Cause):
    stand_in: Outcome | None
    force: bool
    not_before: Micros = 0
    gap: float = 0
    """Between the attempts of its failed branches."""


@dataclass
class Repair(Cause):
    vars: object
    input: object
    goto: str | None
    force: bool
    item: tuple[object] | None = None
    """In a tuple, since None may be an item."""


@dataclass
class Cancel(Cause):
    undo: bool
    is_abandonment: bool = False


@dataclass
class Revise(Cause):
    targets: Mapping[str, Table]
    """By process."""
    states: Mapping[str, str]
    gained: Mapping[str, Value] = field(default_factory=dict)
    """For a branch: the input fields and the variables that its root has just been given."""


@dataclass
class Wake(Cause):
    """Something may be due: a step, a timer, the end of a lease, or mail."""

    offer: Offer | None = None


@dataclass
class Ended(Cause):
    """An attempt's outcome. It counts only while `lease` is the instance's."""

    lease: str | None
    step: str
    attempt: int
    outcome: Outcome
    offer: Offer | None = None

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
class Slot:
    """A worker's free slot: if the instance has a step to run now, the attempt begins in this commit."""

    lease: str
    until: Micros
    steps: Container[str]
    pool: str | None = None
    """The one in which a place comes with it."""

    def covers(self, step: str, lookup: str | None, pool: str | None) -> bool:
        return step in self.steps and (not lookup or lookup in self.steps) and pool in (None, self.pool)


@dataclass(kw_only=True, eq=False)
class BaseTrigger:
    actor: str
    note: str | None = None


@dataclass
class Start(BaseTrigger):
    """`state` and `vars` adopt a record that is already under way."""

    state: str | None = None
    vars: object = None
    failure: Failure | None = None
    """Why it has no input, if there is no caller to tell."""


@dataclass(eq=False)
class Fire(BaseTrigger):
    event: str
    data: object
    key: str | None


@dataclass(eq=False)
class Send(BaseTrigger):
    event: str
    data: object
    key: str | None
    ttl: Micros | None


@dataclass
class Pause(BaseTrigger):
    pass


@dataclass
class Resume(BaseTrigger):
    stand_in: Outcome | None
    force: bool
    not_before: Micros = 0
    gap: float = 0
    """Between the attempts of its failed branches."""


@dataclass
class Repair(BaseTrigger):
    vars: object
    input: object
    goto: str | None
    force: bool
    item: tuple[object] | None = None
    """In a tuple, since None may be an item."""


@dataclass
class Cancel(BaseTrigger):
    undo: bool
    is_abandonment: bool = False


@dataclass
class Revise(BaseTrigger):
    targets: Mapping[str, Table]
    """By process."""
    states: Mapping[str, str]
    gained: Mapping[str, Value] = field(default_factory=dict)
    """For a branch: the input fields and the variables that its root has just been given."""


@dataclass
class Wake(BaseTrigger):
    """Something may be due: a step, a timer, the end of a lease, or mail."""

    slot: Slot | None = None


@dataclass
class Ended(BaseTrigger):
    """An attempt's outcome. It counts only while `lease` is the instance's."""

    lease: str | None
    step: str
    attempt: int
    outcome: Outcome
    slot: Slot | None = None

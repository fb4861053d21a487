"""Everything that can happen to an instance. Nothing changes these."""

from collections.abc import Callable, Container, Mapping
from enum import StrEnum, auto

from msgspec import Struct, field

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.steps.attempts import Effect, Watch
from fsm_engine.machine.steps.needs import Company, Need
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.table import Table
from fsm_engine.values import Value


class Ending(StrEnum):
    RETURNED = auto()
    UNSTORABLE = auto()
    """It returned what cannot be stored."""
    REFUSED = auto()
    """It raised our PermanentError, and not just a class of that name."""
    ASKED_TO_RETRY = auto()
    GIVEN_BACK = auto()
    """This worker could not call it, and another may."""
    RAISED = auto()
    TIMED_OUT = auto()
    INTERRUPTED = auto()
    """An async step that was given up has stopped."""
    LOST = auto()
    NOT_FOUND = auto()
    """Only the lookup was called, and it found nothing."""


_EFFECTS = {
    Ending.RETURNED: Effect.RECORDED,
    Ending.UNSTORABLE: Effect.HAPPENED,
    Ending.REFUSED: Effect.NONE,
    Ending.ASKED_TO_RETRY: Effect.NONE,
    Ending.GIVEN_BACK: Effect.NONE,
    Ending.RAISED: Effect.IN_DOUBT,
    Ending.TIMED_OUT: Effect.IN_DOUBT,
    Ending.INTERRUPTED: Effect.IN_DOUBT,
    Ending.LOST: Effect.IN_DOUBT,
    Ending.NOT_FOUND: Effect.NONE,
}


class Outcome(Struct):
    """How an attempt ended."""

    ending: Ending
    result: Value = None
    failure: Failure | None = None
    retry_after: Micros = 0
    found_by_lookup: bool = False
    has_reached_out: bool = True
    """False if the step itself was never called, or was rolled back."""

    def effect(self, policy: Policy) -> Effect:
        effect = _EFFECTS[self.ending]
        is_ruled_out = not self.has_reached_out or self._is_declared_harmless(policy)
        return Effect.NONE if effect is Effect.IN_DOUBT and is_ruled_out else effect

    def is_permanent(self, policy: Policy) -> bool:
        """Not to be retried, which says nothing about its effect."""
        assert self.failure is not None
        is_refusal = self.ending is Ending.REFUSED or self._is_declared_harmless(policy)
        return is_refusal or policy.stops_retries(self.failure)

    def _is_declared_harmless(self, policy: Policy) -> bool:
        names = self.failure.lineage if self.failure and self.ending is Ending.RAISED else ()
        return any(name in policy.no_effect_on for name in names)


class Slot(Struct):
    """A worker's free slot: if the instance has a step to run now, the attempt begins in this commit."""

    lease: str
    until: Micros
    meets: Callable[[Need], bool]
    """Whether the worker has functions that fit."""
    pool: str | None = None
    """The one in which a place comes with it."""
    transactional: Container[str] = ()
    barred: Container[Company | None] = ()
    actor: str | None = None
    """The worker, if the trigger is someone else's."""
    watch: Watch = ""
    is_external: bool = False
    takes_risks: bool = True
    """False for a probe that was chosen because it may be repeated."""

    def covers(self, need: Need, pool: str | None, company: Company | None, is_risky: bool) -> bool:
        is_welcome = company not in self.barred and (self.takes_risks or not is_risky)
        return is_welcome and self.meets(need) and pool in (None, self.pool)


class BaseTrigger(Struct, kw_only=True, eq=False):
    actor: str
    note: str | None = None
    slot: Slot | None = None

    @property
    def name(self) -> str:
        """A command's record has the same."""
        return type(self).__name__.lower()


class Start(BaseTrigger):
    """`state` and `vars` adopt a record that is already under way."""

    state: str | None = None
    vars: object = None
    force: bool = False
    """Adopt it although that could break an invariant."""
    failure: Failure | None = None
    """Why it has no input, if there is no caller to tell."""
    has_caller: bool = True
    """If so, an identifier that cannot be held is a refusal, and not an error of the new instance."""
    goes_no_further: bool = False
    """Store the instance, and leave its first move to the next decision."""


class Fire(BaseTrigger):
    event: str
    data: object
    key: str | None
    roles: frozenset[str] | None = frozenset()
    """Those that the caller vouches for. None for a `send` that is offered to a branch."""
    only_for_a_task: bool = False
    """The actor has no right to give other events."""
    has_satisfied_a_task: bool = False
    """That of the ancestor which passes it on."""


class Send(BaseTrigger):
    event: str
    data: object
    key: str | None
    ttl: Micros | None
    identifier: str | None = None
    """The name of the one that `send_to` addresses it by."""


class Pause(BaseTrigger):
    pass


class Resume(BaseTrigger):
    stand_in: Outcome | None
    force: bool
    not_before: Micros = 0
    gap: float = 0
    """Between the attempts of its failed branches."""


class RetryNow(BaseTrigger):
    @property
    def name(self) -> str:
        return "retry_now"


class Repair(BaseTrigger):
    vars: object
    input: object
    goto: str | None
    force: bool
    item: tuple[object] | None = None
    """In a tuple, since None may be an item."""
    results: object = None


class Cancel(BaseTrigger):
    undo: bool
    force: bool = False
    is_abandonment: bool = False


class Revise(BaseTrigger):
    targets: Mapping[str, Table]
    """By process."""
    states: Mapping[str, str]
    force: bool = False
    gained: Mapping[str, Value] = field(default_factory=dict)
    """For a branch: the input fields and the variables that its root has just been given."""


class Erase(BaseTrigger):
    keep: frozenset[str] | None
    """The input fields and labels that stay. With None, those that the definition keeps."""


class Wake(BaseTrigger):
    """Something may be due: a step, a timer, the end of a lease, or a message."""


class Ended(BaseTrigger):
    """An attempt's outcome. It is late unless `lease` is still the instance's."""

    lease: str
    outcome: Outcome
    running_until: Micros | None = None
    """If it timed out and is still running: the end of the lease that its worker keeps for it."""
    goes_no_further: bool = False
    """Store the outcome, and leave what follows to the next decision."""
    fronts: Mapping[str, Micros] | None = None
    """If it has given its slot to others: by lane, the time that puts its next attempt at the front."""

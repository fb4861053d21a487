"""What a decision asks to have written, and what it asks a worker to call."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import Address, Body, BranchRow
from fsm_engine.machine.failures import Notice
from fsm_engine.machine.instance import Event, Snapshot
from fsm_engine.machine.pieces import Writes
from fsm_engine.machine.steps.attempts import Effect, GivenUp, Work
from fsm_engine.machine.steps.breaker import Verdict
from fsm_engine.machine.steps.needs import Company
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.models import FinishedStep, Status, Trigger
from fsm_engine.values import Value


class Record(Struct, gc=False):
    version: int
    at: Micros
    trigger: Trigger
    from_state: str | None
    to_state: str
    from_status: Status | None
    to_status: Status
    actor: str
    note: str | None
    detail: dict[str, Value]
    stayed: Micros | None = None
    """How long the visit took that this record ends."""


class Finished(Struct, gc=False):
    """A checkpoint to write."""

    work: Work
    step: str
    result: Value
    text: str
    """The result as it is stored."""
    finished_at: Micros
    version: int
    read_as: str | None = None
    """Its name in `steps`, unless it is an undo's, or a later visit has that name."""
    supersedes: bool = False
    """An earlier checkpoint had that name."""


class Debt(Struct, frozen=True, gc=False):
    """A visit that a cancel must undo, or first ask about. Once its undo is taken up, it is paid."""

    origin: int
    """The uid of the instance whose visit it was."""
    visit: int
    state: str
    key: str
    effect: Effect
    status: Literal["owed", "urgent", "paid"] = "owed"
    result: Value = None
    """What a lookup found for a branch that has ended, and so can take no checkpoint."""
    seq: int = 0
    holder: int = 0
    """The uid of the instance that owes it. Like `seq`, it is set once the debt is stored."""


class Call(Struct, gc=False):
    """What a worker must do for the attempt that has begun: the lookup, the step, or one after the other."""

    work: Work
    policy: Policy
    process: str
    revision: int
    lookup: str | None
    step: str | None
    args: dict[str, Value]
    undone_result: Value
    company: Company | None
    progress: Value
    """What an earlier attempt has saved."""


class Listing(NamedTuple):
    """What the inbox has of a task."""

    roles: list[str]
    barred: list[str]
    """Those who are excluded, or have approved already, as `people.key_of` spells them."""
    due: Micros | None
    shown: dict[str, Value]


class Decision(Struct, gc=False):
    """Everything to write for one instance, in one transaction."""

    before: Snapshot
    after: Snapshot
    records: list[Record] = field(default_factory=list)
    call: Call | None = None

    arguments: dict[int, dict[str, Value]] = field(default_factory=dict)
    """By visit."""
    checkpoints: list[Finished] = field(default_factory=list)
    corrections: dict[int, Value] = field(default_factory=dict)
    """The results that a repair has replaced, by visit."""
    pieces: Writes | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The states that a change of revision has given new names."""

    has_taken_event: bool = False
    """The one that the trigger brought."""
    event_keys: Sequence[tuple[str, str]] = ()
    events_kept: Sequence[Event] = ()
    events_gone: list[Event] = field(default_factory=list)

    holdings: Mapping[str, bool] = field(default_factory=dict)
    """By digest, the identifiers that it has taken, and those that it has given up for other values."""
    outgrown: Sequence[str] = ()
    """Those that it has given up in its own course, and not by a repair. For a late event, that is like an end."""
    frees_identifiers: bool = False
    """It has ended."""
    early_events_taken: Sequence[int] = ()
    listing: Listing | Literal["withdrawn"] | None = None
    """None if the inbox stays as it is."""

    debts_added: list[Debt] = field(default_factory=list)
    debts_removed: list[int] = field(default_factory=list)
    debts_forgiven: Literal["all", "not urgent"] | None = None
    adopted: dict[int, bool] = field(default_factory=dict)
    """The branches whose debts and overdue attempts are now this one's, and whether those debts are urgent."""
    to_undo: Sequence[FinishedStep] = ()
    stays: Sequence[FinishedStep] = ()
    """If it accepts a cancel, these two say what will become of the finished steps."""

    verdict: Verdict | None = None
    """For the breaker of the pool in which an attempt has ended."""
    given_up: GivenUp | None = None
    released: list[str] = field(default_factory=list)
    """The tokens of the attempts that are no longer waited for."""
    heard: str | None = None
    """The token of the given-up attempt whose outcome has come."""
    notices: list[Notice] = field(default_factory=list)
    doubts_settled: list[tuple[int, int]] = field(default_factory=list)
    """The visits, each with the uid of its instance, whose `unknown_outcome` has been answered."""

    others: "list[Decision]" = field(default_factory=list)
    """Those of the branches that it starts, or of the one that took its event."""
    branch_rows: dict[tuple[int, int], BranchRow] = field(default_factory=dict)
    """The branches whose status has changed, by visit and position."""
    addresses: Sequence[Address] = ()
    frames: dict[str, tuple[str, Value]] = field(default_factory=dict)
    """By digest: the text to store, and the value."""
    messages: list[tuple[int, Body]] = field(default_factory=list)
    """With the uids of their recipients."""
    messages_read: Sequence[int] = ()
    parks_messages: bool = False
    """Its messages are kept, but must wake no worker."""
    erases: bool = False
    """Of all the values that the instance has ever had, only those in `after` are to stay."""

    @property
    def ends_lease(self) -> bool:
        """The attempt that was in flight is over, or has been given up."""
        return self.before.lease not in (None, self.after.lease)

    def with_others(self) -> "list[Decision]":
        return [self, *(each for other in self.others for each in other.with_others())]

    def has_recorded(self, trigger: str) -> bool:
        return any(record.trigger == trigger for record in self.records)

    def events_taken(self) -> list[tuple[int, int]]:
        return [(event.holder, event.version) for event in self.events_gone]

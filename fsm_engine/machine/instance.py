"""An instance as the rules see it, and the things that a decision asks to have written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import Body, BranchRow, BranchStatus, Join, ParentLink
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.models import Status, Trigger
from fsm_engine.values import Value

WorkKind = Literal["run", "undo"]


class Context(NamedTuple):
    input: dict[str, Value]
    vars: dict[str, Value]
    steps: dict[str, Value]


@dataclass(frozen=True)
class Borrowed:
    """The undo of a completed branch, which an ancestor runs."""

    uid: int
    id: str
    process: str
    step: str
    retry: dict[str, Value]
    timeout: timedelta
    pool: str | None = None


@dataclass
class Work:
    """The attempts at one visit's step, or at its undo. It exists until the checkpoint."""

    kind: WorkKind
    state: str
    visit: int
    key: str
    args: dict[str, Value]
    undone_result: Value = None
    attempt: int = 0
    failures: int = 0
    losses: int = 0
    first_began_at: Micros = 0
    first_version: int = 0
    began_at: Micros = 0
    last_error: str = ""
    was_tried: bool = False
    """Unlike `attempt`, this survives a resume, so the lookup still runs first."""
    in_doubt: bool = False
    is_forced: bool = False
    """A person has said to run it again, knowing of the doubt so far."""
    happened: bool = False
    """The step returned, but what it returned could not be stored."""
    failure: Failure | None = None
    """Set when it has failed for good."""
    owes_lookup: bool = False
    """The lookup runs once more before `failure` counts."""
    borrowed: Borrowed | None = None


@dataclass
class Progress:
    """What the engine must remember beyond the status and the state. Its field names are stored."""

    visit: int = 0
    entered_at: Micros = 0
    entered_version: int = 0
    state_since: Micros = 0
    state_version: int = 0
    """When it came to this state. A move to the same state leaves these as they are."""
    moved_at: Micros = 0
    moved_version: int = 0
    """The last record that was a sign of life, which a kept event or a repair is not."""
    resumed_at: Micros = 0
    timers: list[Micros | None] | None = None
    """When each of the state's timers is due, or None once it has fired. None until they are set."""
    is_done: bool = False
    """The visit's step is checkpointed."""
    not_before: Micros = 0
    work: Work | None = None
    is_unfinished: bool = False
    """The last decision stopped with moves still to make, so that no transaction is long."""
    moves_in_a_row: int = 0
    as_of: Micros | None = None
    """These two are carried from such a decision to the next."""
    has_rested: bool = False
    """Of a branch or child: it, or one under it, has run a step or waited."""
    lacks_input: bool = False
    """A schedule could not work it out, and nobody has given it yet."""
    is_set_up: bool = False
    """The starting variables and the deadline have been computed."""
    deadline: Micros | None = None
    is_cancelling: bool = False
    skips_undo: bool = False
    is_abandoned: bool = False
    undos_owed: int = 0
    undos_urgent: int = 0
    """Those of them that are run before it moves on."""
    doubts_owed: list[dict[str, Value]] = field(default_factory=list)
    """The visits in doubt among the undos that are owed."""
    kept: dict[str, int] = field(default_factory=dict)
    """How many events of each name the mailbox holds."""
    next_lapse: Micros | None = None
    holds: list[str] = field(default_factory=list)
    """The ids of the instances through which it is paused: its own, or ancestors'."""
    fan: Join | None = None
    has_chores: bool = False
    """It has branches to start or to tell something, which the next decision will do."""
    frozen: dict[str, str] = field(default_factory=dict)
    """The digest of the frame for each part of the context that has not changed since it got one."""
    first_revision: int = 0
    """The one that it was started on, if it has been moved to another."""
    reported: str = BranchStatus.LIVE.value
    error: Failure | None = None
    unreadable: str | None = None
    """The stored text that this stands in for, kept so that writing it back loses nothing."""

    @property
    def goes_on(self) -> bool:
        """Another decision is due at once."""
        return self.is_unfinished or self.has_chores


@dataclass(frozen=True)
class Event:
    name: str
    data: dict[str, Value]
    actor: str
    note: str | None
    key: str | None
    sent_at: Micros
    lapses_at: Micros | None = None
    version: int = 0
    """The version that put it in the mailbox, which is also its place there."""
    holder: int = 0
    """The uid of the instance whose mailbox that is."""


@dataclass(frozen=True)
class OwedUndo:
    visit: int
    state: str
    key: str
    args: dict[str, Value]
    result: Value
    is_checkpointed: bool
    seq: int = 0
    origin: int | None = None
    """The uid of the branch whose visit it was."""
    is_urgent: bool = False


@dataclass
class Snapshot:
    """Containers are shared between snapshots, so they are replaced and never changed in place."""

    uid: int
    id: str
    nonce: str
    """Random, so that idempotency keys differ between instances even if an id or a uid is used again."""
    process: str
    revision: int
    state: str
    phase: Phase
    version: int
    created_at: Micros
    updated_at: Micros
    progress: Progress
    input: dict[str, Value]
    first_input: dict[str, Value] | None = None
    """The input that it was started with, if a repair has changed it since."""
    labels: dict[str, str] = field(default_factory=dict)
    vars: dict[str, Value] = field(default_factory=dict)
    steps: dict[str, Value] = field(default_factory=dict)
    output: Value = None
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes in each part of the context: "input", "vars" and "steps/<state>"."""
    item: Value = None
    is_bare: bool = False
    """It was read without the values above, which a parent that only counts its branches does not need."""

    parent_uid: int | None = None
    root_uid: int | None = None
    """None for a root, which a detached child is too."""
    path: str | None = None
    """Which branch of the definition it runs, such as "review/legal"."""
    kin: ParentLink | None = None
    inherited: Context | None = None
    trace: str | None = None
    """The W3C `traceparent` of the span that started its tree."""

    lease: str | None = None
    """The fencing token of the attempt in flight."""
    due_at: Micros | None = None
    """When any worker should look at it: a timer, or the end of the lease."""
    ready_at: Micros | None = None
    """When a worker that has `step` and `lookup` may begin an attempt."""
    step: str | None = None
    lookup: str | None = None
    pool: str | None = None
    """The one that it waits for a place in, or whose place its lease is."""
    wake_at: Micros | None = None
    awaited_until: Micros | None = None
    """A caller of `fire` is waiting for the attempt in flight to end."""

    status_since: Micros = 0
    watch_at: Micros | None = None
    """When the watchdog should look at it."""
    expires_at: Micros | None = None

    mailbox: dict[int, Event] | None = None
    """By version. Read only when a decision needs it, as is `inherited`."""
    damage: str | None = None
    """Why some of what is stored could not be read."""

    def context(self) -> Context:
        """What its expressions and its steps read."""
        own = Context(self.input, self.vars, self.steps)
        if self.inherited is None:
            return own
        return Context(
            *(outer | inner if inner else outer for outer, inner in zip(self.inherited, own, strict=True))
        )


@dataclass
class Record:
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


@dataclass
class Finished:
    """A checkpoint to write."""

    work: Work
    step: str
    result: Value
    at: Micros
    version: int
    supersedes: bool
    """The state has an earlier result, which this one replaces in `steps`."""


@dataclass
class Decision:
    """Everything to write for one instance, in one transaction."""

    before: Snapshot
    after: Snapshot
    records: list[Record] = field(default_factory=list)
    checkpoints: list[Finished] = field(default_factory=list)
    has_taken_event: bool = False
    """The one that the trigger brought."""
    event_key: tuple[str, str] | None = None
    event_kept: Event | None = None
    events_gone: list[Event] = field(default_factory=list)
    undos_added: list[OwedUndo] = field(default_factory=list)
    undos_adopted: dict[int, bool] = field(default_factory=dict)
    """The branches whose undos are now this one's, and whether those are urgent."""
    undo_paid: int | None = None
    undos_forgiven: Literal["all", "not urgent"] | None = None
    doubts: list[dict[str, Value]] = field(default_factory=list)
    """Visits in doubt that nothing will undo. Each becomes an alert."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    """The states that a change of revision has given new names."""

    others: "list[Decision]" = field(default_factory=list)
    """Those of the branches that it starts, or of the one that took its event."""
    members: dict[tuple[int, int], BranchRow] = field(default_factory=dict)
    """The branches whose standing has changed, by visit and position."""
    frames: dict[str, tuple[str, Value]] = field(default_factory=dict)
    """By digest: the text to store, and the value."""
    letters: list[tuple[int, Body]] = field(default_factory=list)
    """With the uids of their recipients."""
    letters_read: Sequence[int] = ()
    parks_mail: bool = False
    """Its mail is kept, but must wake no worker."""

    def with_others(self) -> "list[Decision]":
        return [self, *(each for other in self.others for each in other.with_others())]

    def events_taken(self) -> list[tuple[int, int]]:
        return [(event.holder, event.version) for event in self.events_gone]

"""An instance as the rules see it, and the things that a decision asks to have written."""

from dataclasses import dataclass, field
from typing import Literal

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.models import Status, Trigger
from fsm_engine.values import Value

WorkKind = Literal["run", "undo"]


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
    is_set_up: bool = False
    """The starting variables and the deadline have been computed."""
    deadline: Micros | None = None
    is_cancelling: bool = False
    skips_undo: bool = False
    undos_owed: int = 0
    doubts_owed: list[dict[str, Value]] = field(default_factory=list)
    """The visits in doubt among the undos that are owed."""
    kept: dict[str, int] = field(default_factory=dict)
    """How many events of each name the mailbox holds."""
    next_lapse: Micros | None = None
    error: Failure | None = None
    unreadable: str | None = None
    """The stored text that this stands in for, kept so that writing it back loses nothing."""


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


@dataclass(frozen=True)
class OwedUndo:
    visit: int
    state: str
    key: str
    args: dict[str, Value]
    result: Value
    is_checkpointed: bool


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

    lease: str | None = None
    """The fencing token of the attempt in flight."""
    due_at: Micros | None = None
    """When any worker should look at it: a timer, or the end of the lease."""
    ready_at: Micros | None = None
    """When a worker that has `step` and `lookup` may begin an attempt."""
    step: str | None = None
    lookup: str | None = None
    wake_at: Micros | None = None
    awaited_until: Micros | None = None
    """A caller of `fire` is waiting for the attempt in flight to end."""

    status_since: Micros = 0
    watch_at: Micros | None = None
    """When the watchdog should look at it."""
    expires_at: Micros | None = None

    mailbox: dict[int, Event] | None = None
    """By version. Read only when a decision needs it, as is `newest_undo`."""
    newest_undo: OwedUndo | None = None
    damage: str | None = None
    """Why some of what is stored could not be read."""


class NotLoaded(Exception):
    """The decision needs a part that the snapshot came without: load it and decide again."""

    def __init__(self, part: Literal["mailbox", "newest_undo"]) -> None:
        super().__init__(part)
        self.part = part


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
    supersedes: bool
    """The state has an earlier result, which this one replaces in `steps`."""


@dataclass
class Decision:
    """Everything to write for one instance, in one transaction."""

    before: Snapshot
    after: Snapshot
    records: list[Record] = field(default_factory=list)
    checkpoint: Finished | None = None
    event_key: tuple[str, str] | None = None
    event_kept: Event | None = None
    events_gone: list[Event] = field(default_factory=list)
    undos_added: list[OwedUndo] = field(default_factory=list)
    undos_gone_from: int | None = None
    """The stored undos of this visit and later ones are no longer owed."""
    doubts: list[dict[str, Value]] = field(default_factory=list)
    """Visits in doubt that nothing will undo. Each becomes an alert."""

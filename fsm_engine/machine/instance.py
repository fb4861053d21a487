"""An instance as the rules see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct, field

from fsm_engine.clock import Micros
from fsm_engine.definition.ranks import USUAL_PRIORITY
from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import LIVE, BranchStatus, ParentLink
from fsm_engine.machine.commands import cancel_stages
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.pieces import Sealed
from fsm_engine.machine.state_table import Stored
from fsm_engine.machine.steps.attempts import DONE, Work
from fsm_engine.machine.table import Table
from fsm_engine.values import Value, size_of


class Context(NamedTuple):
    input: dict[str, Value]
    vars: dict[str, Value]
    steps: dict[str, Value]


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """A point in an instance's log."""

    at: Micros
    version: int


_NEVER = Mark(0, 0)


class Failing(Stored):
    """Since when a visit has been failing with one type of error, however often it was resumed."""

    visit: int
    type: str
    since: Micros


class TaskProgress(Stored):
    """The task of this visit, from when the state first took events."""

    opened_at: Micros
    due: Micros | None = None
    approvals: dict[str, list[str]] = field(default_factory=dict)
    """By event, the actors who have given it."""
    approved_title: str = ""
    """A digest of the title that they saw."""


class Progress(Stored):
    """What the engine must remember beyond the status and the state. Its errors and notes are users' text."""

    setup: Literal["lacks input", "due", "done"] = "due"
    """Setting up computes the starting variables and the deadline. A schedule may fail to give the input."""
    deadline: Micros | None = None
    first_revision: int = 0
    """The one that it was started on, if it has been moved to another."""

    visit: int = 0
    entered: Mark = _NEVER
    arrived: Mark = _NEVER
    """When it came to this state. A move to the same state leaves this as it is."""
    moved: Mark = _NEVER
    """The last record that was a sign of life, which a kept event or a repair is not."""
    resumed_at: Micros = 0
    timers: list[Micros | None] | None = None
    """When each of the state's timers is due, or None once it has fired. None until they are set."""

    step: Work | None = None
    """The work of this visit. That of a state with branches appears only once it is checkpointed."""
    undo: Work | None = None
    """The undo that is under way, or the lookup before it."""
    join: Join | None = None
    task: TaskProgress | None = None
    cancel: cancel_stages.Stage = None
    holds: list[str] = field(default_factory=list)
    """The ids of the instances through which it is paused: its own, or ancestors'."""
    error: Failure | None = None
    failing: Failing | None = None

    # These say when a table of its own is worth reading.
    undos_owed: int = 0
    undos_urgent: int = 0
    """Those of them that are run before it moves on."""
    owes_doubts: bool = False
    """Some of them may be for visits that have no checkpoint."""
    settled_visit: int = 0
    """Nothing that came before this visit is undone."""
    overdue_until: Micros | None = None
    """When to look at its overdue attempts again, if it has any."""
    kept: dict[str, int] = field(default_factory=dict)
    """How many events of each name the mailbox holds."""
    next_lapse: Micros | None = None
    listed: str = ""
    """The digest of what the inbox has of its task, if anything."""
    must_index: bool = False
    """Its identifiers are to be worked out, although its values have not changed."""

    # A long run of moves is split over several decisions, so that no transaction is long.
    moves_in_a_row: int = 0
    cut_short: Micros | None = None
    """If the last decision stopped with moves still to make: the time as of which the next must make them."""
    decide_again: bool = False
    """It has branches to start or to tell something, or undos that had to be written first."""

    has_rested: bool = False
    """Of a branch or child: it, or one under it, has run a step or waited."""
    reported: BranchStatus = LIVE
    frozen: dict[str, str] = field(default_factory=dict)
    """The digest of the frame for each part of the context that has not changed since it got one."""
    erased_at: Micros | None = None
    unreadable: str | None = None
    """The stored text that this stands in for, kept so that writing it back loses nothing."""

    @property
    def work(self) -> Work | None:
        """The undo or the step that has been begun, and has no checkpoint yet."""
        work = self.undo or self.step
        return work if work and work.key and type(work.stage) not in DONE else None

    @property
    def is_done(self) -> bool:
        """The visit's work is checkpointed."""
        return self.step is not None and type(self.step.stage) in DONE

    @property
    def is_cancelling(self) -> bool:
        return self.cancel is not None and not isinstance(self.cancel, cancel_stages.Pending)

    @property
    def skips_undo(self) -> bool:
        return isinstance(self.cancel, cancel_stages.Draining) and not self.cancel.undo

    @property
    def is_blocked_by_branch(self) -> bool:
        """Its error is a copy of a branch's, which may since have been mended."""
        return self.error is not None and self.error.branch is not None

    @property
    def is_due_again(self) -> bool:
        return self.cut_short is not None or self.decide_again


@dataclass(frozen=True)
class Event:
    name: str
    data: dict[str, Value]
    actor: str
    note: str | None
    sent_at: Micros
    lapses_at: Micros | None = None
    version: int = 0
    """The version that put it in the mailbox, which is also its place there."""
    holder: int = 0
    """The uid of the instance whose mailbox that is."""
    identifier: str | None = None
    """The name of the one that `send_to` addressed it by."""


class Snapshot(Struct, gc=False):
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
    identifiers: dict[str, str] = field(default_factory=dict)
    vars: dict[str, Value] = field(default_factory=dict)
    steps: dict[str, Value] = field(default_factory=dict)
    output: Value = None
    sizes: dict[str, int] = field(default_factory=dict)
    """The bytes in each part of the context: "input", "vars" and "steps"."""
    sealed: Mapping[str, Sealed] | None = None
    """The lists in `vars` whose starts are stored in pieces."""
    item: Value = None
    is_bare: bool = False
    """It was read without the values above, which a parent that only counts its branches does not need."""

    parent_uid: int | None = None
    root_uid: int | None = None
    """None for a root, which a detached child is too."""
    path: str | None = None
    """Which branch of the definition it runs, such as "review/legal"."""
    link: ParentLink | None = None
    inherited: Context | None = None
    trace: str | None = None
    """The W3C `traceparent` of the span that started its tree."""
    tenant: str | None = None
    tenant_key: str | None = None
    """What lanes and pools know the tenant by, once it is stored. In an encrypted database that is a digest."""
    priority: int = USUAL_PRIORITY

    lease: str | None = None
    """The fencing token of the attempt in flight."""
    due_at: Micros | None = None
    """When any worker should look at it: a timer, or the end of the lease."""
    ready_at: Micros | None = None
    """When a worker that has `step` and `lookup` may begin an attempt."""
    lane: str | None = None
    """The name of the one that it waits in."""
    step: str | None = None
    lookup: str | None = None
    signature: str | None = None
    company: str | None = None
    """These two say what else it needs of that worker."""
    pool: str | None = None
    """The one that it waits for a place in, or whose place its lease is."""
    wake_at: Micros | None = None
    awaited_until: Micros | None = None
    """A caller of `fire` is waiting for the attempt in flight to end."""

    status_since: Micros = 0
    watch_at: Micros | None = None
    """When the watchdog should look at it."""
    expires_at: Micros | None = None
    erase_at: Micros | None = None
    frees_id: bool = False
    """Once it is deleted, nothing need remember its id."""

    mailbox: dict[int, Event] | None = None
    """By version. Read only when a decision needs it, as is `inherited`."""
    damage: str | None = None
    """Why some of what is stored could not be read."""
    is_newer: bool = False
    """A newer release wrote it, so this one must leave it alone."""

    @classmethod
    def unborn(cls, table: Table, id: str, nonce: str, now: Micros, input: dict[str, Value]) -> "Snapshot":
        """The decision that starts it makes its first version, and writing that gives it a uid."""
        place = table.process, table.revision, table.definition.initial
        snapshot = cls(0, id, nonce, *place, Phase.STARTED, 0, now, now, Progress(), input, path=table.path)
        snapshot.sizes, snapshot.frees_id = {"input": size_of(input)}, True
        return snapshot

    def leave_queue(self) -> None:
        self.ready_at = self.lane = self.step = self.lookup = self.signature = self.company = None

    @property
    def original_input(self) -> dict[str, Value]:
        return self.input if self.first_input is None else self.first_input

    def context(self) -> Context:
        """What its expressions and its steps read."""
        own = Context(self.input, self.vars, self.steps)
        if self.inherited is None:
            return own
        return Context(
            *(outer | inner if inner else outer for outer, inner in zip(self.inherited, own, strict=True))
        )

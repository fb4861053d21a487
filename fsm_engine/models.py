"""What the engine returns: frozen pydantic models."""

from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from fsm_engine.clock import to_optional_datetime

Item = TypeVar("Item")


class Status(StrEnum):
    STARTED = "started"
    RUNNING = "running"
    PAUSED = "paused"
    ERROR = "error"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


FINISHED = (Status.COMPLETED, Status.CANCELLED)


class Reason(StrEnum):
    """Why an instance is `running` or `paused`."""

    READY = "ready"
    EXECUTING = "executing"
    RETRYING = "retrying"
    UNDOING = "undoing"
    WAITING = "waiting"
    CHILDREN = "children"
    OPERATOR = "operator"


class Trigger(StrEnum):
    """What caused an audit record."""

    START = "start"
    BEGIN = "begin"
    NEXT = "next"
    EVENT = "event"
    TIMER = "timer"
    CATCH = "catch"
    RETRY = "retry"
    RETRY_NOW = "retry_now"
    FAIL = "fail"
    PAUSE = "pause"
    RESUME = "resume"
    REPAIR = "repair"
    CANCEL = "cancel"
    UNDO = "undo"
    REVISE = "revise"
    CHECKPOINT = "checkpoint"
    KEEP = "keep"
    LAPSE = "lapse"
    LATE = "late"
    CONTINUE = "continue"
    BRANCH = "branch"
    FORWARD = "forward"
    ERASE = "erase"


class AlertKind(StrEnum):
    PAUSED = "paused"
    ERROR = "error"
    RETRYING = "retrying"
    UNCLAIMED = "unclaimed"
    MISSED_TICK = "missed_tick"
    POOL_DOWN = "pool_down"
    UNKNOWN_OUTCOME = "unknown_outcome"
    NOT_UNDONE = "not_undone"
    LATE_SUCCESS = "late_success"
    UNMATCHED_EVENT = "unmatched_event"
    FEED_BEHIND = "feed_behind"
    FEED_GAP = "feed_gap"


ABOUT_THE_PAST = (
    AlertKind.UNKNOWN_OUTCOME,
    AlertKind.NOT_UNDONE,
    AlertKind.LATE_SUCCESS,
    AlertKind.UNMATCHED_EVENT,
    AlertKind.FEED_GAP,
)
"""The alerts that are about something that happened, and not about being stuck. Acknowledging one closes it."""
ABOUT_FEEDS = (AlertKind.FEED_BEHIND, AlertKind.FEED_GAP)
ABOUT_NO_INSTANCE = (AlertKind.MISSED_TICK, AlertKind.POOL_DOWN, *ABOUT_FEEDS)

ERASED = "(erased)"
"""What stands in place of a text or a value after an erasure."""


class WaitKind(StrEnum):
    WORKER = "worker"
    ATTEMPT = "attempt"
    OVERDUE = "overdue"
    RETRY = "retry"
    POOL = "pool"
    EVENT = "event"
    TIMER = "timer"
    BRANCHES = "branches"
    HOLD = "hold"
    CANCEL = "cancel"
    PERSON = "person"


class WaitCause(StrEnum):
    """Why an instance waits for a person."""

    ERROR = "error"
    BAD_DATA = "bad_data"
    REPAIRED = "repaired"
    DOUBT = "doubt"
    FAILED_UNDO = "failed_undo"
    FAILED_BRANCHES = "failed_branches"
    CANCELLED_BRANCHES = "cancelled_branches"
    DAMAGE = "damage"


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)


Model = TypeVar("Model", bound=Result)


def model_of(model: type[Model], fields: dict[str, Any]) -> Model:
    """It takes the fields that it has, with its times in microseconds."""
    return model.model_validate(fields | {name: to_optional_datetime(fields[name]) for name in _times(model)})


@cache
def _times(model: type[Result]) -> list[str]:
    return [name for name, field in model.model_fields.items() if field.annotation in (datetime, datetime | None)]


class ErrorInfo(Result):
    type: str
    message: str
    traceback: str | None = None


class BranchCounts(Result):
    """How far the branches of one state have come. `needed` of them must complete."""

    state: str
    total: int
    needed: int
    started: int
    completed: int
    failed: int
    cancelled: int
    closing: bool
    """The join is met or the parent has moved on, so the unfinished ones are being cancelled."""


class Instance(Result):
    """One run of a process, or one branch of a run, as it was when it was read.

    A branch's `input`, `vars` and `steps` hold what is its own, and not what it reads from its parent.
    """

    id: str
    process: str
    revision: int
    status: Status
    reason: Reason | None
    state: str
    version: int
    input: dict[str, Any]
    vars: dict[str, Any]
    steps: dict[str, Any]
    output: Any
    error: ErrorInfo | None
    undo_failed: bool = False
    """The error is that of an undo, and not of a step."""
    labels: dict[str, str]
    identifiers: dict[str, str] = {}
    """The values that it holds, or held when it ended."""
    tenant: str | None = None
    priority: int = 5
    parent_id: str | None
    parent_state: str | None
    """The state of the parent that started it."""
    branch: str | None
    """Its name, if it is a branch of a `parallel`."""
    index: int | None
    item: Any
    branches: BranchCounts | None
    """Set from when a state starts its branches until all of them have ended."""
    created_at: datetime
    updated_at: datetime
    wake_at: datetime | None
    erased_at: datetime | None = None
    """From then on its values are empty, apart from the input fields and labels that were kept."""


class AuditRecord(Result):
    """The change that gave an instance one of its versions."""

    instance_id: str
    process: str
    version: int
    at: datetime
    trigger: Trigger
    from_state: str | None
    to_state: str
    from_status: Status | None
    to_status: Status
    actor: str
    note: str | None
    detail: dict[str, Any]


class Checkpoint(Result):
    """A finished step or undo."""

    state: str
    visit: int
    kind: Literal["run", "undo"]
    step: str
    args: dict[str, Any]
    result: Any
    attempt: int
    idempotency_key: str
    started_at: datetime
    finished_at: datetime


class SendResult(Result):
    outcome: Literal["applied", "kept", "duplicate"]
    instance: Instance


class SendToResult(Result):
    outcome: Literal["applied", "kept", "duplicate"]
    instance: Instance | None
    """None while no instance has been given the event, and once the one that had it is deleted."""


class EarlyEvent(Result):
    """One that `send_to` has kept, since no instance held its value."""

    id: int
    process: str
    identifier: str
    value: str
    event: str
    data: dict[str, Any]
    key: str
    actor: str
    note: str | None
    sent_at: datetime
    lapses_at: datetime
    lapsed: bool


class OpenTask(Result):
    """A decision that waits for a person. `instance_id` is where to `fire` one of its `events`."""

    instance_id: str
    process: str
    state: str
    title: str
    roles: list[str]
    """Empty if anyone may decide."""
    opened_at: datetime
    due: datetime | None
    events: list[str]
    needed: dict[str, int]
    """By event, how many people must give it."""
    approvals: dict[str, list[str]]
    """By event, who has so far. One that nobody has given is left out."""


class Refusal(Result):
    """An event that a task or a `refuse` row turned down. The instance was at `version`, and stayed there."""

    instance_id: str
    version: int
    at: datetime
    state: str
    event: str
    actor: str
    reason: str


class FinishedStep(Result):
    """The checkpoints of one state, in a whole tree. A branch's state goes by its path, such as "rows/do/send"."""

    process: str
    state: str
    step: str
    count: int


class ForcedRepeat(Result):
    """Someone had a step run again, although it may have happened."""

    actor: str
    at: datetime
    note: str | None


class Wait(Result):
    """One thing that an instance waits for."""

    kind: WaitKind
    name: str | None = None
    """The step, pool or event; the state that has the branches; the id of the instance that was paused."""
    at: datetime | None = None
    """When it is due, or since when it has been. Of a step in doubt, when its last attempt began."""
    cause: WaitCause | None = None
    idempotency_key: str | None = None
    """Of the step that is in flight or has failed."""
    args: dict[str, Any] | None = None
    forced: list[ForcedRepeat] = []
    """Of a step in doubt: its arguments, and the repeats under the same key so far."""
    ahead: int | None = None
    """How many are before it in the queue of a pool or of the workers."""
    workers: int | None = None
    """How many live workers could do what it waits for."""
    text: str


class Action(Result):
    """A command that would be accepted now."""

    command: Literal["pause", "resume", "repair", "cancel", "retry_now", "fire", "send"]
    event: str | None = None
    options: dict[str, Any] = {}
    """Keyword arguments to pass as they are, such as `force=True`."""
    needs: list[str] = []
    """Keyword arguments whose values the caller must supply, such as `result`."""
    fields: dict[str, str] = {}
    """The type of each field that the event's `data` must have."""
    guards: list[str] = []
    """If there are any, a `fire` is refused unless one of them holds."""
    task: OpenTask | None = None
    """The task that a `fire` would decide, if it is the instance's own."""
    undoes: list[FinishedStep] = []
    stays: list[FinishedStep] = []
    """Of a cancel: the finished steps that it would undo, and those that nothing would."""
    effect: str


class SavedProgress(Result):
    """What the step at hand last gave to `save_progress`."""

    value: Any
    at: datetime


class NextActions(Result):
    """What an instance waits for, and what can be done to it, as of `version`."""

    instance_id: str
    version: int
    waits_for: list[Wait]
    actions: list[Action]
    progress: SavedProgress | None = None


class Page(Result, Generic[Item]):
    """Pass `next_cursor` to `page` for the next one; it is None on the last."""

    items: list[Item]
    next_cursor: str | None


class BulkResult(Result):
    """In a dry run, `changed` is how many would change. `skipped` maps each id to the reason."""

    matched: int
    changed: int
    skipped: dict[str, str]
    undoes: list[FinishedStep] = []
    stays: list[FinishedStep] = []
    """Of a cancel: the finished steps that it sets out to undo, and those that nothing will undo."""
    undoing: int = 0
    """How many of the changed are not cancelled yet, since an undo, an attempt or a branch has yet to end."""
    in_doubt: int = 0
    """How many of the changed have a step that may have happened, or is still running."""
    kept: dict[str, int] = {}
    """Of an erasure: each input field and label that stays, with how many of the changed keep it."""
    invariants: dict[str, int] = {}
    """Of a forced change of revision: by invariant, how many of the changed could then break it."""


class Alert(Result):
    """One episode of one instance being stuck, or of trouble with one schedule, pool or feed."""

    id: int
    kind: AlertKind
    instance_id: str | None
    """None for a feed, a pool, a `missed_tick` and an early event. The last two have the initial `state`."""
    pool: str | None = None
    """Of a `pool_down`, whose `process` and `state` are those of an instance that the pool has held back."""
    feed: str | None = None
    """Of a `feed_behind` or a `feed_gap`, whose `process` and `state` are empty."""
    process: str
    state: str
    error: str | None
    message: str
    since: datetime
    opened_at: datetime
    resolved_at: datetime | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    note: str | None


class Feed(Result):
    """A named reader of the audit log, and how far behind it is."""

    name: str
    filters: dict[str, Any]
    since: datetime | None
    """Where it began, if not at the beginning."""
    created_at: datetime
    lag: int
    """How many of its records it has yet to handle. The count stops at 100,000."""
    behind_since: datetime | None
    """For how long the next of them has been waiting."""
    next_instance_id: str | None
    next_version: int | None
    """These two say which record that is."""
    reader: str | None
    """Who has the name now, if anyone does."""
    failures: int
    error: ErrorInfo | None
    retry_at: datetime | None
    """These three are set while its handler fails on the next record."""


class Notification(Result):
    """One message about all the alerts of one cause. A message that is delivered again has the same `key`."""

    key: str
    kind: AlertKind
    process: str
    state: str
    error: str | None
    count: int
    instance_ids: list[str]
    resolved: bool
    still_open: int = 0
    """How many alerts of the cause are open. It is over once a message that is `resolved` says none."""
    text: str


class Health(Result):
    """`ok` unless an open alert is unacknowledged, a message is undelivered, or the last pass is stale."""

    ok: bool
    unacknowledged: int
    undelivered: int
    last_pass_at: datetime | None
    is_stale: bool


class Group(Result):
    """Instances that are alike. `since` is when the first of them reached its status."""

    process: str
    state: str
    status: Status
    reason: Reason | None
    error: str | None
    count: int
    since: datetime


class StateTime(Result):
    """The visits to a state that have ended, and how long they took."""

    process: str
    state: str
    visits: int
    mean: timedelta
    longest: timedelta


class StateWait(Result):
    """The visits to a state that are under way. `since` is when the oldest began."""

    process: str
    state: str
    count: int
    since: datetime


class LiveWorker(Result):
    """`name` is its actor in the audit log. Its revisions and its steps are by process."""

    name: str
    seen_at: datetime
    revisions: dict[str, int]
    steps: dict[str, list[str]]


class NextTick(Result):
    """When a schedule next starts an instance. A time in the past means that no worker has looked since."""

    process: str
    cron: str
    timezone: str
    at: datetime


class PoolUse(Result):
    """A pool's limits, and how many attempts hold a place in it or are due and wait for one."""

    name: str
    concurrency: int | None
    rate: str | None
    in_flight: int
    waiting: int
    tenant_concurrency: int | None = None
    tenant_rate: str | None = None
    breaker: Literal["closed", "open", "halted", "recovering"] | None = None
    """None if it has none. A halted one is open, and sends no `at_most_once` step until the pool is resumed."""
    down_since: datetime | None = None
    next_probe_at: datetime | None = None
    """These two are set while the breaker is open or halted."""
    probe_in_doubt: str | None = None
    """The id of the instance whose probe has halted it."""
    paused: bool = False
    changed_by: str | None = None
    changed_at: datetime | None = None
    note: str | None = None
    """These three are of the last `pause_pool` or `resume_pool`."""


class Stats(Result):
    by_status: dict[Status, int]
    by_reason: dict[Reason, int]
    groups: list[Group]
    states: list[StateTime]
    waits: list[StateWait]
    schedules: list[NextTick]
    pools: list[PoolUse]
    """All of them, since processes share pools."""
    since: datetime | None
    """Finished instances that started before this are left out of the figures. None if none is left out."""

"""The shape of a definition, as pydantic models.

Each shorthand is expanded as it is read, so the rest of the engine sees one form. Rules that span
several keys are in `checks`, which can report them all at once.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    StrictBool,
    model_serializer,
)

from fsm_engine.definition.calendars import USUAL_DAYS, valid_days, valid_holidays, valid_hours
from fsm_engine.definition.cron import valid_cron, valid_timezone
from fsm_engine.definition.schema_types import (
    Attempts,
    Computed,
    Count,
    Delay,
    Due,
    Duration,
    Expression,
    Expressions,
    FieldType,
    InvariantName,
    Join,
    Length,
    Moment,
    Name,
    Names,
    PositiveDuration,
    Priority,
    Rate,
    ShortTexts,
    StatePath,
    Surge,
    Template,
    Templates,
    Tenant,
    Text,
    Threshold,
    as_list,
    empty_as_mapping,
    short_for,
    storable,
)
from fsm_engine.values import Value, encode

_MOST_FAILURES = 1_000


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_serializer(mode="wrap")
    def _without_unset_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # An unset key is not its default: it inherits from `defaults`, or leaves a field required.
        fields = type(self).model_fields
        given = {fields[name].alias or name for name in self.model_fields_set}
        return {key: value for key, value in dump(self).items() if key in given}


def _sorted_if_a_set(value: object) -> object:
    return storable(value) if isinstance(value, set | frozenset) else value


class FieldSpec(Part):
    """One field of an input, or of an event's data."""

    type: FieldType
    default: Template = None
    """Makes the field optional."""
    description: str | None = None
    enum: Annotated[list[Template], Field(min_length=1), BeforeValidator(_sorted_if_a_set)] | None = None
    gt: Template = None
    ge: Template = None
    lt: Template = None
    le: Template = None
    min_length: Length | None = None
    max_length: Length | None = None
    pattern: str | None = None
    items: "AnyField | None" = None
    """The field that each element of a list must fit."""
    fields: "dict[str, AnyField] | None" = None
    """The fields of a dict."""

    @property
    def has_default(self) -> bool:
        """It may be null."""
        return "default" in self.model_fields_set


AnyField = Annotated[FieldSpec, BeforeValidator(short_for("type"), json_schema_input_type=FieldType | FieldSpec)]
Fields = dict[str, AnyField]
FieldSpec.model_rebuild()


class Row(Part):
    """A transition. Of several rows, the first whose `when` holds is taken."""

    to: Name | None = None
    """The next state. A row of `on` or `after` without it stays in the visit."""
    when: Expression | None = None
    set: Templates = Field(default_factory=dict)
    """Variables to assign. Every value is computed before any is assigned."""
    append: Templates = Field(default_factory=dict)
    """List variables to add one element to."""
    refuse: Text | None = None
    """In a row of `on`: refuse the event, with this text as the reason."""


class SharedRow(Row):
    """A row that many states have."""

    from_: Annotated[Names, Field(min_length=1)] | None = Field(default=None, alias="from")
    """The states that have this row. Omitted: every state that is not an end."""


class Timer(Row):
    """A row that is tried once, at its time."""

    delay: Delay | None = None
    """Counted from entering the state."""
    at: Moment | None = None


def _as_rows(value: Any) -> object:
    rows = value if isinstance(value, list | tuple) else [value]
    # As data, so that a Row serves as a shared row, and a Timer among rows does not just lose its time.
    return [row.model_dump() if isinstance(row, BaseModel) else short_for("to")(row) for row in rows]


Rows = Annotated[
    list[Row],
    Field(min_length=1),
    BeforeValidator(_as_rows, json_schema_input_type=Name | Row | list[Name | Row]),
]
SharedRows = Annotated[
    list[SharedRow],
    Field(min_length=1),
    BeforeValidator(_as_rows, json_schema_input_type=Name | SharedRow | list[Name | SharedRow]),
]
Timers = Annotated[list[Timer], BeforeValidator(as_list, json_schema_input_type=Timer | list[Timer])]


class Retry(Part):
    """When a failed step is tried again."""

    attempts: Attempts = 5
    """Counting the first."""
    within: PositiveDuration | None = None
    """Give up this long after the first attempt."""
    delay: Duration = timedelta(seconds=1)
    factor: Annotated[float, Field(ge=1, allow_inf_nan=False, strict=True)] = 2
    max_delay: Duration = timedelta(minutes=5)
    jitter: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.1
    never_on: Names = Field(default_factory=list)
    """Errors that are not retried."""
    also_on: Names = Field(default_factory=list)
    """Errors that are retried although `catch` or `never_on` covers them."""


def _as_retry(value: object) -> object:
    if type(value) is int or value == "unlimited":
        attempts = 1 if type(value) is int and value < 1 else value
        raise ValueError(f"should be a mapping: write {{attempts: {attempts}}}, which counts the first attempt")
    return {"attempts": 1} if value is False else {} if value is True else value


AnyRetry = Annotated[Retry, BeforeValidator(_as_retry, json_schema_input_type=bool | Retry)]


class Defaults(Part):
    """The options of every step and undo that does not set its own."""

    retry: AnyRetry | None = None
    timeout: PositiveDuration | None = None


class Undo(Defaults):
    """The step that compensates for a state's work when the instance is cancelled."""

    run: Name
    pool: Name | None = None
    even_if_failed: StrictBool = False
    """Also undo a visit whose outcome is not known."""
    external: StrictBool | None = None
    """Omitted: as the step that it undoes."""


AnyUndo = Annotated[Undo, BeforeValidator(short_for("run"), json_schema_input_type=Name | Undo)]


class Lookup(Part):
    """A step that asks whether a state's work has already happened."""

    run: Name
    external: StrictBool | None = None
    """Omitted: as the step that it asks about."""


def _as_lookup(value: object) -> str | Lookup:
    """One that says no more than its name is just that, so both spellings make the same revision."""
    lookup = Lookup.model_validate(short_for("run")(value))
    return lookup.run if lookup.external is None else lookup


AnyLookup = Annotated[
    str | Lookup, PlainValidator(_as_lookup, json_schema_input_type=Name | Lookup), SerializeAsAny()
]


class Deadline(Part):
    """Cancels an instance that is still unfinished this long after its start, or moves it `to` a state."""

    delay: Delay
    to: Name | None = None


AnyDeadline = Annotated[Deadline, BeforeValidator(short_for("delay"), json_schema_input_type=Delay | Deadline)]


class Watchdog(Part):
    """How long an instance may be stuck before an alert. `never` turns one off."""

    paused: Threshold = timedelta(hours=24)
    """Held by an operator, or waiting with no timer pending."""
    error: Threshold = timedelta(hours=2)
    surge: Surge = 10
    """Once this many instances are in error for one cause, their alerts do not wait for `error`."""
    retrying: Threshold = timedelta(hours=1)
    unclaimed: Threshold = timedelta(minutes=10)
    """A step, a timer or a tick is due, and no worker has taken it."""
    repeat: Threshold = timedelta(hours=4)
    """How often an alert is sent again until it is acknowledged."""
    abandon_after: Threshold = "never"
    """Cancel an instance whose `paused` alert has been open this long."""


def _with_a_unit(given: object) -> object:
    """Whoever writes 30 may well mean days, and an erasure cannot be undone."""
    if isinstance(given, int | float | str) and str(given).strip().replace(".", "", 1).isdecimal():
        raise ValueError(f"needs a unit, such as {given}d for days or {given}s for seconds")
    return given


class Erase(Part):
    """Removes the values of finished instances, and leaves who did what and when."""

    after: Annotated[Duration, BeforeValidator(_with_a_unit, json_schema_input_type=str)] | None = None
    """How long after an instance has finished. Omitted: only on request."""
    keep: Names = Field(default_factory=list)
    """The input fields and labels that stay."""


AnyErase = Annotated[Erase, BeforeValidator(short_for("after"), json_schema_input_type=str | Erase)]


class Schedule(Part):
    """Starts one instance at each tick of a crontab line."""

    cron: Annotated[str, AfterValidator(valid_cron)]
    timezone: Annotated[str, AfterValidator(valid_timezone)] = "UTC"
    input: Template = None
    """Its expressions read `now`, the time of the tick."""
    missed: Literal["skip", "latest", "all"] = "latest"
    """Which of the ticks that passed with no worker are made up for."""
    overlap: Literal["allow", "skip"] = "allow"
    """Whether a tick starts an instance while that of the last one is unfinished."""


AnySchedule = Annotated[Schedule, BeforeValidator(short_for("cron"), json_schema_input_type=str | Schedule)]
Schedules = Annotated[
    list[AnySchedule], BeforeValidator(as_list, json_schema_input_type=AnySchedule | list[AnySchedule])
]


def _spelt(read: Callable[[object], tuple[str, ...]]) -> BeforeValidator:
    return BeforeValidator(read, json_schema_input_type=str | list[str] | None)


class Calendar(Part):
    """The working time that `add_workdays` and `add_work_hours` count."""

    # Nothing here is inherited, so a default that is written out makes no new revision.
    timezone: Annotated[str, AfterValidator(valid_timezone)] = Field(
        default="UTC", exclude_if=lambda zone: zone == "UTC"
    )
    days: Annotated[tuple[str, ...], _spelt(valid_days)] = Field(
        default=USUAL_DAYS, exclude_if=lambda days: days == USUAL_DAYS
    )
    """Such as mon-fri, or [mon, wed]."""
    hours: Annotated[tuple[str, ...], _spelt(valid_hours)] = Field(default=(), exclude_if=not_)
    """Such as 09:00-17:00, or a list of such ranges."""
    holidays: Annotated[tuple[str, ...], _spelt(valid_holidays)] = Field(default=(), exclude_if=not_)
    """A code of the `holidays` package, such as DE or DE-BY, or a list of dates and codes."""

    @property
    def is_usual(self) -> bool:
        return dict(self) == dict(Calendar())


class Quota(Part):
    """Limits on attempts."""

    concurrency: Annotated[int, Field(ge=1, lt=2**31, strict=True)] | None = None
    """The most that are in flight at once."""
    rate: Rate | None = None
    """The most that begin in a period, such as 40/s or 100/min."""


class Breaker(Part):
    """Holds a pool's steps back while the service behind them is down."""

    failures: Annotated[int, Field(ge=1, le=_MOST_FAILURES, strict=True)] = 10
    """It opens when so many different instances have failed in a row."""
    probe: PositiveDuration = timedelta(seconds=30)
    """While it is open, one attempt is made this often."""


def _as_breaker(value: object) -> object:
    if not isinstance(value, bool | Mapping | BaseModel | None):
        failures = value if type(value) is int and 1 <= value <= _MOST_FAILURES else 10
        raise ValueError(f"should be `true`, or a mapping such as {{failures: {failures}}}, not {value!r:.60}")
    return {} if value is True else None if value is False else value


class Pool(Quota):
    """Limits the attempts of the steps that join it, across all workers and all processes."""

    per_tenant: Quota | None = None
    """The same limits, for each tenant by itself."""
    breaker: Annotated[Breaker | None, BeforeValidator(_as_breaker, json_schema_input_type=bool | Breaker)] = None


def _approvals(value: object) -> object:
    if isinstance(value, int | str):
        raise ValueError("say which event needs them, as in `approvals: {approved: 2}`")
    return value


class Task(Part):
    """Makes the events of a state's own `on` a decision that only certain people may take."""

    title: Text | None = None
    """What the inbox shows. Omitted: the state's description, or else its name."""
    roles: Annotated[ShortTexts, Field(min_length=1)] = Field(default_factory=list)
    """Whoever has any of them may decide. Omitted: anyone."""
    exclude: ShortTexts = Field(default_factory=list)
    """The actors who may not, whatever their roles."""
    approvals: Annotated[dict[Name, Count], BeforeValidator(_approvals)] = Field(default_factory=dict)
    """By event, how many different people must give it. Any other event needs one."""
    due: Due | None = None
    """A time, or a duration from when the task opens. Past it, the `paused` alert opens."""


class Work(Part):
    """At most one kind of work: `run`, `parallel`, `for_each` or `call`, with its options."""

    run: Name | None = None
    """The step to run."""
    external: StrictBool = False
    """The step has no Python function. A worker in any language claims it over HTTP."""
    args: Templates = Field(default_factory=dict)
    retry: AnyRetry | None = None
    timeout: PositiveDuration | None = None
    """For one attempt."""
    delivery: Literal["at_least_once", "at_most_once"] = "at_least_once"
    idempotency_key: Expression | None = None
    """An expression that replaces the generated key."""
    lookup: AnyLookup | None = None
    """A step that asks whether the work has already happened."""
    no_effect_on: Names = Field(default_factory=list)
    """Errors that the step raises only when nothing has happened. They are not retried."""
    undo: AnyUndo | None = None
    pool: Name | None = None
    """One of the definition's `pools`."""

    parallel: "Annotated[dict[Name, Branch], Field(min_length=1)] | None" = None
    """Named branches that run side by side."""
    for_each: Template = None
    """A list. `do` runs once for each element, which it reads as `item`."""
    do: "Branch | None" = None
    max_parallel: Count = 100
    """How many branches of a `for_each` may be under way at a time."""
    join: Join = "all"
    """How many branches must complete. The rest are then cancelled and undone."""

    call: Name | None = None
    """The process to run as a child."""
    input: Template = None
    """The child's input."""
    detach: StrictBool = False
    """Start the child and move on."""

    cancellable: StrictBool = True
    """If false, a person's cancel needs `force` here, and any other is kept pending until the state is left."""

    @property
    def has_branches(self) -> bool:
        """A child counts as one."""
        return bool(self.parallel or self.do or self.call)

    @property
    def has_work(self) -> bool:
        return bool(self.run) or self.has_branches

    @property
    def lookup_in_full(self) -> Lookup | None:
        return Lookup(run=self.lookup) if isinstance(self.lookup, str) else self.lookup

    def is_external(self, part: Undo | Lookup) -> bool:
        return self.external if part.external is None else part.external

    def steps(self, *, external: bool) -> dict[str, str]:
        """Those that are external, or those that need a function. By their keys: `run`, `lookup` and `undo`."""
        own = {"run": self.run} if self.run and self.external == external else {}
        parts = {"lookup": self.lookup_in_full, "undo": self.undo}
        return own | {key: each.run for key, each in parts.items() if each and self.is_external(each) == external}


class State(Work):
    """At most one kind of work, and the ways out."""

    description: str | None = None
    settle: StrictBool = False
    """A point of no return: entering this state drops the undos owed so far."""
    alert_after: Threshold | None = None
    """Alert when an instance has been in this state so long. It overrides `watchdog.paused`."""
    task: Annotated[Task | None, BeforeValidator(empty_as_mapping, json_schema_input_type=Task | None)] = None

    next: Rows | None = None
    """Taken when the work has succeeded, or at once if there is none."""
    on: dict[Name, Rows] = Field(default_factory=dict)
    """Rows by event."""
    after: Timers = Field(default_factory=list)
    catch: dict[Name, Rows] = Field(default_factory=dict)
    """Rows by the name of an exception class, or `any`."""

    end: Literal["completed", "cancelled"] | None = None
    require: Expressions = Field(default_factory=list)
    """What must hold for the instance to end here."""
    output: Template = None


AnyState = Annotated[State, BeforeValidator(empty_as_mapping, json_schema_input_type=State | None)]


class Branch(Work):
    """A table of its own, or just one kind of work, whose result is then the branch's output."""

    description: str | None = None
    when: Expression | None = None
    """A branch of `parallel` is left out unless this holds."""
    initial: Name | None = None
    states: dict[Name, AnyState] | None = None


Work.model_rebuild()
State.model_rebuild()
Branch.model_rebuild()
EventFields = Annotated[Fields, BeforeValidator(empty_as_mapping, json_schema_input_type=Fields | None)]


def _only_true(value: bool) -> bool:
    if not value:
        raise ValueError("only `true` promises something; leave the key out instead")
    return value


class After(Part):
    """What must have happened in the latest visit to a state."""

    state: StatePath
    event: Name | None = None
    """A row of this event was taken. Omitted: the state's work succeeded."""


AnyAfter = Annotated[After, BeforeValidator(short_for("state"), json_schema_input_type=StatePath | After)]


class Invariant(Part):
    """What must be true of every run. It is proved when the definition is loaded."""

    state: StatePath | None = None
    """A name stands for each state that has it, in branches too. A path such as review/legal/sign is one."""
    only_after: AnyAfter | None = None
    at_most: Length | None = None
    """How often the state may be entered."""
    never_with: StatePath | None = None
    """No run enters both states."""
    undone_if_cancelled: Annotated[StrictBool, AfterValidator(_only_true)] | None = None
    """Each checkpointed visit is undone if the instance ends cancelled."""
    ends_within: Duration | None = None
    """The most that all the waits of a run may add up to. It takes no `state`."""


class Definition(Part):
    """A process, as a state table."""

    name: Name
    description: str | None = None
    format: Literal[1] = 1
    input: Fields | None = None
    """The fields of the input. Omitted: any object."""
    events: dict[Name, EventFields] = Field(default_factory=dict)
    """The fields of each event's data."""
    vars: Templates = Field(default_factory=dict)
    """The starting values of the variables."""
    identifiers: Computed = Field(default_factory=dict)
    """Values that only one unfinished instance may hold, and that `find` and `send_to` know it by."""
    labels: Computed = Field(default_factory=dict)
    """Labels that the engine computes, and keeps current."""
    initial: Name
    states: dict[Name, AnyState]
    on: dict[Name, SharedRows] = Field(default_factory=dict)
    """Rows shared by many states. A state's own rows are tried first."""
    invariants: dict[InvariantName, Invariant] = Field(default_factory=dict, exclude_if=not_)
    """By a name of your choice."""
    defaults: Defaults = Field(default_factory=Defaults)
    deadline: AnyDeadline | None = None
    watchdog: Watchdog = Field(default_factory=Watchdog)
    keep_for: Duration | None = None
    """How long a finished instance is kept. Omitted: for ever."""
    erase: AnyErase | None = None
    reuse_ids: StrictBool = False
    """Whether the id of an instance that has been deleted may start another."""
    schedule: Schedules = Field(default_factory=list)
    pools: dict[Name, Pool] = Field(default_factory=dict)
    calendar: Calendar = Field(default_factory=Calendar, exclude_if=lambda calendar: calendar.is_usual)
    """Omitted: Monday to Friday in UTC, with no holidays."""
    tenant: Tenant = None
    """Whose work an instance is. Tenants take turns. Omitted: the parent's, or none."""
    priority: Priority = None
    """1 goes first, and 9 last. Omitted: the parent's, or 5."""


def canonical(definition: Definition) -> dict[str, Value]:
    """The stored form: shorthands expanded, and unset keys left out."""
    return definition.model_dump(exclude={"format"})


def digest(definition: Definition) -> str:
    """The same for every spelling of one table, in whatever order its keys are written, branches aside."""
    ordered = json.dumps(json.loads(encode(canonical(definition)), object_hook=_branches_in_order), sort_keys=True)
    return hashlib.sha256(ordered.encode()).hexdigest()


def _branches_in_order(mapping: dict[str, Any]) -> dict[str, Any]:
    branches = mapping.get("parallel")
    return {**mapping, "parallel": list(branches.items())} if isinstance(branches, dict) else mapping


def json_schema() -> dict[str, Any]:
    """For editors."""
    schema = Definition.model_json_schema()
    schema["properties"]["$schema"] = {"type": "string", "description": "For editors. The engine ignores it."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

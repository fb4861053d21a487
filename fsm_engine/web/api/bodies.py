"""The bodies of the commands. The engine checks their values, as it does for a caller in Python."""

from typing import Any

from pydantic import ConfigDict, Field

from fsm_engine.admin.feeds import ALERT_AFTER
from fsm_engine.queries.filters import InstanceFilters
from fsm_engine.queries.paging import PAGE_SIZE
from fsm_engine.web.filters import Arguments

Duration = str | float


class Acting(Arguments):
    # Or "false" could be taken for true.
    model_config = ConfigDict(strict=True)

    actor: str | None = Field(default=None, description="Only where no token names the caller.")


class Signed(Acting):
    note: str | None = None


class Start(Signed):
    input: Any = None
    id: str | None = Field(default=None, description="The same id and input again start nothing new.")
    labels: dict[str, Any] | None = None
    state: str | None = None
    vars: dict[str, Any] | None = None
    force: bool = Field(default=False, description="Adopt it although that could break an invariant.")


class Pause(Signed):
    expected_version: int | None = None


class Event(Pause):
    event: str
    data: Any = None
    key: str | None = Field(default=None, description="The same event with the same key again changes nothing.")


class Fire(Event):
    wait: Duration = Field(default=0, description="For a step that is in the way; at most 60s.")
    roles: list[str] | None = Field(default=None, description="Only where no token names the caller.")


class Send(Event):
    ttl: Duration | None = None


class SendTo(Signed):
    identifier: dict[str, Any] = Field(description='One name and its value, such as {"kyc": "K-1"}.')
    event: str
    data: Any = None
    key: str = Field(description="The same event with the same key again changes nothing.")
    ttl: Duration = Field(default="7d", description="How long it is kept for an instance to hold the value.")
    or_start: Any = Field(default=None, description="The input to start a holder with, if there is none.")


class Resume(Pause):
    result: Any = Field(default=None, description="If present, even as null, it stands in for the failed step.")
    force: bool = False


class Cancel(Pause):
    undo: bool = True
    force: bool = Field(default=False, description="Needed in a state that is not cancellable.")


class Repair(Pause):
    vars: dict[str, Any] | None = None
    input: dict[str, Any] | None = None
    item: Any = None
    results: dict[str, Any] | None = Field(default=None, description="By state, for results given by hand.")
    goto: str | None = None
    force: bool = False


class Revision(Signed):
    to: int | None = Field(default=None, description="By default, the one that workers last ran.")
    states: dict[str, str] | None = Field(default=None, description="The new name of each renamed state.")
    force: bool = Field(default=False, description="Without it, one that could break an invariant is skipped.")
    dry_run: bool = False


class ChangeRevision(Revision, Pause): ...


class Erasure(Signed):
    keep: list[str] | None = Field(
        default=None, description="The input fields and labels that stay. By default, those of `erase.keep`."
    )
    dry_run: bool = False


class Erase(Erasure, Pause): ...


class Bulk(InstanceFilters, Signed):
    labels: dict[str, Any] | None = None
    tenant: Any = Field(default=None, description="Only this tenant, as text or a number.")
    all: bool = Field(default=False, description="Needed when no filter is given.")
    dry_run: bool = False


class BulkResume(Bulk):
    rate: str | float | None = Field(default=None, description="Such as 40/s.")


class BulkCancel(Bulk):
    undo: bool = True
    force: bool = Field(default=False, description="Without it, one whose state is not cancellable is skipped.")


class BulkChangeRevision(Bulk, Revision): ...


class BulkErase(Bulk, Erasure): ...


class FeedFilters(Arguments):
    """Those of the audit log that do not end it."""

    model_config = ConfigDict(strict=True)

    process: str | None = None
    instance: str | None = None
    actor: str | None = Field(default=None, description="Only the records of this actor.")
    trigger: str | None = None
    event: str | None = None
    step: str | None = None
    labels: dict[str, Any] | None = None
    from_state: str | None = None
    to_state: str | None = None
    to_status: str | None = None
    since: str | None = Field(default=None, description="Where a new feed begins. By default, at the beginning.")


class Poll(FeedFilters):
    alert_after: Duration = Field(default=ALERT_AFTER, description='How far behind it may fall, or "never".')
    size: int = Field(default=PAGE_SIZE, ge=1, le=1_000, description="The most records to answer with.")
    wait: Duration = Field(default=0, description="For records to come, if there are none; at most 60s.")
    lease: Duration = Field(default="30s", description="They are given out again if not acknowledged by then.")


class Skip(Acting):
    expected: list[Any] | None = Field(default=None, description="The record's instance id and its version.")


class Claim(Acting):
    steps: list[str] = Field(min_length=1, max_length=1_000, description="Each is `step` or `process/step`.")
    limit: int = Field(default=1, ge=1, le=1_000, description="The most items to answer with.")
    wait: Duration = Field(default=0, description="For work to come, if there is none; at most 60s.")
    lease: Duration = Field(default="30s", description="An item is lost if no heartbeat comes for this long.")


class Report(Acting):
    token: str


class Heartbeat(Report):
    progress: Any = Field(default=None, description="It replaces the last, unless it is null.")


class Complete(Report):
    result: Any = Field(default=None, description="Of a lookup, null means that it found nothing.")


class Fail(Report):
    type: str | None = Field(default=None, description="The name that `catch` matches. By default, Error.")
    message: str | None = None
    permanent: bool | None = Field(default=None, description="Nothing happened, and trying again cannot help.")
    retry_after: Duration | None = Field(default=None, description="Nothing happened. It uses up no attempt.")

"""The filters that people type, declared once for the command line and the web. The engine checks their values."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, Field

from fsm_engine.errors import InvalidInput
from fsm_engine.models import AlertKind, Reason, Status, Trigger

_WHEN = "a date such as 2030-12-31, or how long ago, such as 2h."
_TOO_BROAD_ALONE = ("limit", "branches", "finished")


class InstanceFilters(BaseModel):
    process: str | None = Field(default=None, description="Only this process.")
    status: str | None = Field(default=None, description=f"One of {', '.join(Status)}.")
    reason: str | None = Field(default=None, description=f"One of {', '.join(Reason)}.")
    state: str | None = Field(default=None, description="Only this state.")
    error: str | None = Field(default=None, description="In error with this type of exception.")
    alert: str | None = Field(default=None, description=f"With an open alert of one kind: {', '.join(AlertKind)}.")
    tenant: str | None = Field(default=None, description="Only this tenant.")
    where: str | None = Field(default=None, description="An expression that must hold, such as input.amount > 50.")
    parent: str | None = Field(default=None, description="The branches and children of this instance.")
    branches: bool | None = Field(default=None, description="Branches and called children too, not only roots.")
    finished: bool | None = Field(default=None, description="Whether they are completed or cancelled.")
    revision: int | None = Field(default=None, description="On this revision.")
    older_than: str | None = Field(default=None, description="In their present status for this long.")
    since: str | None = Field(default=None, description=f"Started at or after {_WHEN}")
    until: str | None = Field(default=None, description=f"Started before {_WHEN}")
    limit: int | None = Field(default=None, description="At most this many, oldest first.")


class AuditFilters(BaseModel):
    process: str | None = Field(default=None, description="Only this process.")
    instance: str | None = Field(default=None, description="Only this instance.")
    actor: str | None = Field(default=None, description="Done by this actor.")
    trigger: str | None = Field(default=None, description=f"One of {', '.join(Trigger)}.")
    event: str | None = Field(default=None, description="About this event: taken, kept or passed on.")
    step: str | None = Field(default=None, description="The end of an attempt at this step or undo.")
    from_state: str | None = Field(default=None, description="In this state before.")
    to_state: str | None = Field(default=None, description="In this state after.")
    to_status: str | None = Field(default=None, description=f"One of {', '.join(Status)}.")
    since: str | None = Field(default=None, description=f"At or after {_WHEN}")
    until: str | None = Field(default=None, description=f"Before {_WHEN}")
    limit: int | None = Field(default=None, description="At most this many, oldest first.")


def narrows(filters: Mapping[str, object]) -> bool:
    """Whether they say which instances are meant. A command in bulk needs that, or to be told "all"."""
    return any(value not in (None, [], {}) for name, value in filters.items() if name not in _TOO_BROAD_ALONE)


def named_values(pairs: Iterable[str], form: str = "a label as name=value") -> dict[str, str]:
    found: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or found.setdefault(name, value) != value:
            raise InvalidInput(f"write {form}, each name once, not {name + equals + value!r:.60}")
    return found

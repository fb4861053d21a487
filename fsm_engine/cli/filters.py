"""The options that select instances and audit records, each declared once."""

import shlex
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from fsm_engine.cli import names, reading
from fsm_engine.cli.options import option
from fsm_engine.errors import InvalidInput
from fsm_engine.models import AlertKind, Reason, Status, Trigger

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.queries.selection import Selection


def _filter(name: str, metavar: str, help: str, **settings: Any) -> Any:
    return option(name, metavar, "Filters", help, **settings)


Process = Annotated[str | None, _filter("--process", "NAME", "Only this process.")]
State = Annotated[str | None, _filter("--state", "NAME", "Only this state.")]
Kind = Annotated[str | None, _filter("--kind", "KIND", f"One of {', '.join(AlertKind)}.")]
AlertError = Annotated[str | None, _filter("--error", "TYPE", "Only alerts about this type of exception.")]
_Limit = Annotated[int | None, _filter("--limit", "N", "At most this many, oldest first.", min=1)]
_WHEN = "a date such as 2030-12-31, or how long ago, such as 2h."
_STATUSES = f"One of {', '.join(Status)}."


@dataclass(frozen=True)
class InstanceFilters:
    process: Process = None
    status: Annotated[str | None, _filter("--status", "STATUS", _STATUSES)] = None
    reason: Annotated[str | None, _filter("--reason", "REASON", f"One of {', '.join(Reason)}.")] = None
    state: State = None
    error: Annotated[str | None, _filter("--error", "TYPE", "In error with this type of exception.")] = None
    alert: Annotated[
        str | None, _filter("--alert", "KIND", f"With an open alert of one kind: {', '.join(AlertKind)}.")
    ] = None
    label: Annotated[list[str] | None, _filter("--label", "NAME=VALUE", "With this label. May be repeated.")] = (
        None
    )
    parent: Annotated[str | None, _filter("--parent", "ID", "The branches and children of this instance.")] = None
    branches: Annotated[bool, _filter("--branches", "", "Branches and called children too, not only roots.")] = (
        False
    )
    revision: Annotated[int | None, _filter("--revision", "N", "On this revision.", min=1)] = None
    older_than: Annotated[
        str | None, _filter("--older-than", "DURATION", "In their present status for this long.")
    ] = None
    since: Annotated[str | None, _filter("--since", "WHEN", f"Started at or after {_WHEN}")] = None
    until: Annotated[str | None, _filter("--until", "WHEN", f"Started before {_WHEN}")] = None
    limit: _Limit = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in (None, [], False)}

    @property
    def narrows(self) -> bool:
        """Neither a limit nor --branches says which instances are meant."""
        return bool(self.given().keys() - {"limit", "branches"})

    def select(self, engine: "Engine", *, finished: bool | None = None) -> "Selection":
        self._refuse_mix_up()
        given = self.given()
        labels = reading.labels(given.pop("label", []))
        return engine.instances(labels=labels, finished=finished, **given)

    def _refuse_mix_up(self) -> None:
        status, reason = ((word or "").strip().lower() for word in (self.status, self.reason))
        if status in list(Reason):
            raise InvalidInput(f"{status!r} is a reason, not a status; use --reason {status}")
        if reason in list(Status):
            raise InvalidInput(f"{reason!r} is a status, not a reason; use --status {reason}")

    def refuse_unknown_names(self, engine: "Engine") -> None:
        names.refuse_unknown(engine, self.process, self.state)
        if self.parent is not None:
            engine.get(self.parent)
        if self.error is not None:
            names.refuse_misspelt_error(engine, self.error)

    def why_none(self, engine: "Engine") -> str:
        """For when nothing matched."""
        if not self.narrows:
            return "there are no instances"
        if replace(self, branches=True).select(engine):
            return "no instance matches, but branches do: add --branches"
        return "no instance matches"

    def as_options(self) -> str:
        """Quoted for a shell."""
        return " ".join(
            f"--{name.replace('_', '-')}{'' if each is True else ' ' + shlex.quote(str(each))}"
            for name, value in self.given().items()
            for each in (value if isinstance(value, list) else [value])
        )


@dataclass(frozen=True)
class AuditFilters:
    """Its fields are keyword arguments of `Engine.audit`."""

    process: Process = None
    actor: Annotated[str | None, _filter("--actor", "NAME", "Done by this actor.")] = None
    trigger: Annotated[str | None, _filter("--trigger", "TRIGGER", f"One of {', '.join(Trigger)}.")] = None
    from_state: Annotated[str | None, _filter("--from-state", "NAME", "In this state before.")] = None
    to_state: Annotated[str | None, _filter("--to-state", "NAME", "In this state after.")] = None
    to_status: Annotated[str | None, _filter("--to-status", "STATUS", _STATUSES)] = None
    since: Annotated[str | None, _filter("--since", "WHEN", f"At or after {_WHEN}")] = None
    until: Annotated[str | None, _filter("--until", "WHEN", f"Before {_WHEN}")] = None
    limit: _Limit = None

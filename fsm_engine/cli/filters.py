"""The filters of instances and audit records, as options. `queries/filters.py` declares them."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from fsm_engine.cli import names, reading
from fsm_engine.cli.options import option
from fsm_engine.errors import InvalidInput
from fsm_engine.models import AlertKind, Reason, Status
from fsm_engine.queries import filters

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.queries.audit_query import AuditQuery
    from fsm_engine.queries.selection import Selection


def _filter(name: str, metavar: str, help: str) -> Any:
    return option(name, metavar, "Filters", help)


Process = Annotated[str | None, _filter("--process", "NAME", "Only this process.")]
State = Annotated[str | None, _filter("--state", "NAME", "Only this state.")]
Kind = Annotated[str | None, _filter("--kind", "KIND", f"One of {', '.join(AlertKind)}.")]
AlertError = Annotated[str | None, _filter("--error", "TYPE", "Only alerts about this type of exception.")]
Limit = Annotated[int | None, option("--limit", "N", "Filters", "At most this many.", min=1)]


class AuditFilters(filters.AuditFilters):
    label: list[str] | None = Field(default=None, description="Of an instance with this label. May be repeated.")

    def query(self, engine: "Engine", id: str | None) -> "AuditQuery":
        labels = reading.labels(self.label or []) or None
        return engine.audit(instance=id, labels=labels, **self.model_dump(exclude={"instance", "label"}))

    def refuse_unknown_names(self, engine: "Engine") -> None:
        states, labels = (self.from_state, self.to_state), reading.labels(self.label or [])
        names.refuse_unknown(engine, self.process, *states, event=[self.event], step=[self.step], label=labels)


class InstanceFilters(filters.InstanceFilters):
    label: list[str] | None = Field(default=None, description="With this label. May be repeated.")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value not in (None, [], False)}

    @property
    def narrows(self) -> bool:
        return filters.narrows(self.given())

    def select(self, engine: "Engine", *, finished: bool | None = None) -> "Selection":
        self._refuse_mix_up()
        given = self.given()
        labels = reading.labels(given.pop("label", []))
        return engine.instances(labels=labels, finished=finished, **given)

    def but(self, **changes: Any) -> "InstanceFilters":
        return self.model_copy(update=changes)

    def _refuse_mix_up(self) -> None:
        status, reason = ((word or "").strip().lower() for word in (self.status, self.reason))
        if status in list(Reason):
            raise InvalidInput(f"{status!r} is a reason, not a status; use --reason {status}")
        if reason in list(Status):
            raise InvalidInput(f"{reason!r} is a status, not a reason; use --status {reason}")

    def refuse_unknown_names(self, engine: "Engine") -> None:
        names.refuse_unknown(engine, self.process, self.state, label=reading.labels(self.label or []))
        if self.parent is not None:
            engine.get(self.parent)
        if self.error is not None:
            names.refuse_misspelt_error(engine, self.error)

    def why_none(self, engine: "Engine") -> str:
        """For when nothing matched."""
        if not self.narrows:
            return "there are no instances"
        if self.where is not None:
            # To search the branches, it would read all the roots again.
            if self.branches_left_out(engine):
                return "no instance matches; to search branches too, add --branches"
        elif self.but(branches=True).select(engine):
            return "no instance matches, but branches do: add --branches"
        return "no instance matches"

    def branches_left_out(self, engine: "Engine", *, finished: bool | None = None) -> int:
        """How many more --branches would select, before `where` and `limit`."""
        roots = self.but(where=None, limit=None)
        with_branches = roots.but(branches=True).select(engine, finished=finished).count()
        return max(with_branches - roots.select(engine, finished=finished).count(), 0)

    def as_options(self) -> str:
        """Quoted for a shell."""
        return " ".join(
            f"--{name.replace('_', '-')}{'' if each is True else ' ' + shlex.quote(str(each))}"
            for name, value in self.given().items()
            for each in (value if isinstance(value, list) else [value])
        )

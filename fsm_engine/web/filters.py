"""The filters of the engine's queries, as they are written in a URL or a body. The engine checks their values."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import did_you_mean, listing

_WHEN = "A date such as 2030-12-31, or how long ago, such as 2h."


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _with_known_names(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A misspelt filter would otherwise match everything."""
        for name in given.keys() - cls.model_fields.keys():
            hint = did_you_mean(name, cls.model_fields) or f"; the names are: {listing(cls.model_fields)}"
            raise InvalidInput(f"unknown name {name!r:.60}{hint}")
        return given

    def keywords(self, *, of: type[BaseModel] | None = None) -> dict[str, Any]:
        """Those that were given, or only the part of them that the class `of` declares."""
        fields = (of or type(self)).model_fields
        return {name: getattr(self, name) for name in fields if name in self.model_fields_set}


class InQuery(Arguments):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {name: value for name, value in given.items() if value not in ("", [], [""], None)}


class InstanceFilters(Arguments):
    process: str | None = None
    status: str | None = None
    reason: str | None = None
    state: str | None = None
    error: str | None = Field(default=None, description="The type of the exception.")
    alert: str | None = Field(default=None, description="The kind of an open alert.")
    parent: str | None = None
    branches: bool | None = None
    finished: bool | None = None
    revision: int | None = None
    older_than: str | None = Field(default=None, description="Time in the present status, such as 2h.")
    since: str | None = Field(default=None, description=_WHEN)
    until: str | None = Field(default=None, description=_WHEN)
    limit: int | None = None


class InstanceQuery(InstanceFilters, InQuery):
    label: list[str] = Field(default=[], description="As name=value. May be repeated.")

    def for_the_engine(self, **changes: Any) -> dict[str, Any]:
        return {**self.keywords(of=InstanceFilters), "labels": labels(self.label), **changes}


class AuditFilters(InQuery):
    process: str | None = None
    instance: str | None = None
    actor: str | None = None
    trigger: str | None = None
    from_state: str | None = None
    to_state: str | None = None
    to_status: str | None = None
    since: str | None = Field(default=None, description=_WHEN)
    until: str | None = Field(default=None, description=_WHEN)
    limit: int | None = None


class AlertFilters(InQuery):
    process: str | None = None
    instance: str | None = None
    kind: str | None = None
    state: str | None = None
    error: str | None = None
    open: bool = True


def labels(pairs: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or found.setdefault(name, value) != value:
            raise InvalidInput(f"write a label as name=value, each name once, not {name + equals + value!r:.60}")
    return found

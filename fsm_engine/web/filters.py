"""The filters of the engine's queries, as they are written in a URL or a body. The engine checks their values."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fsm_engine.errors import InvalidInput
from fsm_engine.queries import filters
from fsm_engine.support.text import did_you_mean, listing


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
        lists = {name: [*filter(str.strip, value)] for name, value in given.items() if isinstance(value, list)}
        return {name: value for name, value in (given | lists).items() if value not in ("", [], None)}

    def keywords(self, *, of: type[BaseModel] | None = None) -> dict[str, Any]:
        """A default narrows nothing, and some versions of FastAPI pass it as if it were given."""
        fields = type(self).model_fields
        return {name: value for name, value in super().keywords(of=of).items() if value != fields[name].default}


class InstanceQuery(filters.InstanceFilters, InQuery):
    label: list[str] = Field(default=[], description="As name=value. May be repeated.")

    def for_the_engine(self, **changes: Any) -> dict[str, Any]:
        return {**self.keywords(of=filters.InstanceFilters), "labels": filters.named_values(self.label), **changes}


class MonitorQuery(InstanceQuery):
    """With the filters that only the Monitor's own links need."""

    id: str | None = None
    path: str | None = None
    step: str | None = None
    pool: str | None = None
    stuck: str | None = None
    ended_since: str | None = None
    changed_by: str | None = None
    skipped_by: str | None = None

    def for_the_engine(self, **changes: Any) -> dict[str, Any]:
        given = {name: value for name, value in self.keywords(of=MonitorQuery).items() if name != "label"}
        return given | super().for_the_engine(**changes)


class AuditFilters(filters.AuditFilters, InQuery):
    label: list[str] = Field(default=[], description="Of the instance, as name=value. May be repeated.")

    def for_the_engine(self) -> dict[str, Any]:
        return {**self.keywords(of=filters.AuditFilters), "labels": filters.named_values(self.label) or None}


class EarlyEventFilters(InQuery):
    process: str | None = None
    lapsed: bool | None = None


class AlertFilters(InQuery):
    process: str | None = None
    instance: str | None = None
    kind: str | None = None
    state: str | None = None
    error: str | None = None
    open: bool = True

"""Reading a value under a type hint."""

from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NewType, cast, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from fsm_engine.values.conversion import converting
from fsm_engine.values.kinds import Value, copy_value
from fsm_engine.values.records import config_of, declared_fields, is_table
from fsm_engine.values.spelling import Schema
from fsm_engine.values.typed_dicts import enforceable

_CONVERSIONS = ("str_strip_whitespace", "str_to_lower", "str_to_upper")


class Hint:
    """Raises an exception of any kind for a hint that pydantic cannot enforce."""

    def __init__(self, hint: Any, config: ConfigDict | None = None) -> None:
        hint = enforceable(hint)
        # pydantic takes no config beside a bare model or dataclass.
        wrapped = NewType("wrapped", hint)  # type: ignore[valid-newtype]
        self._adapter = TypeAdapter(wrapped, config={**(config or ConfigDict()), "arbitrary_types_allowed": True})

    @cached_property
    def schema(self) -> Schema:
        """Not before it is needed, since a model may name one that is defined later."""
        return Schema(self._adapter.core_schema, read_field)

    def read(self, value: Value) -> Any:
        """A private copy. Raises ValidationError, or whatever a model's own validator raises."""
        schema, validator, copy = self.schema, self._adapter.validator, copy_value(value)
        try:
            return validator.validate_python(schema.respelt(copy) if schema.needs_respelling else copy)
        except Exception:
            # A strict hint refuses the list that a tuple was stored as. It must still refuse "5" for 5.
            may_relax = schema.may_relax_for(value)
            if not (may_relax or schema.has_null_defaults):
                raise
        respelt = schema.respelt(copy_value(value), omits_null_defaults=True)
        return validator.validate_python(respelt, strict=False if may_relax else None)


def read_as(kind: type, value: Value) -> Any:
    """Raises an exception of any kind."""
    return _read(_hint(kind, None), value)


def read_field(kind: type, name: str, value: Any) -> Any:
    """By the type of a record's field, without its validators. Raises an exception of any kind."""
    return _read(_hint(kind, name), value)


def _read(hint: Hint | None, value: Any) -> Any:
    if hint is None:
        raise TypeError("pydantic cannot enforce this hint")
    return hint.read(value)


@lru_cache(maxsize=4096)
def _hint(kind: type, field: str | None) -> Hint | None:
    """None in place of an exception, so that a failure is remembered too."""
    with suppress(Exception):
        hint = Hint(kind) if field is None else _field_hint(kind, field)
        return hint if hint.schema else None
    return None


def _field_hint(kind: type, name: str) -> Hint:
    info, config = declared_fields(kind).get(name), {} if is_table(kind) else config_of(kind)
    hint = converting(info.annotation if info else get_type_hints(kind)[name])
    return Hint(hint, cast(ConfigDict, {key: config[key] for key in _CONVERSIONS if key in config}))

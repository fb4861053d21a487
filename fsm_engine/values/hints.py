"""Reading a value under a type hint."""

from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NewType, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fsm_engine.values.kinds import Value, copy_value
from fsm_engine.values.spelling import Schema


class Hint:
    """Raises an exception of any kind for a hint that pydantic cannot enforce."""

    def __init__(self, hint: Any) -> None:
        # pydantic takes no config beside a bare model or dataclass.
        wrapped = NewType("wrapped", hint)  # type: ignore[valid-newtype]
        self._adapter = TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True))

    @cached_property
    def schema(self) -> Schema:
        """Not before it is needed, since a model may name one that is defined later."""
        return Schema(self._adapter.core_schema, _read_field)

    def read(self, value: Value) -> Any:
        """A private copy. Raises ValidationError, or whatever a model's own validator raises."""
        schema, validator, copy = self.schema, self._adapter.validator, copy_value(value)
        try:
            return validator.validate_python(schema.respelt(copy) if schema.needs_respelling else copy)
        except ValidationError:
            # A strict hint refuses the list that a tuple was stored as. It must still refuse "5" for 5.
            if not schema.may_relax_for(value):
                raise
        return validator.validate_python(schema.respelt(copy_value(value)), strict=False)


@lru_cache(maxsize=1024)
def own_hint(kind: type) -> Hint | None:
    """None if pydantic cannot enforce it."""
    with suppress(Exception):
        hint = Hint(kind)
        return hint if hint.schema else None
    return None


def _read_field(kind: type, name: str, value: Value) -> Any:
    return _field_hint(kind, name).read(value)


@lru_cache(maxsize=1024)
def _field_hint(kind: type, name: str) -> Hint:
    return Hint(get_type_hints(kind, include_extras=True)[name])

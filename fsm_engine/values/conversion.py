"""A field's type alone, as a hint that converts whatever does not fit it, the way storing and reading would.

It has none of the field's validators, since what those change on a second run is a loss.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ValidationError, WrapValidator

from fsm_engine.limits import DEFAULT_LIMITS
from fsm_engine.values.gate import SECRETS, Gate
from fsm_engine.values.records import is_record

_STANDARD = ("builtins", "collections", "collections.abc")


def converting(hint: Any) -> Any:
    members = list(_members(hint))
    classes = {get_origin(member) or member for member in members}

    def convert(value: Any, validate: Callable[[Any], Any]) -> Any:
        if is_record(value) and not classes.isdisjoint(type(value).__mro__):
            # Its model validators would run on the caller's own object.
            return value
        with suppress(ValidationError):
            result = validate(value)
            # A set gets its order from storage.
            if not (isinstance(value, set | frozenset) and isinstance(result, list | tuple)):
                return result
        return validate(Gate(DEFAULT_LIMITS).admit(value, 0))

    return Annotated[Union[tuple(map(_bare, members))], WrapValidator(convert)]  # noqa: UP007


def _members(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Annotated:
        yield from _members(get_args(hint)[0])
    elif get_origin(hint) in (Union, UnionType):
        for member in get_args(hint):
            yield from _members(member)
    else:
        yield hint


def _bare(hint: Any) -> Any:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in SECRETS:
        # Text in such a field must not pass for the secret that it would become.
        return object
    if kind in (Sequence, Collection):
        hint = kind = list
    if parts and isinstance(kind, type) and issubclass(kind, Collection) and kind.__module__ in _STANDARD:
        return kind[tuple(part if part is ... else converting(part) for part in parts)]  # type: ignore[index]
    return hint

"""On Python 3.11, pydantic enforces a `TypedDict` only if it is from `typing_extensions`."""

import sys
from types import UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from typing_extensions import TypedDict


def enforceable(hint: Any) -> Any:
    """The same hint, with each `typing.TypedDict` in it made anew."""
    if sys.version_info >= (3, 12):
        return hint
    if is_typeddict(hint) and type(hint).__module__ == "typing":
        fields = {
            name: _field(hint, name, each) for name, each in get_type_hints(hint, include_extras=True).items()
        }
        remade = cast(Any, TypedDict)(hint.__name__, fields)
        remade.__pydantic_config__ = {"extra": "allow", "arbitrary_types_allowed": True}
        return remade
    origin, parts = get_origin(hint), get_args(hint)
    changed = (enforceable(parts[0]), *parts[1:]) if origin is Annotated else tuple(map(enforceable, parts))
    if all(new is old for new, old in zip(changed, parts, strict=True)):
        return hint
    return (Union if origin is UnionType else origin)[changed if len(changed) > 1 else changed[0]]


def _field(owner: Any, name: str, hint: Any) -> Any:
    if get_origin(hint) in (Required, NotRequired) or name in owner.__required_keys__:
        return enforceable(hint)
    return NotRequired[enforceable(hint)]

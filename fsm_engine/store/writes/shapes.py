"""The machine's records of a tree, as stored: JSON objects of the fields that differ from their defaults."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from fsm_engine.values import Value

Shape = TypeVar("Shape")

UNREADABLE = (ValueError, TypeError, ArithmeticError)
"""What reading damaged text raises."""


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def plain(record: object) -> Value:
    return _adapter(cast(type, type(record))).dump_python(record, exclude_defaults=True)


def restored(kind: type[Shape], stored: Value) -> Shape:
    return cast(Shape, _adapter(cast(type, kind)).validate_python(stored))

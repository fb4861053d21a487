"""Values: JSON plus Decimal, date, datetime and timedelta.

`admit` is the one gate that every value passes on its way in. What it returns survives
`decode(encode(value))` exactly, so a step sees the same values with or without a restart.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator, KeysView, Mapping, ValuesView
from dataclasses import is_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import orjson
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from fsm_engine.clock import span
from fsm_engine.errors import InvalidInput, TooLarge
from fsm_engine.limits import DEFAULT_LIMITS, Limits, show_size

Value = Any

# Python refuses to print an integer of more than 4,300 digits.
LONGEST_INTEGER_BITS = 13_000
# A Decimal as short as 1e999999999 would take a gigabyte to print in full or to make an int of.
_MOST_DECIMAL_DIGITS = 4_000

_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


def admit(value: object, what: str, limits: Limits = DEFAULT_LIMITS) -> Value:
    """A private, storable copy of `value`, or InvalidInput naming the place inside `what`."""
    return admit_with_size(value, what, limits)[0]


def admit_with_size(value: object, what: str, limits: Limits) -> tuple[Value, int]:
    """With what it counts toward `value_bytes`."""
    gate = _Gate(limits)
    try:
        return gate.admit(value, 0), gate.size
    except _Refused as refusal:
        place = "".join(reversed(refusal.path[-8:]))
        raise InvalidInput(f"{what}{place}: {refusal}") from None
    except _TooLarge:
        raise TooLarge(f"{what} is larger than the limit of {show_size(limits.value_bytes)}") from None


def has_too_many_digits(value: object) -> bool:
    if type(value) is Decimal:
        return max(abs(value.adjusted()), len(str(value))) > _MOST_DECIMAL_DIGITS
    return type(value) is int and value.bit_length() > LONGEST_INTEGER_BITS


def copy_value(value: Value) -> Value:
    if type(value) is dict:
        return {key: copy_value(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_value(item) for item in value]
    return value


class _Refused(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


class _TooLarge(Exception):
    pass


class _Gate:
    """Counts the size as JSON while it copies, so an enormous value is refused before it is built."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.size = 0

    def admit(self, value: Any, depth: int) -> Value:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool:
            self._count(4)
            return value
        if kind is dict or kind is list:
            if depth >= self.limits.value_depth:
                raise _Refused(f"nested deeper than the limit of {self.limits.value_depth} levels")
            self._count(2 + len(value))
            return self._mapping(value, depth + 1) if kind is dict else self._list(value, depth + 1)
        if has_too_many_digits(value):
            raise _Refused("the number has too many digits")
        if (kind is float and not math.isfinite(value)) or (kind is Decimal and not value.is_finite()):
            raise _Refused(f"{value} is not a finite number")
        if kind in (int, float, Decimal, date, timedelta):
            self._count(len(str(value)))
            return value
        if isinstance(value, datetime):
            self._count(32)
            # Storage keeps the offset and not the zone's name.
            return datetime.fromisoformat(value.isoformat())
        return self.admit(_simplified(value), depth)

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > self.limits.value_bytes:
            raise _TooLarge

    def _text(self, text: str) -> str:
        self._count(len(text) + 2)
        try:
            # With its escapes: a control character takes six bytes.
            self._count(len(orjson.dumps(text)) - len(text) - 2)
        except TypeError:
            raise _Refused("the text is not valid Unicode (it has a lone surrogate)") from None
        return text

    def _list(self, items: list[Any], depth: int) -> list[Value]:
        admitted: list[Value] = []
        try:
            for item in items:
                admitted.append(self.admit(item, depth))
        except _Refused as refusal:
            refusal.path.append(f"[{len(admitted)}]")
            raise
        return admitted

    def _mapping(self, mapping: dict[Any, Any], depth: int) -> dict[str, Value]:
        admitted: dict[str, Value] = {}
        for key, item in mapping.items():
            name = self._text(key) if type(key) is str else self._key(key, depth)
            if name in admitted:
                raise _Refused(f"two keys both read {name!r:.60} as text")
            try:
                admitted[name] = self.admit(item, depth)
            except _Refused as refusal:
                refusal.path.append(f".{name:.60}" if name.isprintable() else f"[{name!r:.60}]")
                raise
        return admitted

    def _key(self, key: object, depth: int) -> str:
        plain = to_jsonable_python(self.admit(key, depth))
        return plain if isinstance(plain, str) else json.dumps(plain)


_BASE_TYPES: dict[Any, Callable[[Any], Value]] = {
    Enum: lambda member: member.value,
    str: lambda text: "".join(text),
    int: int,
    float: float,
    Decimal: Decimal,
    date: lambda day: date(day.year, day.month, day.day),
    timedelta: lambda duration: timedelta(microseconds=span(duration)),
    Mapping: dict,
    (list, tuple, set, frozenset, deque, KeysView, ValuesView): list,
}


def _simplified(value: Any) -> Any:
    """One step closer to a value."""
    refusal = f"a value of type {type(value).__name__} cannot be stored"
    if isinstance(value, Iterator):
        raise _Refused(f"{refusal}; make it a list")
    try:
        for base, convert in _BASE_TYPES.items():
            if isinstance(value, base):
                return convert(value)
        if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
            # Python mode keeps Decimals and dates, and does not turn NaN into null.
            return _ANYTHING.dump_python(value)
        return to_jsonable_python(value)
    except Exception as error:
        raise _Refused(refusal) from error


# In storage a typed value is {"$decimal": "19.90"}, and a user's own key "$x" is "$$x".
_TAGS: dict[type, tuple[str, Callable[[Any], Value], Callable[[Any], Value]]] = {
    Decimal: ("$decimal", str, Decimal),
    date: ("$date", date.isoformat, date.fromisoformat),
    datetime: ("$datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: ("$microseconds", span, lambda count: timedelta(microseconds=count)),
}
_READERS = {tag: read for tag, _, read in _TAGS.values()}


def encode(value: Value) -> str:
    text = _to_json(value)
    # Only text with a dollar key can be ambiguous, and finding that out is far cheaper than a walk.
    return _to_json(_escaped(value)) if '"$' in text else text


class Undecodable(ValueError):
    """The stored text is damaged."""


def decode(text: str) -> Value:
    try:
        return json.loads(text, object_hook=_untagged) if '"$' in text else json.loads(text)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise Undecodable(str(error)) from None


def size_of(value: Value) -> int:
    """What it counts toward `context_bytes`."""
    return size_in(encode(value))


def size_in(text: str) -> int:
    """The same, from its stored text: the bytes of its JSON, without the tags around typed values."""
    size = len(text) if text.isascii() else len(text.encode())
    if '"$' in text:
        size -= sum(text.count(f'{{"{tag}":') * len(f'{{"{tag}":}}') for tag in _READERS)
        # A Decimal counts as a number does, with no quotes.
        size -= 2 * text.count('{"$decimal":')
    return size


def _tagged(value: Value) -> dict[str, Value]:
    tag, write, _ = _TAGS[type(value)]
    return {tag: write(value)}


def _to_json(value: Value) -> str:
    try:
        return orjson.dumps(value, _tagged, orjson.OPT_PASSTHROUGH_DATETIME).decode()
    except TypeError:
        # It is ten times as fast, but stops at integers of 64 bits and at 255 levels.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_tagged)


def _escaped(value: Value) -> Value:
    if type(value) is dict:
        return {f"${key}" if key[:1] == "$" else key: _escaped(item) for key, item in value.items()}
    if type(value) is list:
        return [_escaped(item) for item in value]
    return value


def _untagged(mapping: dict[str, Value]) -> Value:
    if len(mapping) == 1:
        [(key, item)] = mapping.items()
        if key in _READERS:
            return _READERS[key](item)
    return {key.removeprefix("$"): item for key, item in mapping.items()}

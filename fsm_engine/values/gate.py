"""Making a value of what was given, within the limits."""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator, KeysView, Mapping, ValuesView
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import orjson
from pydantic import Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from fsm_engine.clock import span
from fsm_engine.limits import Limits
from fsm_engine.values.kinds import Value, has_too_many_digits, rank, show_key
from fsm_engine.values.records import dumped, is_record

SECRETS = (Secret, SecretStr, SecretBytes)
NO_SECRETS = "a secret is never stored; give it to the steps through `Engine(resources=...)`"

_BASE_TYPES: dict[Any, Callable[[Any], Value]] = {
    Enum: lambda member: member.value,
    str: lambda text: "".join(text),
    int: int,
    float: float,
    Decimal: Decimal,
    date: lambda day: date(day.year, day.month, day.day),
    timedelta: lambda duration: timedelta(microseconds=span(duration)),
    Mapping: dict,
    (list, tuple, deque, KeysView, ValuesView): list,
}
_SHORT = 2**63
_PRINTED = frozenset({int, float, Decimal, date, timedelta})

Place = tuple[str, ...]


class Refused(Exception):
    def __init__(self, reason: str, place: Place = ()) -> None:
        super().__init__(reason)
        self.place = place


class OverLimit(Exception):
    pass


class Gate:
    """Counts the size as JSON while it copies, so an enormous value is refused before it is built."""

    def __init__(self, limits: Limits, size: int = 0) -> None:
        self.limits = limits
        self.size = size
        self._most = limits.value_bytes

    def admit(self, value: Any, depth: int) -> Value:
        kind = type(value)
        if kind is str:
            return self._text(value)
        if kind is dict or kind is list:
            if depth >= self.limits.value_depth:
                raise Refused(f"nested deeper than the limit of {self.limits.value_depth} levels")
            self._count(2 + len(value))
            return self._mapping(value, depth + 1) if kind is dict else self._list(value, depth + 1)
        if value is None or kind is bool:
            self._count(4)
            return value
        if kind in _PRINTED:
            if has_too_many_digits(value):
                raise Refused("the number has too many digits")
            if (kind is float and not math.isfinite(value)) or (kind is Decimal and not value.is_finite()):
                raise Refused(f"{value} is not a finite number")
            self._count(len(str(value)))
            return value
        if isinstance(value, datetime):
            self._count(32)
            # Storage keeps the offset and not the zone's name.
            return datetime.fromisoformat(value.isoformat())
        return self._other(value, depth)

    def _other(self, value: Any, depth: int) -> Value:
        if isinstance(value, SECRETS):
            raise Refused(NO_SECRETS)
        if isinstance(value, Iterator):
            raise Refused(f"{_unstorable(value)}; make it a list")
        if isinstance(value, set | frozenset):
            # Its own order differs from one process to the next.
            return sorted(self.admit(list(value), depth), key=rank)
        for base, convert in _BASE_TYPES.items():
            if isinstance(value, base):
                return self.admit(_converted(value, convert), depth)
        return self.admit_object(value, depth)

    def admit_object(self, value: Any, depth: int) -> Value:
        """A model, a dataclass, or another type that pydantic knows, such as a UUID."""
        return self.admit(_converted(value, dumped if is_record(value) else to_jsonable_python), depth)

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > self._most:
            raise OverLimit

    def _text(self, text: str) -> str:
        try:
            # With its escapes: a control character takes six bytes.
            self.size += len(text) if len(text) > self._most else len(orjson.dumps(text))
        except TypeError:
            raise Refused("the text is not valid Unicode (it has a lone surrogate)") from None
        if self.size > self._most:
            raise OverLimit
        return text

    def _list(self, items: list[Any], depth: int) -> list[Value]:
        admitted: list[Value] = []
        try:
            for item in items:
                admitted.append(self.admit(item, depth))
        except Refused as refusal:
            refusal.place = (f"[{len(admitted)}]", *refusal.place)
            raise
        return admitted

    def _mapping(self, mapping: dict[Any, Any], depth: int) -> dict[str, Value]:
        """Most keys and items are plain words and short numbers, which are counted here without a call."""
        admitted: dict[str, Value] = {}
        for key, item in mapping.items():
            if type(key) is str and key.isascii() and key.isidentifier():
                self.size += len(key) + 2
            else:
                key = self.key(key, depth)
            if key in admitted:
                raise Refused("two of its keys read alike as text")
            kind = type(item)
            if kind is int and -_SHORT < item < _SHORT:
                self.size += len(str(item))
            else:
                try:
                    item = self._text(item) if kind is str else self.admit(item, depth)
                except Refused as refusal:
                    refusal.place = (show_key(key), *refusal.place)
                    raise
            if self.size > self._most:
                raise OverLimit
            admitted[key] = item
        return admitted

    def key(self, key: object, depth: int) -> str:
        if type(key) is str:
            return self._text(key)
        plain = to_jsonable_python(self.admit(key, depth))
        return plain if isinstance(plain, str) else json.dumps(plain)


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(value)
    except Exception as error:
        advice = "; it is not UTF-8, so encode it as text, such as base64" if isinstance(value, bytes) else ""
        if is_record(value):
            advice = f"; pydantic cannot write it as a mapping ({type(error).__name__})"
        raise Refused(_unstorable(value) + advice) from None


def _unstorable(value: object) -> str:
    return f"a value of type {type(value).__name__} cannot be stored"

"""Values as stored text, which keeps their types."""

import json
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import orjson

from fsm_engine.clock import span
from fsm_engine.values.kinds import Value

# In storage a typed value is {"$decimal": "19.90"}, and a user's own key "$x" is "$$x".
_TAGS: dict[type, tuple[str, Callable[[Any], Value], Callable[[Any], Value]]] = {
    Decimal: ("$decimal", str, Decimal),
    date: ("$date", date.isoformat, date.fromisoformat),
    datetime: ("$datetime", datetime.isoformat, datetime.fromisoformat),
    timedelta: ("$microseconds", span, lambda count: timedelta(microseconds=count)),
}
_READERS = {tag: read for tag, _, read in _TAGS.values()}


def encode(value: Value) -> str:
    text, tags = _to_json(value)
    # Only a dollar key of the user's can be ambiguous, and counting is far cheaper than a walk.
    return text if "$" not in text or text.count('"$') == tags else _to_json(_escaped(value))[0]


class Undecodable(ValueError):
    """The stored text is damaged."""


def decode(text: str) -> Value:
    try:
        # Python finds one character many times as fast as two.
        return (_PLAIN if "$" not in text else _ESCAPED if '"$$' in text else _TAGGED).decode(text)
    except (json.JSONDecodeError, msgspec.DecodeError) as error:
        raise Undecodable(str(error)) from None
    except (ValueError, TypeError, ArithmeticError):
        # Python's own message would quote it.
        raise Undecodable("a stored number, time or duration is malformed") from None


def size_of(value: Value) -> int:
    """What it counts toward `context_bytes`."""
    return size_in(encode(value))


def size_in(text: str) -> int:
    """The same, from its stored text: the bytes of its JSON, without the tags around typed values."""
    size = len(text) if text.isascii() else len(text.encode())
    if "$" in text:
        size -= sum(text.count(f'{{"{tag}":') * len(f'{{"{tag}":}}') for tag in _READERS)
        # A Decimal counts as a number does, with no quotes.
        size -= 2 * text.count('{"$decimal":')
    return size


def _to_json(value: Value) -> tuple[str, int]:
    """With the number of tags in it."""
    tags = 0

    def tagged(typed: Value) -> dict[str, Value]:
        nonlocal tags
        tags += 1
        tag, write, _ = _TAGS[type(typed)]
        return {tag: write(typed)}

    try:
        return orjson.dumps(value, tagged, orjson.OPT_PASSTHROUGH_DATETIME).decode(), tags
    except TypeError:
        # It is ten times as fast, but stops at integers of 64 bits and at 255 levels.
        tags = 0
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=tagged), tags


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
    return mapping


def _unescaped(mapping: dict[str, Value]) -> Value:
    value = _untagged(mapping)
    return {key.removeprefix("$"): item for key, item in mapping.items()} if value is mapping else value


# orjson would read an integer of more than 64 bits as a float.
_PLAIN = msgspec.json.Decoder()
_TAGGED, _ESCAPED = (json.JSONDecoder(object_hook=hook) for hook in (_untagged, _unescaped))

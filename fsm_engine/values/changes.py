"""Whether an object that came back is the one that was given, and if not, where and why."""

from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time, timezone
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.dataclasses import is_pydantic_dataclass

from fsm_engine.values.gate import NO_SECRETS, SECRETS, Refused
from fsm_engine.values.hints import own_hint
from fsm_engine.values.kinds import KINDS, show_key
from fsm_engine.values.records import fields_of, is_excluded, is_record

_EXCLUDED = "a field with exclude=True is not stored; drop that option, or pass the data through `resources`"
_PRIVATE = "a private attribute is not stored; make it a field, or give the model's `model_dump()`"
_CHANGED = (
    "it would come back changed by a validator, a serializer or an alias; "
    "make the class read what it writes, or give a plain mapping"
)
_ABSENT = object()
_SCALARS = KINDS.keys() - {list, dict}


class _Place(NamedTuple):
    is_generic: bool = False
    """In a class with type variables, which a step's hint will fill in."""
    is_unchecked: bool = False
    """Nothing has validated it, so its hint may convert it, as it would any argument."""


def require_unchanged(given: Any, back: Any, place: _Place = _Place()) -> None:  # noqa: B008
    """Raises Refused."""
    kind: type = type(given)
    if kind in _SCALARS and kind is type(back) and given == back:
        return
    if kind is not type(back):
        if place.is_unchecked and (kind in KINDS or (kind is tuple and not given)) and back is not _ABSENT:
            return
        if place.is_generic and type(back) in KINDS and (hint := own_hint(kind)):
            with suppress(Exception):
                back = hint.read(back)
    if is_record(given) and kind is type(back):
        _compare_records(given, back, place)
    elif isinstance(given, Mapping) and isinstance(back, Mapping):
        if _fixed(given) != _fixed(back):
            raise Refused("its keys would come back as text, or changed; give them one type in the hint")
        items = dict(zip(map(_at_offset, back), back.values(), strict=True))
        for key, item in given.items():
            _compare(show_key(key), item, items[_at_offset(key)], place)
    elif any(isinstance(given, kind) and isinstance(back, kind) for kind in (list, tuple, deque)):
        if len(given) != len(back):
            raise Refused(_CHANGED)
        for position, pair in enumerate(zip(given, back, strict=True)):
            _compare(f"[{position}]", *pair, place)
    elif not _is_equal(given, back):
        raise Refused(_why(given, back))


def _compare_records(given: Any, back: Any, place: _Place) -> None:
    is_model, kind = isinstance(given, BaseModel), type(given)
    is_generic = place.is_generic or bool(getattr(kind, "__parameters__", ()))
    before, after = fields_of(given), fields_of(back)
    extras = (given.model_extra or {}) if is_model else {}
    for name in before | after:
        is_checked = name in given.model_fields_set if is_model else is_pydantic_dataclass(kind)
        is_left_out = is_excluded(given, name)
        within = _Place(is_generic, not is_checked and not is_left_out)
        item, step = before.get(name, _ABSENT), show_key(name) if name in extras else f".{name}"
        _compare(step, item, after.get(name, _ABSENT), within, _EXCLUDED if is_left_out else None)
    before, after = (getattr(each, "__pydantic_private__", None) or {} for each in (given, back))
    for name, item in before.items():
        # A lock or a client that the class makes for itself is no data.
        if _has_equality(item) or type(item) is not type(after.get(name)):
            _compare(f".{name}", item, after.get(name, _ABSENT), _Place(), _PRIVATE)


def _has_equality(value: object) -> bool:
    return any("__eq__" in vars(base) for base in type(value).__mro__[:-1])


def _compare(step: str, given: Any, back: Any, place: _Place, reason: str | None = None) -> None:
    try:
        require_unchanged(given, back, place)
    except Refused as inner:
        refusal = Refused(reason) if reason else inner
        refusal.path.append(step)
        raise refusal from None


def _is_equal(given: Any, back: Any) -> bool:
    if isinstance(given, set | frozenset) and isinstance(back, set | frozenset):
        return _fixed(given) == _fixed(back)
    if isinstance(given, time) and isinstance(back, time) and bool(given.tzinfo) != bool(back.tzinfo):
        return False
    with suppress(Exception):
        return bool(_at_offset(given) == _at_offset(back))
    return False


def _fixed(items: Iterable[Any]) -> set[Any]:
    return set(map(_at_offset, items))


def _at_offset(value: Any) -> Any:
    """In Python, a time in the hour that repeats equals no time of another zone."""
    offset = value.utcoffset() if isinstance(value, datetime) else None
    return value if offset is None else value.replace(tzinfo=timezone(offset))


def _why(given: Any, back: Any) -> str:
    if isinstance(given, SECRETS):
        return NO_SECRETS
    if type(given) is type(back) or any(each is _ABSENT for each in (given, back)):
        return _CHANGED if is_record(given) or type(given) in KINDS else _lossy(given)
    was, now = type(given).__name__, type(back).__name__
    return f"a value of type {was} would come back as {now}; give the field a hint that only {was} fits"


def _lossy(given: Any) -> str:
    return f"a value of type {type(given).__name__} would come back changed; give it as text or a plain mapping"

"""Whether an object that came back is the one that was given, and if not, where and why."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time, timezone
from typing import Any

from pydantic_core import to_jsonable_python

from fsm_engine.values.gate import NO_SECRETS, SECRETS, Place, Refused
from fsm_engine.values.hints import read_as, read_field
from fsm_engine.values.kinds import KINDS, show_key
from fsm_engine.values.records import declared_fields, fields_of, is_record

CHANGED = (
    "it would not come back the same, because of a serializer, a validator or an alias; "
    "make the class read what it writes, or give its `model_dump()` if the serialized form is what is meant"
)
_EXCLUDED = "a field with exclude=True is not stored; drop that option, or pass the data through `resources`"
_PRIVATE = "a private attribute is not stored; make it a field, or give the model's `model_dump()`"
_NOT_LOADED = (
    "this column of the row is not loaded, as happens after commit(); "
    "call `session.refresh(row)` first, or use `expire_on_commit=False`"
)
_SCALARS = KINDS.keys() - {list, dict}

_Pair = tuple[Any, Any, Place]


def require_unchanged(given: Any, back: Any, at: Place = ()) -> None:
    """Raises Refused."""
    _compare_records(_records_in(given, back, at, is_generic=False), is_generic=False)


def require_loaded(record: Any, at: Place) -> None:
    """SQLAlchemy empties a row that has expired, and pydantic writes what is left."""
    if (state := getattr(record, "__dict__", {}).get("_sa_instance_state")) and state.has_identity:
        for name in declared_fields(type(record)):
            if name not in vars(record):
                raise Refused(_NOT_LOADED, (*at, f".{name}"))


def missing(record: Any, name: str, at: Place) -> Refused:
    """For a field that is not among those stored."""
    return Refused(_EXCLUDED if _is_excluded(record, name) else CHANGED, at)


def show_field(record: Any, name: str) -> str:
    return show_key(name) if name in (getattr(record, "__pydantic_extra__", None) or ()) else f".{name}"


def _compare_records(pairs: Iterable[_Pair], *, is_generic: bool) -> None:
    """`is_generic` in a class with type variables, which a step's hint will fill in."""
    for given, back, at in pairs:
        require_loaded(given, at)
        is_open = is_generic or bool(vars(type(given)).get("__parameters__"))
        before, after = fields_of(given), fields_of(back)
        for name in before | after:
            if name in before and name in after and _is_same_scalar(before[name], after[name]):
                continue
            place = (*at, show_field(given, name))
            if name not in before or name not in after:
                raise missing(given, name, place)
            if not _is_excluded(given, name):
                compare_field(type(given), name, before[name], after[name], place, is_generic=is_open)
            elif not is_unchanged(before[name], after[name]):
                raise Refused(_EXCLUDED, place)
        _compare_private(given, back, at)


def compare_field(kind: type, name: str, given: Any, back: Any, at: Place, *, is_generic: bool = False) -> None:
    """A field may hold what was never validated, such as a float for a Decimal. Its type converts that."""
    try:
        pairs = list(_records_in(given, back, at, is_generic))
    except Refused:
        try:
            # Both, since `use_enum_values` converts the other way.
            given, back = read_field(kind, name, given), read_field(kind, name, back)
        except Exception:
            if given is None:
                # It does not fit, and has nothing to lose to the validator that replaces it.
                return
        pairs = list(_records_in(given, back, at, is_generic))
    _compare_records(pairs, is_generic=is_generic)


def _compare_private(given: Any, back: Any, at: Place) -> None:
    before, after = (getattr(each, "__pydantic_private__", None) or {} for each in (given, back))
    for name, item in before.items():
        # A lock or a client that the class makes for itself is no data.
        is_own = not _has_equality(item) and type(item) is type(after.get(name))
        if not is_own and not (name in after and is_unchanged(item, after[name])):
            raise Refused(_PRIVATE, (*at, f".{name}"))


def _records_in(given: Any, back: Any, at: Place, is_generic: bool) -> Iterator[_Pair]:
    """Compares all but the records, and yields those, so that trying a field again does not repeat them."""
    # An `Iterable` field is read lazily.
    if _is_same_scalar(given, back) or isinstance(back, Iterator):
        return
    if is_generic and type(given) is not type(back) and type(back) in KINDS:
        with suppress(Exception):
            back = read_as(type(given), back)
    if is_record(given) and type(given) is type(back):
        yield given, back, at
    elif isinstance(given, Mapping) and isinstance(back, Mapping):
        if len(given) != len(back):
            raise Refused(CHANGED, at)
        if _fixed(given) != _fixed(back):
            raise Refused("its keys would come back as text, or changed; give them one type in the hint", at)
        items = dict(zip(map(_at_offset, back), back.values(), strict=True))
        for key, item in given.items():
            yield from _records_in(item, items[_at_offset(key)], (*at, show_key(key)), is_generic)
    elif any(isinstance(given, kind) and isinstance(back, kind) for kind in (list, tuple, deque)):
        if len(given) != len(back):
            raise Refused(CHANGED, at)
        for position, (item, other) in enumerate(zip(given, back, strict=True)):
            yield from _records_in(item, other, (*at, f"[{position}]"), is_generic)
    elif not _is_equal(given, back):
        raise Refused(_why(given, back, is_in_a_field=bool(at)), at)


def is_unchanged(given: Any, back: Any) -> bool:
    with suppress(Refused):
        require_unchanged(given, back)
        return True
    return False


def _is_same_scalar(given: Any, back: Any) -> bool:
    return type(given) in _SCALARS and type(given) is type(back) and given == back


def _is_excluded(record: Any, name: str) -> bool:
    return bool(getattr(declared_fields(type(record)).get(name), "exclude", False))


def _has_equality(value: object) -> bool:
    return any("__eq__" in vars(base) for base in type(value).__mro__[:-1])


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


def _why(given: Any, back: Any, *, is_in_a_field: bool) -> str:
    if isinstance(given, SECRETS) or isinstance(back, SECRETS):
        return NO_SECRETS
    was, now = type(given).__name__, type(back).__name__
    if not is_in_a_field:
        return f"a value of type {was} would come back changed; give it as text or a plain mapping"
    if type(given) is not type(back) and _differ_only_in_type(given, back):
        return f"a value of type {was} would come back as {now}; give the field a hint that only {was} fits"
    return CHANGED


def _differ_only_in_type(given: Any, back: Any) -> bool:
    if is_record(given):
        return is_record(back) or type(back) is dict
    if isinstance(given, set | frozenset):
        return type(back) is list
    with suppress(Exception):
        return bool(to_jsonable_python(given) == to_jsonable_python(back))
    return False

"""Whether a call gives the value that an earlier one stored."""

from collections import deque
from collections.abc import Mapping, Set
from itertools import repeat
from typing import Any

from pydantic import RootModel

from fsm_engine.values.kinds import Value, rank
from fsm_engine.values.records import fields_of, is_record


def is_same(value: Value, stored: Value, given: Any) -> bool:
    """As `==`, except that true is not 1. `value` was made of `given`, whose sets may be stored in any order."""
    if is_record(given):
        given = given.root if isinstance(given, RootModel) else fields_of(given)
    if type(value) is type(stored) is dict:
        parts = _by_key(value, given)
        return value.keys() == stored.keys() and all(is_same(value[k], stored[k], parts.get(k)) for k in value)
    if type(value) is type(stored) is list:
        if isinstance(given, set | frozenset):
            return _unordered(value, given) == _unordered(stored, given)
        is_alike = isinstance(given, list | tuple | deque) and len(given) == len(value)
        return len(value) == len(stored) and all(map(is_same, value, stored, given if is_alike else repeat(None)))
    return rank(value) == rank(stored)


def _by_key(value: dict[str, Value], given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        return {}
    is_renamed = len(given) == len(value) and given.keys() != value.keys()
    return dict(zip(value, given.values(), strict=True)) if is_renamed else given


def _unordered(items: list[Value], given: Set[Any]) -> list[Any]:
    """Also those inside it, if it is a set of sets."""
    if all(type(each) is frozenset for each in given) and all(type(each) is list for each in items):
        return sorted(sorted(map(rank, each)) for each in items)
    return sorted(map(rank, items))

"""The operators and functions of the expression language.

They differ from Python's where money or safety needs it: a float beside a Decimal counts as the
decimal it was written as, text never compares with a number, and nothing grows without bound.
"""

import ast
import calendar
import operator
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import cmp_to_key, reduce
from typing import Any
from zoneinfo import ZoneInfo

from fsm_engine.clock import parse_time
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.limits import DEFAULT_LIMITS, MIB
from fsm_engine.values import LONGEST_INTEGER_BITS, Value, admit, admit_with_size

_LONGEST_REPETITION = MIB
_MOST_DIGITS = 1_000
_NUMBERS = (int, float, Decimal)
_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "true or false",
    str: "text",
    **dict.fromkeys(_NUMBERS, "a number"),
    date: "a date",
    datetime: "a time",
    timedelta: "a duration",
    dict: "a mapping",
    **dict.fromkeys((list, tuple), "a list"),
}
_CONVERSIONS: dict[type, str] = {
    **dict.fromkeys(_NUMBERS, "int() or decimal()"),
    **dict.fromkeys((date, datetime), "datetime()"),
    timedelta: "duration()",
}

Binary = Callable[[Any, Any], Any]


def kind_of(value: Value) -> str:
    return _KINDS.get(type(value), "a value")


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    kinds = {type(left), type(right)}
    if kinds == {float, Decimal}:
        return _decimal(left), _decimal(right)
    if datetime in kinds and kinds <= {date, datetime}:
        return parse_time(left), parse_time(right)
    if kinds == {timedelta, Decimal}:
        return (left, float(right)) if type(left) is timedelta else (float(left), right)
    return left, right


def _comparison(compare: Binary) -> Binary:
    def compared(left: Value, right: Value) -> Value:
        for text, other in (left, right), (right, left):
            if type(text) is str and type(other) in _CONVERSIONS:
                raise TypeError(
                    f"cannot compare the text {text!r:.40} with {kind_of(other)}; "
                    f"convert it with {_CONVERSIONS[type(other)]}"
                )
        try:
            return compare(*_alike(left, right))
        except TypeError:
            raise TypeError(f"cannot compare {kind_of(left)} with {kind_of(right)}") from None

    return compared


def _arithmetic(symbol: str, calculate: Binary) -> Binary:
    def calculated(left: Value, right: Value) -> Value:
        try:
            return _bounded(calculate(*_alike(left, right)))
        except TypeError:
            raise TypeError(f"cannot apply {symbol} to {kind_of(left)} and {kind_of(right)}") from None

    return calculated


def _bounded(value: Value) -> Value:
    if type(value) is int and value.bit_length() > LONGEST_INTEGER_BITS:
        raise OverflowError("the number is too large")
    return value


def _multiply(left: Value, right: Value) -> Value:
    for repeated, times in (left, right), (right, left):
        if isinstance(repeated, str | list | tuple) and isinstance(times, int):
            size = admit_with_size(repeated, "the repeated value", DEFAULT_LIMITS)[1]
            if size * times > _LONGEST_REPETITION:
                raise OverflowError("the repetition is too long")
    return left * right


def _power(base: Value, exponent: Value) -> Value:
    are_whole = isinstance(base, int) and isinstance(exponent, int)
    if are_whole and (base.bit_length() - 1) * exponent > LONGEST_INTEGER_BITS:
        raise OverflowError("the number is too large")
    result = base**exponent
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    return result


def _remainder(left: Value, right: Value) -> Value:
    if isinstance(left, str):
        raise TypeError
    return left % right


def _contains(item: Value, container: Value) -> bool:
    if not isinstance(container, str | list | tuple | dict):
        raise TypeError(f"`in` needs a list, a mapping or text, not {kind_of(container)}")
    if type(item) in (float, Decimal, date, datetime) and isinstance(container, list | tuple):
        return any(operator.eq(*_alike(item, member)) for member in container)
    return item in container


def _same(left: Value, right: Value) -> bool:
    # Identity would depend on whether a value had been through storage.
    return type(left) is type(right) and bool(left == right)


_add = _arithmetic("+", operator.add)
_less = _comparison(operator.lt)
_in_order = cmp_to_key(lambda left, right: -1 if _less(left, right) else int(_less(right, left)))

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: _arithmetic("-", operator.sub),
    ast.Mult: _arithmetic("*", _multiply),
    ast.Div: _arithmetic("/", operator.truediv),
    ast.FloorDiv: _arithmetic("//", operator.floordiv),
    ast.Mod: _arithmetic("%", _remainder),
    ast.Pow: _arithmetic("**", _power),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: _comparison(operator.eq),
    ast.NotEq: _comparison(operator.ne),
    ast.Lt: _less,
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
    ast.In: _contains,
    ast.NotIn: lambda item, container: not _contains(item, container),
    ast.Is: _same,
    ast.IsNot: lambda left, right: not _same(left, right),
}


def as_text(value: Value) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta) and value >= timedelta():
        return show_duration(value)
    return value if isinstance(value, str) else str(admit(value, "the value"))


def _decimal(value: Value) -> Decimal:
    try:
        number = Decimal(repr(value) if isinstance(value, float) else value)
    except (InvalidOperation, TypeError, ValueError):
        raise ValueError(f"{value!r:.40} is not a number") from None
    _of_sane_size(number)
    return number


def _of_sane_size(number: Any) -> Any:
    if isinstance(number, Decimal) and not (number.is_finite() and abs(number.adjusted()) <= _MOST_DIGITS):
        raise OverflowError("the number is out of range")
    return number


def _round(number: Value, digits: int | None = None) -> Value:
    if digits is not None and abs(digits) > _MOST_DIGITS:
        raise OverflowError("too many digits")
    return round(_of_sane_size(number), digits)


def _sum(items: Iterable[Value]) -> Value:
    items = list(items)
    for item in items:
        if not isinstance(item, (*_NUMBERS, timedelta)):
            raise TypeError(f"sum() needs numbers, not {kind_of(item)}")
    if any(type(item) is Decimal for item in items):
        items = [_decimal(item) for item in items]
    return reduce(_add, items) if items else 0


def _extreme(pick: Callable[..., Any]) -> Callable[..., Value]:
    return lambda *items, **default: pick(*items, key=_in_order, **default)


def _add_months(moment: Value, months: int) -> date:
    if not isinstance(moment, date):
        raise TypeError(f"add_months() needs a date or a time, not {kind_of(moment)}")
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def _local(moment: Value, zone: str) -> datetime:
    try:
        found = ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {zone!r:.60}; use a name such as 'Europe/Paris'") from None
    return parse_time(moment).astimezone(found)


def _get(mapping: Value, key: Value, default: Value = None) -> Value:
    if mapping is None:
        return default
    if not isinstance(mapping, dict):
        raise TypeError(f"get() needs a mapping, not {kind_of(mapping)}")
    return mapping.get(key, default)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len,
    "min": _extreme(min),
    "max": _extreme(max),
    "sum": _sum,
    "any": any,
    "all": all,
    "abs": abs,
    "round": _round,
    "sorted": lambda items, reverse=False: sorted(items, key=_in_order, reverse=reverse),
    "str": as_text,
    "int": lambda value: _bounded(int(_of_sane_size(value))),
    "float": float,
    "decimal": _decimal,
    "datetime": parse_time,
    "duration": parse_duration,
    "add_months": _add_months,
    "local": _local,
    "get": _get,
}

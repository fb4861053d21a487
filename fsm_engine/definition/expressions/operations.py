"""The operators and functions of the expression language.

They differ from Python's where money or safety needs it: a float beside a Decimal counts as the
decimal it was written as, text never compares with a number, and nothing grows without bound.
"""

import ast
import calendar
import itertools
import math
import operator
from collections.abc import Callable
from datetime import MAXYEAR, MINYEAR, date, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

from fsm_engine.clock import parse_time
from fsm_engine.definition.cron import valid_timezone
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.limits import DEFAULT_LIMITS, MIB
from fsm_engine.values import LONGEST_INTEGER_BITS, Value, admit, admit_with_size, has_too_many_digits, kind_of

_LONGEST_REPETITION = MIB
_MOST_DIGITS = 1_000
_NUMBERS = (int, float, Decimal)
_CONVERSIONS: dict[type, str] = {
    **dict.fromkeys(_NUMBERS, "int() or decimal()"),
    **dict.fromkeys((date, datetime), "datetime()"),
    timedelta: "duration()",
}

Binary = Callable[[Any, Any], Any]


class Unfit(ValueError):
    """Its message quotes no value, as one of Python's own may."""


def as_time(value: Value) -> datetime:
    try:
        return parse_time(value)
    except ValueError:
        advice = "write it year first, as 2030-12-31 or 2030-12-31T09:30:00Z"
        raise Unfit(f"{_named(value)} is not a date or time: {advice}") from None


def as_duration(value: Value) -> timedelta:
    try:
        return parse_duration(value)
    except ValueError:
        advice = "write it as 30s, 5m, 1h30m, 3 days or PT5M; months and years vary in length, so use add_months"
        raise Unfit(f"{_named(value)} is not a duration between zero and 1,000 years: {advice}") from None


def _named(value: Value) -> str:
    return "the text" if type(value) is str else f"the value, which is {kind_of(value)},"


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    kinds = {type(left), type(right)}
    if kinds == {float, Decimal}:
        return (_decimal(left), right) if type(left) is float else (left, _decimal(right))
    if datetime in kinds and kinds <= {date, datetime}:
        return parse_time(left), parse_time(right)
    if kinds == {date, timedelta}:
        # Python would drop the hours from a date plus 9h.
        day, duration = (left, right) if type(left) is date else (right, left)
        if duration % timedelta(days=1):
            return (parse_time(day), right) if day is left else (left, parse_time(day))
    if kinds == {timedelta, Decimal}:
        return (left, float(right)) if type(left) is timedelta else (float(left), right)
    return left, right


def _equal_throughout(left: Value, right: Value) -> bool:
    if type(left) is type(right) is list:
        return len(left) == len(right) and all(map(_equal_throughout, left, right))
    if type(left) is type(right) is dict:
        return left.keys() == right.keys() and all(_equal_throughout(left[key], right[key]) for key in left)
    return bool(operator.eq(*_alike(left, right)))


def _comparison(compare: Binary) -> Binary:
    def compared(left: Value, right: Value) -> Value:
        for text, other in (left, right), (right, left):
            if type(text) is str and type(other) in _CONVERSIONS:
                raise TypeError(
                    f"cannot compare text with {kind_of(other)}; convert it with {_CONVERSIONS[type(other)]}"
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


def _signed(symbol: str, calculate: Callable[[Any], Any]) -> Callable[[Value], Value]:
    def calculated(value: Value) -> Value:
        if not isinstance(value, (*_NUMBERS, timedelta)):
            raise TypeError(f"cannot apply {symbol} to {kind_of(value)}")
        return calculate(value)

    return calculated


def _bounded(value: Value) -> Value:
    """Infinity and NaN are refused where they arise: compared with anything, NaN is a silent false."""
    if (
        has_too_many_digits(value)
        or (type(value) is float and not math.isfinite(value))
        or (type(value) is Decimal and not (value.is_finite() and abs(value.adjusted()) <= _MOST_DIGITS))
    ):
        raise OverflowError
    return value


def _multiply(left: Value, right: Value) -> Value:
    for repeated, times in (left, right), (right, left):
        if isinstance(repeated, str | list) and isinstance(times, int):
            size = admit_with_size(repeated, "the repeated value", DEFAULT_LIMITS)[1]
            if size * times > _LONGEST_REPETITION:
                raise Unfit("the repetition is too long")
    return left * right


def _power(base: Value, exponent: Value) -> Value:
    are_whole = isinstance(base, int) and isinstance(exponent, int)
    if are_whole and (base.bit_length() - 1) * exponent > LONGEST_INTEGER_BITS:
        raise OverflowError
    if Decimal in (type(base), type(exponent)):
        # Rounded to the precision of the result. A root of a thousand digits takes many seconds.
        base, exponent = (+Decimal(each) if isinstance(each, int | Decimal) else each for each in (base, exponent))
    result = base**exponent
    if isinstance(result, complex):
        raise Unfit("the result is not a real number")
    return result


def _remainder(left: Value, right: Value) -> Value:
    if isinstance(left, str):
        raise TypeError
    return left % right


def _contains(item: Value, container: Value) -> bool:
    if isinstance(container, list):
        return _is_member(item, container)
    if not isinstance(container, str | dict):
        raise TypeError(f"`in` needs a list, a mapping or text, not {kind_of(container)}")
    if isinstance(item, list | dict) or (isinstance(container, str) and not isinstance(item, str)):
        raise TypeError(f"cannot look for {kind_of(item)} in {kind_of(container)}")
    return item in container


def _is_member(item: Value, members: list[Value]) -> bool:
    # '5' in [5, 6] is the same mistake as '5' == 5, but a list of mixed kinds is searched as it is.
    is_mixed = any(type(member) is str for member in members) and any(type(m) is not str for m in members)
    if is_mixed:
        return any(_equal_throughout(item, member) for member in members)
    return any(_equal(item, member) for member in members)


def _same(left: Value, right: Value) -> bool:
    # Identity would depend on whether a value had been through storage.
    return type(left) is type(right) and bool(left == right)


_add = _arithmetic("+", operator.add)
_less = _comparison(operator.lt)
_equal = _comparison(_equal_throughout)

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: _arithmetic("-", operator.sub),
    ast.Mult: _arithmetic("*", _multiply),
    ast.Div: _arithmetic("/", operator.truediv),
    ast.FloorDiv: _arithmetic("//", operator.floordiv),
    ast.Mod: _arithmetic("%", _remainder),
    ast.Pow: _arithmetic("**", _power),
    ast.USub: _signed("-", operator.neg),
    ast.UAdd: _signed("+", operator.pos),
    ast.Not: operator.not_,
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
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
    if isinstance(value, timedelta):
        return show_duration(value)
    return value if isinstance(value, str) else str(admit(value, "the value"))


def _converter(convert: Callable[[Any], Any], wanted: str) -> Callable[[Value], Any]:
    def converted(value: Value, /) -> Any:
        if not isinstance(value, (str, *_NUMBERS)):
            raise TypeError(f"cannot make {wanted} of {kind_of(value)}")
        try:
            return _bounded(convert(_bounded(value)))
        except (InvalidOperation, ValueError):
            raise Unfit(f"{_named(value)} is not {wanted}") from None

    return converted


_decimal = _converter(lambda value: Decimal(repr(value) if isinstance(value, float) else value), "a number")


def _elements(function: str, items: Value) -> list[Value]:
    if not isinstance(items, list | dict | str):
        raise TypeError(f"{function}() needs a list, not {kind_of(items)}")
    return items if isinstance(items, list) else list(items)


def _len(items: Value, /) -> int:
    if not isinstance(items, list | dict | str):
        raise TypeError(f"len() needs a list, a mapping or text, not {kind_of(items)}")
    return len(items)


def _round(number: Value, digits: int | None = None) -> Value:
    if not isinstance(number, _NUMBERS) or not isinstance(digits, int | None):
        raise TypeError(f"round() needs a number and a whole count of digits, not {kind_of(number)}")
    if digits is not None and abs(digits) > _MOST_DIGITS:
        raise OverflowError
    return round(_bounded(number), digits)


def _sum(items: Value, /) -> Value:
    items = _elements("sum", items)
    for item in items:
        if not isinstance(item, (*_NUMBERS, timedelta)):
            raise TypeError(f"sum() needs numbers, not {kind_of(item)}")
    if any(type(item) is Decimal for item in items):
        items = [_decimal(item) for item in items]
    return reduce(_add, items) if items else 0


def _order(items: list[Value]) -> Callable[[Value], Any] | None:
    """The key that sorts as `<` compares. Raises what `<` would for kinds that do not compare."""
    samples = {type(item): item for item in items}
    for left, right in itertools.combinations([*samples.values(), *items[1:2]], 2):
        _less(left, right)
    if datetime in samples:
        return parse_time
    return _decimal if samples.keys() >= {float, Decimal} else None


def _sorted(items: Value, /, *, reverse: bool = False) -> list[Value]:
    items = _elements("sorted", items)
    return sorted(items, key=_order(items), reverse=bool(reverse))


def _extreme(pick: Callable[..., Any]) -> Callable[..., Value]:
    def picked(first: Value, /, *others: Value, default: Value = ...) -> Value:
        items = [first, *others] if others else _elements(pick.__name__, first)
        if not items and default is ...:
            raise Unfit(f"{pick.__name__}() of an empty list; give it `default=`")
        return pick(items, key=_order(items), default=default)

    return picked


def _add_months(moment: Value, months: int) -> date:
    if not isinstance(moment, date):
        raise TypeError(f"add_months() needs a date or a time, not {kind_of(moment)}")
    if not isinstance(months, int):
        raise TypeError(f"add_months() needs a whole number of months, not {kind_of(months)}")
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    if not MINYEAR <= year <= MAXYEAR:
        raise OverflowError
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def _local(moment: Value, zone: str) -> datetime:
    if not isinstance(zone, str):
        raise TypeError(f"local() needs the name of a time zone, not {kind_of(zone)}")
    try:
        # Given any other name, ZoneInfo would open a file or import a package by it.
        known = valid_timezone(zone)
    except ValueError:
        raise Unfit("unknown time zone; use a name such as UTC or America/Sao_Paulo") from None
    there = as_time(moment).astimezone(ZoneInfo(known))
    # A fixed offset, as in storage. Within one zone, Python compares and subtracts wall clocks, not moments.
    return there.replace(tzinfo=timezone(there.utcoffset() or timedelta(), there.tzname() or zone))


def _get(mapping: Value, key: Value, default: Value = None) -> Value:
    if mapping is None:
        return default
    if not isinstance(mapping, dict):
        raise TypeError(f"get() needs a mapping, not {kind_of(mapping)}")
    return mapping.get(key, default)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": _len,
    "min": _extreme(min),
    "max": _extreme(max),
    "sum": _sum,
    "any": lambda items, /: any(_elements("any", items)),
    "all": lambda items, /: all(_elements("all", items)),
    "abs": _signed("abs()", abs),
    "round": _round,
    "sorted": _sorted,
    "str": as_text,
    "int": _converter(int, "a whole number"),
    "float": _converter(float, "a number"),
    "decimal": _decimal,
    "datetime": as_time,
    "duration": as_duration,
    "add_months": _add_months,
    "local": _local,
    "get": _get,
}

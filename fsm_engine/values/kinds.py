"""The kinds of value: their order, and how a message speaks of one without quoting it."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

Value = Any

# Python refuses to print an integer of more than 4,300 digits.
LONGEST_INTEGER_BITS = 13_000
# A Decimal as short as 1e999999999 would take a gigabyte to print in full or to make an int of.
_MOST_DECIMAL_DIGITS = 4_000
_LONGEST_FIELD, _MOST_DIGITS_IN_A_FIELD = 40, 3
_CONTAINERS = frozenset({dict, list})

KINDS: dict[type, str] = {
    type(None): "null",
    bool: "true or false",
    str: "text",
    **dict.fromkeys((int, float, Decimal), "a number"),
    date: "a date",
    datetime: "a time",
    timedelta: "a duration",
    dict: "a mapping",
    list: "a list",
}


def kind_of(value: Value) -> str:
    return KINDS.get(type(value), "a value")


def is_field_name(key: object) -> bool:
    """Any other key is taken for data, such as an address or a card number."""
    is_word = isinstance(key, str) and len(key) <= _LONGEST_FIELD and key.isidentifier()
    return is_word and sum(map(str.isdigit, str(key))) <= _MOST_DIGITS_IN_A_FIELD


def show_key(key: object) -> str:
    return f".{key}" if is_field_name(key) else "[...]"


def has_too_many_digits(value: object) -> bool:
    if type(value) is Decimal:
        return max(abs(value.adjusted()), len(str(value))) > _MOST_DECIMAL_DIGITS
    return type(value) is int and value.bit_length() > LONGEST_INTEGER_BITS


def copy_value(value: Value) -> Value:
    if type(value) is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(item) in _CONTAINERS:
                copy[key] = copy_value(item)
        return copy
    if type(value) is list:
        return [copy_value(item) if type(item) in _CONTAINERS else item for item in value]
    return value


def rank(value: Value) -> tuple[Any, ...]:
    """A key that sorts any values. Equal ones have equal keys, but true is not 1."""
    if type(value) is dict:
        return kind_of(value), sorted((key, rank(item)) for key, item in value.items())
    if type(value) is list:
        return kind_of(value), [rank(item) for item in value]
    if type(value) is datetime:
        return kind_of(value), value.tzinfo is None, value
    return kind_of(value), value

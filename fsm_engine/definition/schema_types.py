"""The types of the single values in a definition, each with the ways in which it may be written."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
)

from fsm_engine.clock import parse_time
from fsm_engine.definition.ranks import valid_priority, valid_tenant
from fsm_engine.definition.short_texts import short_text_of
from fsm_engine.durations import parse_duration, parse_rate, show_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import composed, valid_name
from fsm_engine.values import Value, admit

MOST_LABELS = 100


def is_expression(value: object) -> bool:
    return isinstance(value, str) and value.startswith("=") and not value.startswith("==")


def _number_as_text(value: object) -> object:
    if isinstance(value, bool | float | date):
        raise ValueError(f"a name is text, and this reads as {value}: quote it")
    return str(value) if type(value) is int else value


def storable(value: object) -> Value:
    try:
        return admit(value, "the value")
    except InvalidInput as error:
        raise ValueError(str(error)) from None


def _expression(value: object) -> object:
    if isinstance(value, bool):
        return str(value)
    return value.removeprefix("=").strip() if isinstance(value, str) else value


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than zero")
    return duration


def _threshold(value: object) -> object:
    return "never" if isinstance(value, str) and value.strip().lower() == "never" else parse_duration(value)


def _delay(value: Any) -> Any:
    return value if is_expression(value) else parse_duration(value)


def _moment(value: Any) -> Any:
    return value if is_expression(value) else parse_time(value)


def _unless_computed(read: Callable[[object], object]) -> Any:
    return lambda value: value if value is None or is_expression(value) else read(value)


def _priority(value: object) -> int:
    try:
        return valid_priority(value)
    except ValueError as error:
        raise ValueError(f"{error}{'; an expression starts with `=`' * isinstance(value, str)}") from None


def _short_text(value: object) -> str:
    return value if isinstance(value, str) and is_expression(value) else short_text_of(value, "it")


def _due(value: Any) -> Any:
    if is_expression(value):
        return value
    if re.match(r"\s*\w+\(|\s*now\b", str(value)):
        raise ValueError(f"{value!r:.60} is plain text; an expression starts with `=`")
    return parse_time(value) if isinstance(value, date) or re.match(r"\s*\d{4}-", str(value)) else _delay(value)


def _number_or(word: str) -> Any:
    def read(value: object) -> object:
        if value == word or (type(value) is int and value >= 1):
            return value
        raise ValueError(f"expected a whole number from 1, or {word!r}, not {value!r:.60}")

    return read


def _rate(value: object) -> str:
    count, period = parse_rate(value)
    return f"{count:.15g}/{re.sub(r'^1(?=[a-z]+$)', '', show_duration(timedelta(microseconds=period)))}"


def _count_or(*words: str) -> Any:
    def read(value: object) -> object:
        if value in words or is_expression(value) or (type(value) is int and value >= 1):
            return value
        expected = "".join(f"{word!r}, " for word in words)
        raise ValueError(f"expected {expected}a whole number from 1, or `=expression`, not {value!r:.60}")

    return read


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def short_for(key: str) -> Any:
    """A bare value stands for the mapping {key: value}."""
    return lambda value: value if isinstance(value, dict | BaseModel | None) else {key: value}


def empty_as_mapping(value: object) -> object:
    return {} if value is None else value


def _state_path(text: str) -> str:
    return "/".join(map(valid_name, text.split("/")))


def _invariant_name(text: str) -> str:
    valid_name(text.replace("/", "|"))
    return composed(text)


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
Name = Annotated[
    str, BeforeValidator(_number_as_text, json_schema_input_type=str | int), AfterValidator(valid_name)
]
Names = Annotated[list[Name], BeforeValidator(as_list, json_schema_input_type=Name | list[Name])]
Template = Annotated[Any, AfterValidator(storable)]
Templates = Annotated[
    dict[str, Template], BeforeValidator(empty_as_mapping, json_schema_input_type=dict[str, Any] | None)
]
Expression = Annotated[str, BeforeValidator(_expression, json_schema_input_type=str | bool)]
Expressions = Annotated[
    list[Expression], BeforeValidator(as_list, json_schema_input_type=Expression | list[Expression])
]
Duration = Annotated[timedelta, BeforeValidator(parse_duration), _TEXT_OR_NUMBER]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Delay = Annotated[timedelta | str, BeforeValidator(_delay), _TEXT_OR_NUMBER]
Threshold = Annotated[timedelta | Literal["never"], BeforeValidator(_threshold), _TEXT_OR_NUMBER]
Moment = Annotated[datetime | str, BeforeValidator(_moment), WithJsonSchema({"type": "string"})]
_Number = Annotated[int, Field(ge=1)]
Attempts = Annotated[
    Any, PlainValidator(_number_or("unlimited"), json_schema_input_type=_Number | Literal["unlimited"])
]
Surge = Annotated[Any, PlainValidator(_number_or("never"), json_schema_input_type=_Number | Literal["never"])]
_Count = _Number | Annotated[str, Field(pattern="^=")]
Count = Annotated[Any, PlainValidator(_count_or(), json_schema_input_type=_Count)]
Join = Annotated[
    Any, PlainValidator(_count_or("all", "any"), json_schema_input_type=Literal["all", "any"] | _Count)
]
Tenant = Annotated[Any, PlainValidator(_unless_computed(valid_tenant), json_schema_input_type=str | int)]
_Priority = Annotated[int, Field(ge=1, le=9)] | Annotated[str, Field(pattern="^=")]
Priority = Annotated[Any, PlainValidator(_unless_computed(_priority), json_schema_input_type=_Priority)]
ShortText = Annotated[str, PlainValidator(_short_text, json_schema_input_type=str | int)]
ShortTexts = Annotated[
    list[ShortText], BeforeValidator(as_list, json_schema_input_type=ShortText | list[ShortText])
]
Computed = Annotated[dict[Name, ShortText], Field(max_length=MOST_LABELS)]
Due = Annotated[timedelta | datetime | str, BeforeValidator(_due), _TEXT_OR_NUMBER]
Text = Annotated[str, Field(min_length=1)]
Length = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
FieldType = Literal["str", "int", "float", "decimal", "bool", "date", "datetime", "list", "dict", "any"]
Rate = Annotated[str, BeforeValidator(_rate), _TEXT_OR_NUMBER]
_Words = Annotated[str, BeforeValidator(_number_as_text, json_schema_input_type=str | int)]
StatePath = Annotated[_Words, AfterValidator(_state_path)]
InvariantName = Annotated[_Words, AfterValidator(_invariant_name)]

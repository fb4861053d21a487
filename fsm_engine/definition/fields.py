"""Field tables, compiled to pydantic models that guard inputs and event data."""

from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    create_model,
)
from pydantic_core import ErrorDetails, PydanticKnownError, SchemaError

from fsm_engine.clock import parse_time
from fsm_engine.definition.schema import FieldSpec
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import Limits
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import Value, admit, kind_of
from fsm_engine.values.kinds import is_field_name, show_key

_MOST_REPORTED = 20
# The parts of pydantic's messages that come from the hint. Any other may come from the value.
_OF_THE_HINT = {
    *("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "whole_digits", "pattern"),
    *("min_length", "max_length", "actual_length", "field_type", "class", "class_name", "discriminator"),
    *("expected", "expected_schemes", "expected_version"),
}
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def _not_a_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _day(value: object) -> date:
    moment = parse_time(value)
    if moment.time() != time():
        raise ValueError("expected a date with no time of day")
    return moment.date()


KIND_OF_TYPE: dict[str, type] = {
    "str": str,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "bool": bool,
    "date": date,
    "datetime": datetime,
    "list": list,
    "dict": dict,
}
_TYPES: dict[str, Any] = {**KIND_OF_TYPE, "list": list[Any], "dict": dict[str, Any], "any": Any}
# Left to itself, pydantic reads true as 1, and "20301231" as a count of seconds since 1970.
_READERS: dict[str, Callable[[object], object]] = {
    "int": _not_a_bool,
    "float": _not_a_bool,
    "decimal": _not_a_bool,
    "date": _day,
    "datetime": parse_time,
}
_BOUNDS = ("gt", "ge", "lt", "le")
_CONSTRAINTS = (*_BOUNDS, "min_length", "max_length", "pattern")
_APPLIES_TO = {
    **dict.fromkeys(_BOUNDS, ("int", "float", "decimal", "date", "datetime")),
    **dict.fromkeys(("min_length", "max_length"), ("str", "list", "dict")),
    "pattern": ("str",),
    "items": ("list",),
    "fields": ("dict",),
}


class BadField(Exception):
    """A field that cannot be compiled; `key` is the option at fault."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class FieldTable:
    """With no fields declared, any object passes."""

    def __init__(self, fields: Mapping[str, FieldSpec] | None) -> None:
        self._fields = fields

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        """On first use, as each takes a millisecond and a process may declare thousands of events."""
        return None if self._fields is None else TypeAdapter(_object(self._fields))

    def validate(self, data: object, what: str, limits: Limits, *, quoting: bool = True) -> dict[str, Value]:
        """The typed value, or InvalidInput naming each field at fault. Only its giver may get a `quoting` one."""
        value = admit({} if data is None else data, what, limits)
        if not isinstance(value, dict):
            got = f"{value!r:.60}" if quoting else kind_of(value)
            raise InvalidInput(f"{what} must be an object with named fields, not {got}")
        if self._adapter is None:
            return value
        try:
            return dict(admit(self._adapter.validate_python(value), what, limits))
        except ValidationError as error:
            details = error.errors(include_url=False)[:_MOST_REPORTED]
            raise InvalidInput("\n".join(self._describe(what, detail, quoting) for detail in details)) from None

    def revalidate(self, stored: dict[str, Value], patch: dict[str, Value], limits: Limits) -> dict[str, Value]:
        """An input with a patch. The fields that only an earlier revision declared are kept as they are."""
        retired = {} if self._fields is None else {key: stored[key] for key in stored if key not in self._fields}
        current = {key: value for key, value in stored.items() if key not in retired}
        return dict(admit(self.validate(current | patch, "input", limits) | retired, "input", limits))

    def _describe(self, what: str, detail: ErrorDetails, quoting: bool) -> str:
        place = what + show_location(detail["loc"])
        if detail["type"] == "missing":
            return f"{place}: this field is required"
        if detail["type"] == "extra_forbidden":
            known = list(fields_at(self._fields, detail["loc"][:-1]) or ())
            hint = did_you_mean(str(detail["loc"][-1]), known) or f"; the fields are: {listing(known)}"
            if not quoting:
                place = what + show_location(detail["loc"][:-1]) + show_key(detail["loc"][-1])
            return f"{place}: unknown field{hint}"
        if quoting:
            return f"{place}: {explain(detail)}"
        if detail["type"] == "value_error" and (spec := field_at(self._fields, detail["loc"])):
            wanted = f"one of {listing(map(str, spec.enum))}" if spec.enum else f"a valid {spec.type}"
            return f"{place}: should be {wanted} (got {kind_of(detail['input'])})"
        return f"{place}: {explain_unquoted(detail)}"


def fields_at(
    fields: Mapping[str, FieldSpec] | None, path: tuple[str | int, ...]
) -> Mapping[str, FieldSpec] | None:
    """The fields declared for the object at `path`, or None if it is left open."""
    spec = field_at(fields, path)
    return spec.fields if spec else None


def field_at(fields: Mapping[str, FieldSpec] | None, path: tuple[str | int, ...]) -> FieldSpec | None:
    spec: FieldSpec | None = FieldSpec.model_construct(type="dict", fields=fields)
    for key in path:
        spec = spec and (spec.items if isinstance(key, int) else (spec.fields or {}).get(key))
    return spec


def show_location(location: tuple[str | int, ...]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key:.100}" for key in location)


def explain(detail: ErrorDetails) -> str:
    """One of pydantic's findings, in the engine's voice."""
    if detail["type"] == "value_error":
        return detail["msg"].removeprefix("Value error, ")
    if detail["type"] in ("model_type", "dict_type"):
        return f"should be a mapping, not {detail['input']!r:.60}"
    return f"{_as_clause(detail['msg'])} (got {detail['input']!r:.60})"


def explain_unquoted(detail: ErrorDetails) -> str:
    """The same for a message that may be stored, logged or sent: it names only the kind of the value."""
    kind, context, got = detail["type"], detail.get("ctx", {}), kind_of(detail["input"])
    if kind == "missing":
        return "this field is required"
    if kind in ("model_type", "dict_type"):
        return f"should be a mapping, not {got}"
    if context.keys() <= _OF_THE_HINT:
        # Worded anew, since a validator may put its own text under any name.
        with suppress(KeyError, TypeError):
            message = PydanticKnownError(kind, context or None).message()  # type: ignore[arg-type]
            return f"{_as_clause(message)} (got {got})"
    check = "its validator" if kind in ("value_error", "assertion_error") else f"the check `{kind:.60}`"
    return f"{check} refuses it (got {got})"


def show_declared(detail: ErrorDetails, names: Container[object]) -> str:
    """Its location, without the keys of a mapping, which may be data."""
    shown = []
    for key in detail["loc"]:
        is_misspelt = detail["type"] in _UNKNOWN_KEY and key is detail["loc"][-1] and is_field_name(key)
        shown.append(show_location((key,)) if isinstance(key, int) or key in names or is_misspelt else "[...]")
    return "".join(shown)


def _as_clause(message: str) -> str:
    message = message.removeprefix("Input ")
    return message[:1].lower() + message[1:]


def check_field(spec: FieldSpec) -> None:
    """Raises BadField. Looks at this field alone, taking those inside it to be sound."""
    for key, types in _APPLIES_TO.items():
        if getattr(spec, key) is not None and spec.type not in types:
            raise BadField(key, f"`{key}` applies to {listing(types)}, not to {spec.type}")
    _default(spec, _annotation(spec))


def _object(fields: Mapping[str, FieldSpec]) -> Any:
    # Aliases, because a field may be called `_id`, `copy` or `order id`, which a model's may not.
    attributes = {name: f"field_{position}" for position, name in enumerate(fields)}
    declared: dict[str, Any] = {}
    for name, spec in fields.items():
        annotation = _annotation(spec)
        declared[attributes[name]] = (annotation, Field(_default(spec, annotation), alias=name))
    model = create_model("Fields", __config__=ConfigDict(extra="forbid"), **declared)

    def in_given_order(given: Any, validate: Callable[[Any], BaseModel]) -> dict[str, Value]:
        valid = validate(given)
        return {name: getattr(valid, attributes[name]) for name in {**given, **attributes}}

    return Annotated[model, WrapValidator(in_given_order)]


def _annotation(spec: FieldSpec) -> Any:
    plain = _TYPES[spec.type]
    if spec.items:
        plain = list[_annotation(spec.items)]  # type: ignore[misc]
    if spec.fields is not None:
        plain = _object(spec.fields)
    readers = [BeforeValidator(_READERS[spec.type])] if spec.type in _READERS else []
    unconstrained = Annotated[(plain, *readers)] if readers else plain

    limits = {key: getattr(spec, key) for key in _CONSTRAINTS}
    limits |= {key: _typed(key, limits[key], unconstrained) for key in _BOUNDS}
    annotation: Any = Annotated[(plain, Field(**limits), *readers)]
    if spec.pattern is not None:
        try:
            TypeAdapter(annotation)
        except SchemaError as error:
            cause = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise BadField("pattern", f"not a usable pattern: {cause}") from None
    if spec.enum is not None:
        choices = _all_typed("enum", spec.enum, unconstrained)
        annotation = Annotated[annotation, AfterValidator(lambda value: _one_of(choices, value))]
    return annotation | None if is_nullable(spec) else annotation


def is_nullable(spec: FieldSpec) -> bool:
    return spec.has_default and spec.default is None


def choices_of(spec: FieldSpec) -> list[Value]:
    """Its `enum`, as the values that a field of its type holds."""
    choices = spec.enum or []
    if all(type(each) is _TYPES[spec.type] for each in choices):
        return choices
    return _all_typed("enum", choices, _annotation(spec.model_copy(update=dict.fromkeys((*_CONSTRAINTS, "enum")))))


def _one_of(choices: list[Value], value: Value) -> Value:
    # In Python, True equals 1.
    if not any(value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in choices):
        raise ValueError(f"should be one of {listing(map(str, choices))} (got {value!r:.60})")
    return value


def _default(spec: FieldSpec, annotation: Any) -> Any:
    return _typed("default", spec.default, annotation) if spec.has_default else ...


def _typed(key: str, value: Value, annotation: Any) -> Value:
    return None if value is None else _all_typed(key, [value], annotation)[0]


def _all_typed(key: str, values: list[Value], annotation: Any) -> list[Value]:
    adapter = TypeAdapter(annotation)
    try:
        return [None if value is None else admit(adapter.validate_python(value), key) for value in values]
    except ValidationError as error:
        raise BadField(key, f"does not fit its own field: {explain(error.errors()[0])}") from None
    except InvalidInput as error:
        raise BadField(key, str(error)) from None

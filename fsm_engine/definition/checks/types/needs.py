"""What a step's parameter or a called process's field takes, and why a shape can never fit it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import Enum
from functools import cache, partial
from types import NoneType
from typing import NamedTuple

from pydantic_core import SchemaValidator, ValidationError

from fsm_engine.definition.checks.types.shapes import (
    NUMBERS,
    SAMPLES,
    Form,
    Shape,
    described,
    described_in_full,
    lists_every_member,
    one_of,
    spelt,
    unless_null,
)
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.fields import KIND_OF_TYPE, BadField, FieldTable, check_field, is_nullable
from fsm_engine.definition.schema import FieldSpec
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import DEFAULT_LIMITS
from fsm_engine.support.text import listing
from fsm_engine.values import Value
from fsm_engine.values.kinds import KINDS
from fsm_engine.values.records import is_table
from fsm_engine.values.spelling import Node

_FIELDS_TAKE: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("int", "float", "decimal"), (*NUMBERS, str)),
    **dict.fromkeys(("date", "datetime"), (date, datetime, str)),
    "bool": (bool, *NUMBERS, str),
    "any": tuple(KINDS),
}
# Storage keeps these types, so a strict hint insists on them. Any other is read leniently.
_KEPT = {kind.__name__.lower(): kind for kind in KINDS if kind not in (NoneType, float, list, dict)}
_SCALARS = {name: described((Form(kind),)) for name, kind in _KEPT.items()} | {
    "float": "a number",
    "none": "null",
    "uuid": "a UUID",
    "bytes": "bytes",
    "time": "a time of day",
}
_BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}


@dataclass(frozen=True)
class Need:
    """One way to satisfy it."""

    name: str
    kinds: Collection[type]
    """It takes no value of any other kind."""
    takes: Callable[[Value], bool] = lambda value: True
    """Of a value that is neither a list nor a mapping."""
    fields: Mapping[str, "Needs"] = field(default_factory=dict)
    required: Collection[str] = ()
    is_closed: bool = False
    element: "Needs" = None


Needs = tuple[Need, ...] | None
"""None if it may take anything."""

_NULL = Need("null", [NoneType])


class Misfit(NamedTuple):
    keys: Path
    """Where it is, in the value and in what takes it alike. Position 0 stands for every element."""
    given: str
    wanted: str


def misfit(shape: Shape, needs: Needs) -> Misfit | None:
    """None unless every value of the shape is refused, null and empty lists aside."""
    if shape is None or needs is None:
        return None
    found = []
    for form in unless_null(shape):
        for need in needs:
            if (each := _misfit(form, need)) is None:
                return None
            found += [each] if each.given else []
    wanted = " or ".join(dict.fromkeys(need.name for need in needs))
    return found[0] if found else Misfit((), f"is {described_in_full(shape)}", f"takes {wanted}")


_AS_A_WHOLE = Misfit((), "", "")


def _misfit(form: Form, need: Need) -> Misfit | None:
    if form.kind not in need.kinds:
        return _AS_A_WHOLE
    if form.kind is list:
        return _under(0, misfit(form.element, need.element))
    if form.kind is not dict:
        return _AS_A_WHOLE if form.choices and not any(map(need.takes, form.choices)) else None
    for name in need.required if form.is_closed else ():
        if name not in form.fields:
            return Misfit((), f"has no field {name!r}", "needs it")
    for name, shape in form.fields.items():
        if need.is_closed and name not in need.fields:
            return Misfit((), f"has the field {name!r}", "does not take it")
        if inner := misfit(shape, need.fields.get(name, need.element)):
            return _under(name, inner)
    return None


def _under(key: str | int, inner: Misfit | None) -> Misfit | None:
    return inner and inner._replace(keys=(key, *inner.keys))


def of_field(spec: FieldSpec) -> Needs:
    """Its process may have mistakes of its own."""
    fields = spec.fields or {}
    need = Need(
        _name_of_field(spec),
        _FIELDS_TAKE.get(spec.type) or [KIND_OF_TYPE[spec.type]],
        partial(_field_takes, cache(partial(_table_of, spec))),
        {name: of_field(each) for name, each in fields.items()},
        [name for name, each in fields.items() if not each.has_default],
        spec.fields is not None,
        of_field(spec.items) if spec.items else None,
    )
    return (need, _NULL) if is_nullable(spec) else (need,)


def _name_of_field(spec: FieldSpec) -> str:
    if spec.enum:
        return f"one of {listing(map(spelt, spec.enum))}"
    name = "any value" if spec.type == "any" else described((Form(KIND_OF_TYPE[spec.type]),))
    return name + _limits_in(dict(spec))


def _limits_in(options: Mapping[str, Value]) -> str:
    words = _BOUNDS | {"min_length": "of a length from", "max_length": "of a length up to", "pattern": "matching"}
    return "".join(f" {word} {spelt(options[key])}" for key, word in words.items() if options.get(key) is not None)


def _table_of(spec: FieldSpec) -> FieldTable:
    try:
        check_field(spec)
    except BadField:
        return FieldTable(None)
    return FieldTable({"value": spec})


def _field_takes(table: Callable[[], FieldTable], value: Value) -> bool:
    try:
        table().validate({"value": value}, "input", DEFAULT_LIMITS)
    except InvalidInput:
        return False
    return True


def of_parameter(schema: Node | None) -> Needs:
    """By pydantic's core schema of its hint."""
    with suppress(Exception):
        return _Parameter(schema).needs(schema, {}) if schema else None
    return None


class _Parameter:
    """It calls none of the user's validators. One that sees a value first may take anything."""

    def __init__(self, root: Node) -> None:
        self._definitions = {node["ref"]: node for node in root.get("definitions", ())}
        self._named: dict[str, Needs] = {}

    def needs(self, node: Node, config: Node) -> Needs:
        config = node.get("config", config)
        match node.get("type"):
            case "definition-ref":
                if (name := node["schema_ref"]) not in self._named:
                    self._named[name] = None
                    self._named[name] = self.needs(self._definitions[name], config)
                return self._named[name]
            case "model" if node.get("custom_init") or is_table(node["cls"]):
                return None
            case "default" if node.get("on_error", "raise") != "raise":
                return None
            case "nullable" | "default" if node["type"] == "nullable" or node.get("default", ...) is None:
                inner = self.needs(node["schema"], config)
                return inner and (*inner, _NULL)
            case "definitions" | "default" | "function-after" | "model" | "dataclass":
                return self.needs(node["schema"], config)
            case "union":
                members = [
                    self.needs(each[0] if type(each) is tuple else each, config) for each in node["choices"]
                ]
                return tuple(need for each in members for need in each or ()) if all(members) else None
            case "list" | "set" | "frozenset":
                return (Need("a list", [list], element=self.needs(node.get("items_schema", {}), config)),)
            case "tuple":
                return (Need("a list", [list]),)
            case "dict":
                return (Need("a mapping", [dict], element=self.needs(node.get("values_schema", {}), config)),)
            case "model-fields" | "dataclass-args" | "typed-dict" if not config.get("from_attributes"):
                return (self._record(node, config),)
            case "literal" | "enum" if "cls" not in node or lists_every_member(node["cls"]):
                return _choice(node, config)
            case kind if kind in _SCALARS:
                return (_scalar(node, config),)
        return None

    def _record(self, node: Node, config: Node) -> Need:
        fields = node["fields"]
        fields = fields if isinstance(fields, dict) else {each["name"]: each for each in fields}
        if any(each.get("validation_alias") or each.get("serialization_alias") for each in fields.values()):
            return Need("a mapping", [dict])
        fields = {name: each for name, each in fields.items() if each.get("init", True)}
        is_forbidding = node.get("extra_behavior", config.get("extra_fields_behavior")) == "forbid"
        return Need(
            "a mapping",
            [dict],
            fields={name: self.needs(each["schema"], config) for name, each in fields.items()},
            required=[
                name
                for name, each in fields.items()
                if each["schema"]["type"] != "default" and each.get("required", True)
            ],
            is_closed=is_forbidding and node["type"] != "dataclass-args" and not node.get("computed_fields"),
        )


def _scalar(node: Node, config: Node) -> Need:
    name, refusal = _SCALARS[node["type"]] + _limits_in(node), _refusal_by(node, config)
    if node.get("strict", config.get("strict")) and node["type"] in _KEPT:
        kinds = [_KEPT[node["type"]]]
    else:
        # Any other refusal is of this one value, and not of its kind.
        kinds = [kind for kind, each in SAMPLES.items() if not refusal(each).endswith(("_type", "_required"))]
    return Need(name, kinds, lambda value: not refusal(value))


def _choice(node: Node, config: Node) -> Needs:
    values = [each.value if isinstance(each, Enum) else each for each in node.get("members") or node["expected"]]
    if not all(isinstance(each, str | int | float | None) for each in values):
        return None
    refusal, kinds = _refusal_by(node, config), set[type]()
    for kind in str, bool, *NUMBERS:
        for value in values:
            with suppress(TypeError, ValueError, ArithmeticError):
                kinds.update([] if refusal(kind(value)) else [kind])
    kinds.update([NoneType] if None in values else [])
    return (Need(described_in_full(one_of(values)), kinds, lambda value: not refusal(value)),)


def _refusal_by(node: Node, config: Node) -> Callable[[Value], str]:
    """The type of pydantic's error, or nothing."""
    validator = SchemaValidator(node, config)  # type: ignore[arg-type]

    def refusal(value: Value) -> str:
        try:
            validator.validate_python(value, strict=False)
        except ValidationError as error:
            return error.errors()[0]["type"]
        return ""

    return refusal

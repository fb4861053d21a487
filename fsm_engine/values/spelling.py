"""A value, written the way that a hint's validator expects it.

A model is stored by the names of its fields, with the computed ones. Its validator wants aliases, and may forbid
the rest. pydantic's own `by_name` does not reach through an `__init__`, and it mixes up two fields if the alias
of one is the name of the other. So this follows the hint's core schema.
"""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, from_json, to_json

from fsm_engine.values.kinds import KINDS, Value, copy_value
from fsm_engine.values.records import fields_of, is_record, is_table

Node = Mapping[str, Any]
Path = list[str | int]

_WRAPPED = ("schema", "lax_schema", "python_schema", "arguments_schema")
_PARTS = (*_WRAPPED, "definitions", "fields", "choices", "steps", "items_schema", "keys_schema", "values_schema")
_RECORDS = ("model-fields", "dataclass-args", "typed-dict")
# Storage keeps these types, so a strict hint may insist on them.
_KEPT: dict[object, tuple[type, ...]] = {
    **{kind.__name__.lower(): (kind,) for kind in (bool, int, str, Decimal, date, datetime, timedelta)},
    "float": (float, int, Decimal),
}
# A penalty that outweighs any count of ignored keys.
_MISFIT = 1 << 40
_NO_CONFIG: Node = {}


class Ambiguous(ValueError):
    """What is stored does not say which class it was."""


class Schema:
    def __init__(self, root: Node, read_field: Callable[[type, str, Value], Any]) -> None:
        """`read_field` is for the fields that pydantic does not validate."""
        self._root = root
        self.read_field = read_field
        nodes = list(_nodes(root))
        self.definitions = {node["ref"]: node for node in root.get("definitions", ())}
        self.needs_respelling = any(map(_needs_respelling, nodes))
        self._is_strict = any(node.get("strict") or node.get("config", {}).get("strict") for node in nodes)
        fields = [field for node in nodes if node.get("type") in _RECORDS for field in _fields(node).items()]
        self.names = {part for name, field in fields for part in chain([name], *_aliases(field))}
        """Those of its fields, and their aliases."""
        self.has_null_defaults = any(_defaults_to_null(field) for _, field in fields)
        self._validators: dict[int, SchemaValidator] = {}
        self._layouts: dict[tuple[int, int], _Layout] = {}

    def respelt(self, value: Value, *, omits_null_defaults: bool = False) -> Any:
        """A field such as `note: str = None` refuses its own default, unless that is omitted."""
        return _Respelling(self, omits_null_defaults).of(value, self._root, _NO_CONFIG)

    def layout(self, record: Node, config: Node) -> "_Layout":
        key = id(record), id(config)
        if key not in self._layouts:
            self._layouts[key] = _Layout(record, config)
        return self._layouts[key]

    def may_relax_for(self, value: Value) -> bool:
        """It has strict parts, and the value has the right type wherever storage keeps that."""
        if not self._is_strict:
            return False
        respelling = _Respelling(self, omits_null_defaults=True)
        respelling.of(copy_value(value), self._root, _NO_CONFIG)
        return respelling.penalty < _MISFIT

    def validate(self, value: Any, node: Node) -> Any:
        """By one part of the schema."""
        if id(node) not in self._validators:
            whole = {"type": "definitions", "schema": node, "definitions": list(self.definitions.values())}
            self._validators[id(node)] = SchemaValidator(whole)
        return self._validators[id(node)].validate_python(value, strict=False)

    def accepts(self, value: Any, node: Node) -> bool:
        with suppress(Exception):
            self.validate(value, node)
            return True
        return False


class _Layout:
    """The keys under which the fields of a record are written and read."""

    def __init__(self, record: Node, config: Node) -> None:
        self.fields = fields = _fields(record)
        self.paths = paths = {name: _paths(name, field, config) for name, field in fields.items()}
        self.read = {path[0]: name for name in fields for path in paths[name]}
        self.written = {field.get("serialization_alias", name): name for name, field in fields.items()}
        self.written |= {name: name for name in fields}
        self.computed = {
            each.get(key) for each in record.get("computed_fields", ()) for key in ("property_name", "alias")
        }
        self.minds_extras = config.get("extra_fields_behavior", "ignore") != "ignore"
        aliased = {path[0] for name, field in fields.items() for path in _aliases(field) if path != [name]}
        self._is_contested = any(
            self.written.get(path[0], name) != name for name in fields for path in paths[name]
        )
        self._names, self._aliases = self.written.keys() - aliased, aliased - self.written.keys()

    def is_by_name(self, value: dict[str, Any]) -> bool:
        """A key may be the name of one field and the alias of another. The other keys say which is meant."""
        return self._is_contested and not self._names.isdisjoint(value) and self._aliases.isdisjoint(value)


class _Option(NamedTuple):
    penalty: int
    is_changed: bool
    respelt: Any
    member: Node


class _Respelling:
    """Changes nothing in place."""

    def __init__(self, schema: Schema, omits_null_defaults: bool) -> None:
        self._schema = schema
        self._omits_null_defaults = omits_null_defaults
        self.penalty = 0
        """One for each key that no field takes, and _MISFIT for each strict field that is given another type."""
        self._chosen: dict[tuple[int, int], tuple[_Option, Any]] = {}

    def of(self, value: Any, node: Node, config: Node) -> Any:
        config = node.get("config", config)
        match node.get("type"), value:
            case "nullable", None:
                return None
            case kind, _ if kind in _KEPT:
                if node.get("strict", config.get("strict")) and type(value) not in _KEPT[kind]:
                    self.penalty += _MISFIT
                return value
            case "definition-ref", _:
                return self.of(value, self._schema.definitions[node["schema_ref"]], config)
            case "union" | "tagged-union", _:
                return self._union(value, node, config)
            case "chain", _:
                return self.of(value, node["steps"][-1], config)
            case "json", _:
                return self._json(value, node.get("schema", {}), config)
            case "enum", list():
                return tuple(value) if any(type(each.value) is tuple for each in node["members"]) else value
            case "dataclass", dict():
                return self._dataclass(value, node, config)
            case "model", dict() if is_table(node["cls"]):
                return self._row(value, node["cls"])
            case kind, dict() if kind in _RECORDS:
                return self._record(value, self._schema.layout(node, config), config)
            case _, dict() if "values_schema" in node:
                keys, values = node.get("keys_schema", {}), node["values_schema"]
                return {self._key(key, keys): self.of(item, values, config) for key, item in value.items()}
            case _, list() if members := _members(node):
                # The last one repeats, as in `list[X]` and `tuple[X, ...]`.
                return [self.of(each, members[min(at, len(members) - 1)], config) for at, each in enumerate(value)]
        inner = next((node[key] for key in _WRAPPED if isinstance(node.get(key), dict)), None)
        return self.of(value, inner, config) if inner else value

    def _union(self, value: Any, node: Node, config: Node) -> Any:
        # Remembered, or unions within unions would take exponential time. Keeping the value keeps its id.
        before, key = self.penalty, (id(node), id(value))
        if key not in self._chosen:
            self._chosen[key] = self._best(value, node, config), value
        best, _ = self._chosen[key]
        self.penalty = before + best.penalty
        return best.respelt

    def _best(self, value: Any, union: Node, config: Node) -> _Option:
        """The spelling that loses least, among those that make the union choose the member they are for."""
        options = []
        for member in _listed(union["choices"]):
            self.penalty = 0
            respelt = self.of(value, member, config)
            options.append(_Option(self.penalty, respelt != value, respelt, member))
        options.sort(key=lambda option: (option.penalty, option.is_changed))
        # Inside a record there is no need: that was read back on its way in.
        if config is _NO_CONFIG and _is_choice_of_records(union) and (written := self._writer(value, options)):
            return written
        if any(option.is_changed or option.penalty >= _MISFIT for option in options):
            for option in options:
                with suppress(Exception):
                    alone, together = (self._schema.validate(option.respelt, by) for by in (option.member, union))
                    if type(alone) is type(together) and (is_record(alone) or alone == together):
                        return option
        return options[0]

    def _writer(self, value: Any, options: list[_Option]) -> _Option | None:
        """The one class of a union that writes just this mapping. pydantic would take the first that reads it."""
        found = {}
        for option in options if isinstance(value, dict) else ():
            with suppress(Exception):
                record = self._schema.validate(option.respelt, option.member)
                if not option.penalty and is_record(record) and _could_write(record, value):
                    found[type(record)] = option._replace(respelt=record)
        if len(found) > 1:
            names = " and ".join(kind.__name__ for kind in found)
            raise Ambiguous(f"it fits {names} alike; give each class a `Literal` field that tells them apart")
        return next(iter(found.values()), None)

    def _json(self, value: Any, node: Node, config: Node) -> Any:
        """A `Json[...]` field is stored parsed."""
        with suppress(TypeError, ValueError):
            from_json(value)
            return value
        return to_json(self.of(value, node, config)).decode()

    def _key(self, key: str, node: Node) -> Any:
        """A key that was null or a tuple is stored as its JSON."""
        if node and not self._schema.accepts(key, node):
            with suppress(Exception):
                return self._schema.validate(self.of(json.loads(key), node, _NO_CONFIG), node)
        return key

    def _dataclass(self, value: dict[str, Any], node: Node, config: Node) -> Any:
        """Only an instance can be given its fields that have `init=False`."""
        late = _not_in_init(node)
        if late:
            # A model around it may have written them by its own aliases.
            fields = next(part for part in _nodes(node["schema"]) if part.get("type") == "dataclass-args")
            names = {
                key: name for key, name in self._schema.layout(fields, config).written.items() if name in late
            }
            value = {names.get(key, key): item for key, item in value.items()}
        respelt = self.of({key: item for key, item in value.items() if key not in late}, node["schema"], config)
        if late.isdisjoint(value) or self.penalty >= _MISFIT:
            return respelt
        try:
            instance = self._schema.validate(respelt, node)
        except Exception:
            # The validator of the whole hint fails too, and says where.
            return respelt
        for name in late.intersection(value):
            try:
                item = self._schema.read_field(node["cls"], name, value[name])
            except Exception:
                # Nothing has ever checked such a field against its hint.
                item = getattr(instance, name, value[name])
            object.__setattr__(instance, name, item)
        return instance

    def _row(self, value: dict[str, Any], table: Any) -> dict[str, Any]:
        """It takes whatever it is given, so a column that does not convert stays as it is."""
        row = value.copy()
        for name, field in table.model_fields.items():
            for key in value.keys() & {name, field.alias}:
                with suppress(Exception):
                    row[key] = self._schema.read_field(table, name, value[key])
        self.penalty += len(value.keys() - self._schema.names)
        return row

    def _record(self, value: dict[str, Any], layout: _Layout, config: Node) -> dict[str, Any]:
        respelt, moved, is_by_name = {}, [], layout.is_by_name(value)
        for key, item in value.items():
            is_moved = key in layout.written and (is_by_name or key not in layout.read)
            name = layout.written[key] if is_moved else layout.read.get(key)
            if name is None:
                if not (key in layout.computed and layout.minds_extras):
                    respelt[key] = item
                    self.penalty += key not in layout.computed
                continue
            field, paths = layout.fields[name], layout.paths[name]
            if item is None and self._omits_null_defaults and self._refuses_its_default(field):
                continue
            if is_moved:
                moved.append((paths[0], self.of(item, field["schema"], config)))
            else:
                respelt[key] = self.of(item, field["schema"], config) if [key] in paths else item
        for path, item in sorted(moved, key=lambda move: len(move[0])):
            _put(respelt, path, item)
        return respelt

    def _refuses_its_default(self, field: Node) -> bool:
        return _defaults_to_null(field) and not self._schema.accepts(None, field["schema"])


def _defaults_to_null(field: Node) -> bool:
    return field["schema"].get("default", ...) is None


def _put(mapping: dict[Any, Any], path: Path, item: Any) -> None:
    """What is there already stays. pydantic finds a position in a mapping as it does in a list."""
    key, *rest = path
    there = mapping.setdefault(key, {} if rest else item)
    if rest and isinstance(there, dict):
        mapping[key] = there.copy()
        _put(mapping[key], rest, item)


def _paths(name: str, field: Node, config: Node) -> list[Path]:
    """Where the validator looks for a field, in order."""
    aliases = _aliases(field) if config.get("validate_by_alias", True) else []
    return [*aliases, [name]] if config.get("validate_by_name") or not aliases else aliases


def _aliases(field: Node) -> list[Path]:
    match field.get("validation_alias"):
        case None:
            return []
        case str(alias):
            return [[alias]]
        case [list(), *_] as choices:
            return list(choices)
        case path:
            return [path]


def _fields(node: Node) -> Mapping[str, Node]:
    fields = node["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _not_in_init(dataclass: Node) -> set[str]:
    declared = getattr(dataclass["cls"], "__pydantic_fields__", {})
    names = {name for name, field in declared.items() if field.init is False}
    return names | {field.name for field in dataclasses.fields(dataclass["cls"]) if not field.init}


def _members(node: Node) -> list[Node]:
    """The schemas for the elements of a list. A named tuple has them as its fields or its arguments."""
    named = [node[key] for key in ("fields", "arguments_schema") if isinstance(node.get(key), list)]
    return [each for each in _listed(node.get("items_schema") or next(iter(named), [])) if isinstance(each, dict)]


def _is_choice_of_records(node: Node) -> bool:
    is_smart_union = node.get("type") == "union" and node.get("mode", "smart") == "smart"
    kinds = ("model", "dataclass", "definition-ref")
    members = _listed(node["choices"]) if is_smart_union else []
    return sum(any(part.get("type") in kinds for part in _nodes(member)) for member in members) > 1


def _could_write(record: Any, value: dict[str, Any]) -> bool:
    """No field was left to its default, and none was converted from one stored kind to another."""
    fields = fields_of(record)
    kept = [(item, value[name]) for name, item in fields.items() if name in value and type(item) in KINDS]
    return len(value) >= len(fields) and all(type(item) is type(given) for item, given in kept)


def _needs_respelling(node: Node) -> bool:
    return (
        _is_choice_of_records(node)
        or any(node.get(key) for key in ("validation_alias", "serialization_alias", "computed_fields"))
        or (node.get("type") == "dataclass" and bool(_not_in_init(node)))
        or node.get("type") in ("json", "enum")
        or (node.get("type") == "model" and is_table(node["cls"]))
        or node.get("keys_schema", {}).get("type", "str") not in ("str", "any")
    )


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for key in _PARTS:
        for part in _listed(node.get(key, [])):
            if isinstance(part, dict):
                yield from _nodes(part)


def _listed(parts: Any) -> list[Any]:
    """A schema holds another alone, in a list, by name, or with a label."""
    if isinstance(parts, dict):
        return [parts] if isinstance(parts.get("type") or parts.get("name"), str) else list(parts.values())
    return [part[0] if isinstance(part, tuple) else part for part in parts]

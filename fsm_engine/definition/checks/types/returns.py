"""The shape of a step's result, which is what its return type becomes once it is stored."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping, MutableSequence, Sequence, Set
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import BaseModel, RootModel
from typing_extensions import is_typeddict

from fsm_engine.definition.checks.types.shapes import NULL, Form, Shape, either, lists_every_member, one_of
from fsm_engine.values import admit
from fsm_engine.values.records import config_of, declared_fields

# To a type checker, an int is a float and a datetime is a date.
_STORED_AS: dict[type, tuple[type, ...]] = {
    **{kind: (kind,) for kind in (bool, int, str, Decimal, datetime, timedelta)},
    float: (float, int),
    date: (date, datetime),
    UUID: (str,),
}
_LISTS = (list, tuple, set, frozenset, deque, Sequence, MutableSequence, Set)


class Returns:
    """Whatever it cannot be sure of may be anything."""

    def __init__(self) -> None:
        self._records: dict[type, Shape] = {}

    def shape(self, hint: Any) -> Shape:
        # A hint is the user's own object, and may name a class that exists only for the type checker.
        with suppress(Exception):
            return self._shape(hint)
        return None

    def _shape(self, hint: Any) -> Shape:
        origin, parts = get_origin(hint) or hint, get_args(hint)
        if hint is None or hint is NoneType:
            return (NULL,)
        if origin is Annotated:
            return None if any(map(_changes_the_value, parts[1:])) else self.shape(parts[0])
        if origin in (Union, UnionType):
            return either(map(self.shape, parts))
        if origin is Literal:
            return one_of(admit(list(parts), "a choice"))
        if isinstance(hint, NewType):
            return self.shape(hint.__supertype__)
        if not isinstance(origin, type) or origin is BaseModel:
            return None
        if origin in _STORED_AS:
            return tuple(map(Form, _STORED_AS[origin]))
        if issubclass(origin, Enum):
            return (one_of(admit(list(origin), "a choice")) or None) if lists_every_member(origin) else None
        if origin in _LISTS or (issubclass(origin, tuple) and hasattr(origin, "_fields")):
            elements = [self.shape(each) for each in parts if each is not ...] if origin in _LISTS else []
            return (Form(list, element=either(elements)),)
        if origin in (dict, Mapping):
            return (Form(dict, element=self.shape(parts[1]) if parts else None),)
        if origin not in self._records:
            # Where a class holds itself, the inner one may be anything.
            self._records[origin] = None
            self._records[origin] = self._record(origin)
        return self._records[origin]

    def _record(self, kind: Any) -> Shape:
        if is_typeddict(kind):
            is_open = getattr(kind, "__closed__", None) is False or _has_extra_items(kind)
            return (Form(dict, fields=self._by_hints(kind, kind.__annotations__), is_closed=not is_open),)
        if not (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)) or _is_written_by_own_code(kind):
            return None
        if issubclass(kind, RootModel):
            return self._by_pydantic(kind)["root"]
        if hasattr(kind, "__pydantic_fields__"):
            fields = self._by_pydantic(kind)
        else:
            fields = self._by_hints(kind, [each.name for each in dataclasses.fields(kind)])
        own = Form(dict, fields=fields, is_closed=config_of(kind).get("extra") != "allow")
        # The step may return a subclass, which is stored with its own fields.
        return either([(own,), *map(self.shape, type.__subclasses__(kind))])

    def _by_hints(self, kind: type, names: Iterable[str]) -> dict[str, Shape]:
        hints = {}
        with suppress(Exception):
            hints = get_type_hints(kind, include_extras=True)
        return {name: self.shape(_without_qualifiers(hints.get(name, Any))) for name in names}

    def _by_pydantic(self, kind: Any) -> dict[str, Shape]:
        decorators, is_by_alias = kind.__pydantic_decorators__, config_of(kind).get("serialize_by_alias")
        rewritten = {name for each in decorators.field_serializers.values() for name in each.info.fields}
        fields: dict[str, Shape] = {}
        for name, info in declared_fields(kind).items():
            is_plain = rewritten.isdisjoint((name, "*")) and not any(map(_changes_the_value, info.metadata))
            shape = self.shape(info.annotation) if is_plain else None
            if is_by_alias and shape:
                # Its aliases reach into the dataclasses that it holds.
                shape = tuple(Form(form.kind, form.choices) for form in shape)
            fields[(is_by_alias and info.serialization_alias) or name] = shape
        for name, computed in decorators.computed_fields.items():
            fields[(is_by_alias and computed.info.alias) or name] = None
        return fields


def _changes_the_value(note: object) -> bool:
    """Of a note in `Annotated`. Only a constraint or a description is sure not to."""
    notes = getattr(note, "metadata", [note])
    return any(hasattr(each, "__get_pydantic_core_schema__") for each in notes)


def _is_written_by_own_code(kind: Any) -> bool:
    if issubclass(kind, Mapping | Sequence):
        return True
    own = {name: each for base in kind.__mro__ if base is not BaseModel for name, each in vars(base).items()}
    if not hasattr(kind, "__pydantic_fields__"):
        # Inside a model, a plain dataclass obeys what it has of pydantic's.
        has_hooks = any(type(each).__module__.startswith("pydantic") for each in own.values())
        return has_hooks or "__get_pydantic_core_schema__" in own
    return "__get_pydantic_core_schema__" in own or bool(kind.__pydantic_decorators__.model_serializers)


def _has_extra_items(kind: type) -> bool:
    extra = getattr(kind, "__extra_items__", None)
    is_declared = extra is not None and "NoExtraItems" not in repr(extra)
    return is_declared or config_of(kind).get("extra") == "allow"


def _without_qualifiers(hint: Any) -> Any:
    while getattr(get_origin(hint), "_name", None) in ("Required", "NotRequired", "ReadOnly"):
        [hint] = get_args(hint)
    return hint

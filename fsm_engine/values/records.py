"""Models and dataclasses, and the two ways to make a mapping of one."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, RootModel, TypeAdapter

Form = Callable[[Any], Any]

_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
_COLLECTIONS = (list, tuple, deque, set, frozenset)


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def fields_of(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        # Not by iterating, which a model may redefine.
        declared = type(record).model_fields
        given = {name: item for name, item in vars(record).items() if name in declared}
        return given | (record.model_extra or {})
    names = [field.name for field in dataclasses.fields(record)]
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def is_excluded(record: Any, name: str) -> bool:
    return bool(getattr(getattr(type(record), "__pydantic_fields__", {}).get(name), "exclude", False))


def dumped(record: Any) -> Any:
    """As its own serializers write it."""
    # Python mode keeps Decimals and dates, and does not turn NaN into null. A warning would quote the value.
    return _ANYTHING.dump_python(record, warnings=False)


def held(record: Any) -> Any:
    """As it holds its fields, with the computed ones."""
    if isinstance(record, RootModel):
        return record.root
    computed = type(record).model_computed_fields if isinstance(record, BaseModel) else ()
    fields = {name: item for name, item in fields_of(record).items() if not is_excluded(record, name)}
    return fields | {name: getattr(record, name) for name in computed}


def hides_text(record: Any) -> bool:
    """Its serializers leave out or rewrite some text, as one does that masks a card number."""
    try:
        return not _texts(record) <= _texts(_ANYTHING.dump_python(record, mode="json", warnings=False))
    except Exception:
        return True


def _texts(value: Any) -> set[str]:
    if isinstance(value, str):
        return {"".join(value)}
    if isinstance(value, Iterator):
        raise TypeError("writing it would use it up, or never end")
    value = fields_of(value) if is_record(value) else value
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, _COLLECTIONS) else ()
    return {text for part in parts for text in _texts(part)}

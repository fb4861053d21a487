"""Models and dataclasses."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, TypeAdapter

_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def config_of(kind: type) -> Mapping[str, Any]:
    return kind.model_config if issubclass(kind, BaseModel) else getattr(kind, "__pydantic_config__", {})


def is_table(kind: type) -> bool:
    """A SQLModel with `table=True`, which validates nothing."""
    return bool(config_of(kind).get("table"))


def declared_fields(kind: type) -> dict[str, Any]:
    """pydantic's description of each. A plain dataclass has none."""
    return getattr(kind, "__pydantic_fields__", {})


def fields_of(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        # Not by iterating, which a model may redefine.
        declared = declared_fields(type(record))
        given = {name: item for name, item in vars(record).items() if name in declared}
        return given | (record.model_extra or {})
    names = [field.name for field in dataclasses.fields(record)]
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def dumped(record: Any) -> Any:
    """As its own serializers write it."""
    # Python mode keeps Decimals and dates, and does not turn NaN into null. A warning would quote the value.
    return _ANYTHING.dump_python(record, warnings=False)

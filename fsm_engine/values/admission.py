"""The way in. An object is stored as its class writes it, and is refused if that would lose something."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import RootModel, ValidationError

from fsm_engine.errors import InvalidInput, TooLarge
from fsm_engine.limits import DEFAULT_LIMITS, Limits, show_size
from fsm_engine.values.changes import (
    CHANGED,
    compare_field,
    is_unchanged,
    missing,
    require_loaded,
    require_unchanged,
    show_field,
)
from fsm_engine.values.gate import Gate, OverLimit, Place, Refused
from fsm_engine.values.hints import read_as, read_field
from fsm_engine.values.kinds import Value, show_key
from fsm_engine.values.records import config_of, declared_fields, fields_of, is_record

_INIT_VAR = "a required InitVar is not stored; make it a field, or pass the data through `resources`"
_SEQUENCES = (list, tuple, deque)


def admit(value: object, what: str, limits: Limits = DEFAULT_LIMITS) -> Value:
    """A private, storable copy of `value`, or InvalidInput naming the place inside `what`."""
    return None if value is None else admit_with_size(value, what, limits)[0]


def admit_with_size(value: object, what: str, limits: Limits) -> tuple[Value, int]:
    """With what it counts toward `value_bytes`."""
    gate = _CheckingGate(limits)
    try:
        return gate.admit(value, 0), gate.size
    except Refused as refusal:
        raise InvalidInput(f"{what}{''.join(refusal.place[:8])}: {refusal}") from None
    except OverLimit:
        raise TooLarge(f"{what} is larger than the limit of {show_size(limits.value_bytes)}") from None


class _CheckingGate(Gate):
    def admit_object(self, value: Any, depth: int) -> Value:
        gate = Gate(self.limits, self.size)
        stored = gate.admit_object(value, depth)
        self.size = gate.size
        self._read_back(value, stored, ())
        return stored

    def _read_back(self, given: Any, stored: Value, at: Place) -> None:
        try:
            back = read_as(type(given), stored)
        except Exception as error:
            # No step with its hint will get it. Expressions can still read it, if all of it is there.
            if is_record(given):
                self._require_every_field(given, stored, at)
                _require_invalid_as_given(given, error, at)
        else:
            require_unchanged(given, back, at)

    def _require_every_field(self, record: Any, stored: Value, at: Place) -> None:
        require_loaded(record, at)
        fields = fields_of(record)
        stored = {"root": stored} if isinstance(record, RootModel) else stored
        if type(stored) is not dict:
            raise Refused(CHANGED, at)
        for name, item in fields.items():
            info, place = declared_fields(type(record)).get(name), (*at, show_field(record, name))
            key = (info and config_of(type(record)).get("serialize_by_alias") and info.serialization_alias) or name
            if key in stored:
                self._require_field(record, name, item, stored[key], place)
            elif not (
                info and is_unchanged(item, info.get_default(call_default_factory=True, validated_data=fields))
            ):
                raise missing(record, name, place)

    def _require_field(self, record: Any, name: str, item: Any, stored: Value, at: Place) -> None:
        try:
            self._require_whole(item, stored, at)
        except Refused as refusal:
            # A serializer may write another form that loses nothing.
            try:
                back = read_field(type(record), name, stored)
            except Exception:
                raise refusal from None
            compare_field(type(record), name, item, back, at)

    def _require_whole(self, given: Any, stored: Value, at: Place) -> None:
        if is_record(given):
            self._read_back(given, stored, at)
        elif isinstance(given, Mapping) and type(stored) is dict and len(given) == len(stored):
            for key, item in given.items():
                if (name := Gate(self.limits).key(key, 0)) not in stored:
                    raise Refused(CHANGED, at)
                self._require_whole(item, stored[name], (*at, show_key(name)))
        elif isinstance(given, _SEQUENCES) and type(stored) is list and len(given) == len(stored):
            for position, (item, part) in enumerate(zip(given, stored, strict=True)):
                self._require_whole(item, part, (*at, f"[{position}]"))
        else:
            with suppress(Refused):
                if _CheckingGate(self.limits).admit(given, 0) == stored:
                    return
            raise Refused(CHANGED, at)


def _require_invalid_as_given(record: Any, error: Exception, at: Place) -> None:
    """`error` is what its class raised on reading what would be stored."""
    [key, *_] = (error.errors()[0]["loc"] if isinstance(error, ValidationError) else ()) or [None]
    place = (*at, show_key(key)) if key else at
    if key in getattr(record, "__dataclass_fields__", ()) and key not in fields_of(record):
        raise Refused(_INIT_VAR, place)
    try:
        read_as(type(record), _unfolded(record))
    except Exception:
        return
    raise Refused(CHANGED, place)


def _unfolded(value: Any) -> Any:
    """With a mapping for each record, since pydantic does not look inside an instance."""
    if is_record(value):
        return _unfolded(value.root if isinstance(value, RootModel) else fields_of(value))
    if isinstance(value, Mapping):
        return {key: _unfolded(item) for key, item in value.items()}
    return list(map(_unfolded, value)) if isinstance(value, _SEQUENCES) else value

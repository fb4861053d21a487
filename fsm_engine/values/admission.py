"""The way in. An object is admitted in a form that its own class reads back unchanged, or it is refused."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from fsm_engine.errors import InvalidInput, TooLarge
from fsm_engine.limits import DEFAULT_LIMITS, Limits, show_size
from fsm_engine.values.changes import require_unchanged
from fsm_engine.values.gate import Gate, OverLimit, Refused
from fsm_engine.values.hints import own_hint
from fsm_engine.values.kinds import Value, show_key
from fsm_engine.values.records import Form, dumped, held, hides_text, is_record

_LEFT_OUT = (
    "it is required, and would not be stored, as with exclude=True or an InitVar; "
    "make it an ordinary field, or pass the data through `resources`"
)


def admit(value: object, what: str, limits: Limits = DEFAULT_LIMITS) -> Value:
    """A private, storable copy of `value`, or InvalidInput naming the place inside `what`."""
    return admit_with_size(value, what, limits)[0]


def admit_with_size(value: object, what: str, limits: Limits) -> tuple[Value, int]:
    """With what it counts toward `value_bytes`."""
    gate = _CheckingGate(limits)
    try:
        return gate.admit(value, 0), gate.size
    except Refused as refusal:
        place = "".join(reversed(refusal.path[-8:]))
        raise InvalidInput(f"{what}{place}: {refusal}") from None
    except OverLimit:
        raise TooLarge(f"{what} is larger than the limit of {show_size(limits.value_bytes)}") from None


class _Unreadable(Exception):
    """Its own class refuses what would be stored."""


class _CheckingGate(Gate):
    def admit_object(self, value: Any, depth: int) -> Value:
        try:
            return self._checked(value, depth, dumped)
        except (Refused, _Unreadable) as error:
            fault = error
        if is_record(value) and not hides_text(value):
            with suppress(Refused, _Unreadable):
                return self._checked(value, depth, held)
        if isinstance(fault, Refused):
            raise fault
        # It does not fit its own hints, so a step that has them refuses it. Expressions can still read it.
        return self._in_form(value, depth, dumped)

    def _checked(self, value: Any, depth: int, form: Form) -> Value:
        size = self.size
        try:
            stored = self._in_form(value, depth, form)
            require_unchanged(value, _read_back(type(value), stored))
        except (Refused, _Unreadable):
            self.size = size
            raise
        return stored

    def _in_form(self, value: Any, depth: int, form: Form) -> Value:
        gate = Gate(self.limits, form, self.size)
        stored = gate.admit_object(value, depth)
        self.size = gate.size
        return stored


def _read_back(kind: type, stored: Value) -> Any:
    if not (hint := own_hint(kind)):
        raise _Unreadable
    try:
        return hint.read(stored)
    except ValidationError as error:
        details = error.errors(include_url=False)
        if any(detail["type"] != "missing" for detail in details):
            raise _Unreadable from None
        refusal = Refused(_LEFT_OUT)
        refusal.path = [f"[{key}]" if type(key) is int else show_key(key) for key in reversed(details[0]["loc"])]
        raise refusal from None
    except Exception:
        raise _Unreadable from None

"""Checks on the plain arguments of the engine's calls. Each raises InvalidInput, naming the argument."""

import getpass
import os
import socket
from collections.abc import Mapping
from functools import cache
from typing import TypedDict

from fsm_engine.clock import Micros, span
from fsm_engine.durations import parse_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.text import composed, is_printable, storable, valid_name

_LONGEST_TEXT = 255
_LONGEST_NOTE = 10_000
_MOST_LABELS = 100


class Signature(TypedDict):
    actor: str
    note: str | None


def short_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > _LONGEST_TEXT or not is_printable(value):
        raise InvalidInput(f"{what} must be text of 1 to {_LONGEST_TEXT} printable characters, not {value!r:.60}")
    return "".join(value)


def instance_id(value: object) -> str:
    return composed(short_text(value, "an instance's id"))


def name(value: object, what: str) -> str:
    try:
        return valid_name(short_text(value, what))
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None


def event_key(value: object) -> str | None:
    return None if value is None else short_text(value, "key")


def duration(value: object, what: str) -> Micros:
    try:
        return span(parse_duration(value))
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None


def positive_duration(value: object, what: str) -> Micros:
    if length := duration(value, what):
        return length
    raise InvalidInput(f"{what} must be longer than zero")


def version(value: object) -> int | None:
    if value is not None and type(value) is not int:
        raise InvalidInput(f"expected_version must be a whole number, not {value!r:.60}")
    return value


def whole_number(value: object, what: str) -> int:
    if type(value) is not int or not 0 < value < 2**63:
        raise InvalidInput(f"{what} must be a whole number from 1, not {value!r:.60}")
    return value


def labels(given: object) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > _MOST_LABELS:
        raise InvalidInput(f"labels must be a mapping of at most {_MOST_LABELS} names to text")
    return {short_text(key, "a label's name"): short_text(value, f"labels.{key}") for key, value in given.items()}


def signature(actor: object, note: object) -> Signature:
    """Who is acting, and why."""
    if note is not None and not (isinstance(note, str) and storable(note, _LONGEST_NOTE) == note):
        raise InvalidInput(f"note must be valid text of at most {_LONGEST_NOTE:,} characters, with no NUL")
    if actor is None:
        actor = os.environ.get("FSM_ACTOR") or _user_at_host()
    return {"actor": short_text(actor, "actor"), "note": note}


@cache
def _user_at_host() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container may run under an id that has no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"

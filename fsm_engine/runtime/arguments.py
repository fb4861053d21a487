"""Checks on the plain arguments of the engine's calls. Each raises InvalidInput, naming the argument."""

import getpass
import os
import re
import socket
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from enum import StrEnum
from functools import cache
from itertools import islice
from typing import Any, TypedDict, TypeVar, cast
from uuid import UUID

from fsm_engine.clock import SECOND, Micros, parse_time, span, to_micros
from fsm_engine.definition.ranks import valid_tenant
from fsm_engine.definition.schema_types import MOST_LABELS
from fsm_engine.definition.short_texts import short_text_of
from fsm_engine.durations import parse_duration, parse_rate, show_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import LONGEST_TTL
from fsm_engine.machine.triggers import Fire
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.support.text import (
    brief,
    composed,
    did_you_mean,
    is_printable,
    listing,
    storable,
    tidied,
    valid_name,
)

Parsed = TypeVar("Parsed")

_LONGEST_TEXT = 255
_LONGEST_NOTE = 10_000
_MOST_ROLES = 2_000
_LARGEST_NUMBER = 2**63 - 1
_DAY = 86_400 * SECOND
_DAYS_AGO = {"today": 0, "yesterday": 1}


class Signature(TypedDict):
    actor: str
    note: str | None


def short_text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > _LONGEST_TEXT or not is_printable(value):
        raise InvalidInput(f"{what} must be text of 1 to {_LONGEST_TEXT} printable characters, not {brief(value)}")
    return "".join(value)


def instance_id(value: object, what: str = "an instance's id") -> str:
    return composed(short_text(value, what))


def _parsed(parse: Callable[[Any], Parsed], value: object, what: str) -> Parsed:
    try:
        return parse(value)
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None


def name(value: object, what: str) -> str:
    return _parsed(valid_name, short_text(value, what), what)


def path(value: object, what: str) -> str:
    """Names with slashes between them."""
    if not (isinstance(value, str) and value and is_printable(value)):
        raise InvalidInput(f"{what} must be names with slashes between them, not {brief(value)}")
    return composed(value)


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else name(value, what)


def tenant(value: object, what: str) -> str:
    return _parsed(valid_tenant, value, what)


def identifier(given: object) -> tuple[str, str]:
    """Its name, and its value as it is stored."""
    if not isinstance(given, Mapping) or len(given) != 1:
        raise InvalidInput(f'give one identifier and its value, such as {{"customer": 7}}, not {brief(given)}')
    [(key, value)] = given.items()
    key = name(key, "an identifier's name")
    return key, _parsed(
        lambda each: short_text_of(each, "its value"), str(value) if isinstance(value, UUID) else value, key
    )


def roles(given: object, what: str = "roles") -> frozenset[str]:
    """Text is one role, and not its letters."""
    many = given if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping) else [given]
    found = [] if given is None else list(islice(many, _MOST_ROLES + 1))
    if len(found) > _MOST_ROLES:
        raise InvalidInput(f"{what}: give at most {_MOST_ROLES:,}")
    return frozenset(_parsed(lambda each: short_text_of(each, "a role"), role, what) for role in found)


def ttl_of_send_to(value: object) -> Micros:
    if (ttl := positive_duration(value, "ttl")) > span(LONGEST_TTL):
        raise InvalidInput(f"ttl must be at most {show_duration(LONGEST_TTL)}")
    return ttl


def event_key(value: object) -> str | None:
    return None if value is None else short_text(value, "key")


def duration(value: object, what: str) -> Micros:
    return span(_parsed(parse_duration, value, what))


def positive_duration(value: object, what: str) -> Micros:
    if length := duration(value, what):
        return length
    raise InvalidInput(f"{what} must be longer than zero")


def version(value: object) -> int | None:
    if value is not None and (type(value) not in (int, Sighting) or abs(cast(int, value)) > _LARGEST_NUMBER):
        raise InvalidInput(f"expected_version must be a whole number of 64 bits, not {brief(value)}")
    return cast(int | None, value)


def whole_number(value: object, what: str) -> int:
    if type(value) is not int or not 0 < value <= _LARGEST_NUMBER:
        raise InvalidInput(f"{what} must be a whole number from 1 to {_LARGEST_NUMBER:,}, not {brief(value)}")
    return value


def revision(value: object, what: str) -> int:
    # No revision can be larger than its column.
    return min(whole_number(value, what), 2**31 - 1)


def one_of(choices: type[StrEnum]) -> Callable[[object, str], str]:
    known = [choice.value for choice in choices]

    def read(value: object, what: str) -> str:
        text = value.strip().lower() if isinstance(value, str) else ""
        if text not in known:
            raise InvalidInput(
                f"unknown {what} {brief(value)}; use one of: {listing(known)}{did_you_mean(text, known)}"
            )
        return text

    return read


def moment(value: object, what: str, now: Micros = 0) -> Micros:
    """A date, a time, or a duration that counts back from `now`."""
    text = value.strip() if isinstance(value, str) else ""
    if text.lower() == "now":
        return now
    if text.lower() in _DAYS_AGO:
        return (now // _DAY - _DAYS_AGO[text.lower()]) * _DAY
    if text.isdigit():
        raise InvalidInput(f"{what}: {text!r:.60} could be a date or a duration; write it as 2030-12-31, or as 2h")
    if re.match(r"\d{1,2}[/.-]\d{1,2}[/.-]\d+", text):
        raise InvalidInput(f"{what}: {text!r:.60} could be read day or month first; write it as 2030-12-31")
    try:
        if isinstance(value, date) or re.match(r"\d{4}[-/.T]|\d{8}T", text):
            return to_micros(parse_time(value))
        return now - span(parse_duration(text.removesuffix("ago") or value))
    except ValueError as error:
        raise InvalidInput(f"{what} takes a date such as 2030-12-31, or a duration such as 2h: {error}") from None


def gap_of_rate(rate: object) -> float:
    """The microseconds between two of "40/s", "100/min", "5/10s", or so many a second."""
    count, period = _parsed(parse_rate, rate, "rate")
    return period / count


def labels(given: object, what: str = "labels") -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or len(given) > MOST_LABELS:
        raise InvalidInput(f"{what} must be a mapping of at most {MOST_LABELS} names to text")
    return {short_text(key, "a label's name"): short_text(value, f"labels.{key}") for key, value in given.items()}


def feed_name(given: object) -> str:
    return name(given, "a feed's name")


def record(given: object) -> tuple[str, int] | None:
    if given is None:
        return None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InvalidInput(f"expected must be an instance's id and a version, not {brief(given)}")
    return instance_id(given[0]), whole_number(given[1], "a version")


def names_to_keep(given: object) -> frozenset[str] | None:
    if given is None:
        return None
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InvalidInput(f"keep must be a list of input fields and labels, not {brief(given)}")
    return frozenset(short_text(each, "each name in keep") for each in given)


def signature(actor: object, note: object) -> Signature:
    """Who is acting, and why."""
    if note is not None and not (isinstance(note, str) and storable(note, _LONGEST_NOTE) == note):
        raise InvalidInput(f"note must be valid text of at most {_LONGEST_NOTE:,} characters, with no NUL")
    if actor is None:
        actor = os.environ.get("FSM_ACTOR") or user_at_host()
    # A guard compares the actor, so a space or a way of typing an accent must not make someone else of them.
    return {"actor": tidied(short_text(actor, "actor")), "note": note}


def fire(event: object, data: object, key: object, given_roles: object, actor: object, note: object) -> Fire:
    return Fire(name(event, "event"), data, event_key(key), roles(given_roles), **signature(actor, note))


@cache
def user_at_host() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container may run under an id that has no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"

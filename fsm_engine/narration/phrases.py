"""Counts, times and values in a few words."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from fsm_engine.durations import show_duration
from fsm_engine.models import FinishedStep

_MOST_STEPS = 20
_AGES = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counted_step(step: FinishedStep) -> str:
    return f"{step.step} in {step.state}" + (f" ({step.count:,} times)" if step.count > 1 else "")


def counted_steps(steps: Sequence[FinishedStep]) -> str:
    """Such as "charge in pay, mail in notify/do/send (3 times)"."""
    named = map(counted_step, steps[:_MOST_STEPS])
    return ", ".join(named) + (f" and {len(steps) - _MOST_STEPS:,} more" if len(steps) > _MOST_STEPS else "")


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def length(duration: timedelta) -> str:
    seconds = max(duration.total_seconds(), 0)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{round(seconds, 1):g}s" if seconds < 60 else show_duration(timedelta(seconds=round(seconds)))


def rough_length(duration: timedelta) -> str:
    """In its largest unit alone, such as 1.6d."""
    seconds = duration.total_seconds()
    for unit, size in _AGES.items():
        if seconds >= size:
            return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g}{unit}"
    return length(duration)


def age(time: datetime, now: datetime) -> str:
    seconds = int((now - time).total_seconds())
    return next((f"{seconds // size}{unit} ago" for unit, size in _AGES.items() if seconds >= size), "now")


def value(data: Any, longest: int = 200, *, indent: int | None = None, rest_in: str = "") -> str:
    text = json.dumps(to_jsonable_python(data), ensure_ascii=False, indent=indent)
    if len(text) > longest:
        return (
            f"{text[:longest]}... ({counted(len(text) - longest, 'more character')}{rest_in and f' in {rest_in}'})"
        )
    return text

"""Small things in words: statuses, times, values."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import to_jsonable_python
from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.durations import show_duration
from fsm_engine.models import Instance, Status

COLOURS = {
    Status.STARTED: "cyan",
    Status.RUNNING: "cyan",
    Status.PAUSED: "yellow",
    Status.ERROR: "red",
    Status.COMPLETED: "green",
    Status.CANCELLED: "magenta",
}
_AGES = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def status(instance: Instance) -> Text:
    return status_because(instance.status, instance.error.type if instance.error else instance.reason)


def status_because(status: Status, why: str | None) -> Text:
    return Text(safe(f"{status} ({why})" if why else status), COLOURS[status])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def length(duration: timedelta) -> str:
    seconds = max(duration.total_seconds(), 0)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    return f"{round(seconds, 1):g}s" if seconds < 60 else show_duration(timedelta(seconds=round(seconds)))


def age(time: datetime) -> str:
    seconds = int((datetime.now(UTC) - time).total_seconds())
    return next((f"{seconds // size}{unit} ago" for unit, size in _AGES.items() if seconds >= size), "now")


def value(data: Any, longest: int = 200) -> str:
    text = json.dumps(to_jsonable_python(data), ensure_ascii=False)
    if len(text) > longest:
        text = f"{text[:longest]}... ({len(text) - longest:,} more characters in --json)"
    return safe(text)

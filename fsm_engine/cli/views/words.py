"""Small things in words: statuses and values."""

from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.models import Instance, Status
from fsm_engine.narration import phrases

COLOURS = {
    Status.STARTED: "cyan",
    Status.RUNNING: "cyan",
    Status.PAUSED: "yellow",
    Status.ERROR: "red",
    Status.COMPLETED: "green",
    Status.CANCELLED: "magenta",
}


def status(instance: Instance) -> Text:
    error = instance.error and "undo failed: " * instance.undo_failed + instance.error.type
    return status_because(instance.status, "erased" if instance.erased_at else error or instance.reason)


def status_because(status: Status, why: str | None) -> Text:
    return Text(safe(f"{status} ({why})" if why else status), COLOURS[status])


def value(data: Any, longest: int = 200) -> str:
    return safe(phrases.value(data, longest, rest_in="--json"))

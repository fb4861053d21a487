"""Human tasks: many, one to a line, or one in full."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from rich.text import Text

from fsm_engine.cli.output import safe, say_columns
from fsm_engine.cli.views.layout import beside_margin, heading
from fsm_engine.models import OpenTask
from fsm_engine.narration import approvals, phrases


def say_tasks(tasks: Iterable[OpenTask], now: datetime) -> None:
    say_columns(("ID", "PROCESS", "DUE (UTC)", "APPROVALS", "TITLE"), (_row(task, now) for task in tasks))


def _row(task: OpenTask, now: datetime) -> list[Text | str]:
    so_far = "; ".join(approvals.so_far(task))
    return [safe(task.instance_id), safe(task.process), _due(task, now), safe(so_far), safe(task.title)]


def in_full(task: OpenTask, now: datetime) -> Iterator[Text]:
    facts = {
        "title": [Text(safe(task.title))],
        "roles": [Text(safe(" or ".join(task.roles) or "anyone may decide"))],
        "due": [_due(task, now, " UTC")] if task.due else [],
        "so far": [Text(safe(each)) for each in approvals.so_far(task)],
    }
    yield from heading("Task")
    yield from beside_margin((f"  {name:<9}", lines) for name, lines in facts.items())


def _due(task: OpenTask, now: datetime, zone: str = "") -> Text:
    if task.due is None:
        return Text()
    when = phrases.moment(task.due) + zone
    return Text(f"{when} overdue", "red") if task.due <= now else Text(when)

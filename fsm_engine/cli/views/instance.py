"""One instance: in brief after a command, and in full."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines, say, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import suggestions, words
from fsm_engine.cli.views.alerts import described
from fsm_engine.cli.views.layout import beside_margin, heading
from fsm_engine.cli.views.timeline import timeline
from fsm_engine.models import Alert, ErrorInfo, Instance

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def say_in_brief(engine: Engine, target: Target, instance: Instance, *, as_json: bool) -> None:
    if as_json:
        say_json(instance)
        return
    error = [Text(line, "red") for line in safe_lines(instance.error.message)] if instance.error else []
    say(_headline(instance), *error, *suggestions.section(suggestions.for_instance(engine, target, instance)))


def say_in_full(engine: Engine, target: Target, instance: Instance, *, as_json: bool) -> None:
    # A worker may have moved it on since it was read.
    history = [record for record in engine.history(instance.id) if record.version <= instance.version]
    checkpoints = engine.checkpoints(instance.id)
    alerts = engine.alerts(instance=instance.id)
    if as_json:
        say_json({**dict(instance), "history": history, "checkpoints": checkpoints, "alerts": alerts})
        return
    say(
        _headline(instance),
        *beside_margin((f"  {name:<9}", lines) for name, lines in _facts(instance).items()),
        *heading("Timeline"),
        *timeline(history, checkpoints),
        *(_exception(instance.error) if instance.error else ()),
        *(_alerts(alerts) if alerts else ()),
        *suggestions.section(suggestions.for_instance(engine, target, instance)),
    )


def _headline(instance: Instance) -> Text:
    where = f" in {safe(instance.state)}, version {instance.version}"
    return Text.assemble((safe(instance.id), "bold"), ": ", words.status(instance), where)


def _facts(instance: Instance) -> dict[str, list[Text]]:
    return {
        "process": [Text(f"{safe(instance.process)}, revision {instance.revision}")],
        "wakes": [Text(f"{words.moment(instance.wake_at)} UTC")] if instance.wake_at else [],
        "labels": [Text(safe(f"{name}={value}")) for name, value in instance.labels.items()],
        "input": _fields(instance.input),
        "vars": _fields(instance.vars),
        "output": _fields(instance.output),
    }


def _fields(data: Any) -> list[Text]:
    if isinstance(data, dict):
        return [Text(f"{safe(name)}: {words.value(value, 1000)}") for name, value in data.items()]
    return [] if data is None else [Text(words.value(data, 1000))]


def _alerts(alerts: Sequence[Alert]) -> Iterator[Text]:
    yield from heading("Open alerts")
    for alert in alerts:
        line = f"{alert.kind} since {words.moment(alert.since)} UTC: {described(alert)}"
        yield from beside_margin([(f"  alert {alert.id}  ", [Text(safe(line), "yellow")])])


def _exception(error: ErrorInfo) -> Iterator[Text]:
    yield from heading("Error")
    summary = [Text(line, "red") for line in safe_lines(f"{error.type}: {error.message}")]
    yield from beside_margin([("  ", summary)])
    if error.traceback:
        yield Text()
        yield from (Text(f"  {line}", "dim") for line in safe_lines(error.traceback))

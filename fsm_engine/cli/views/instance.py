"""One instance: in brief after a command, and in full."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines, say, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import tree_under
from fsm_engine.cli.views import remedies, suggestions, words
from fsm_engine.cli.views.alerts import described
from fsm_engine.cli.views.layout import beside_margin, heading
from fsm_engine.cli.views.timeline import timeline
from fsm_engine.cli.views.tree import progress_line, tree_lines
from fsm_engine.models import Alert, ErrorInfo, Instance
from fsm_engine.narration import phrases

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def say_in_brief(engine: Engine, target: Target, instance: Instance, *, as_json: bool) -> None:
    if as_json:
        say_json(instance)
        return
    error = [Text(line, "red") for line in safe_lines(instance.error.message)] if instance.error else []
    progress = [progress_line(instance.branches)] if instance.branches else []
    commands = suggestions.for_instance(engine, target, instance)
    say(_headline(instance), *progress, *error, *_outdated(engine, instance), *suggestions.section(commands))


def say_in_full(engine: Engine, target: Target, instance: Instance, *, as_json: bool) -> None:
    # A worker may have moved it on since it was read.
    history = [record for record in engine.history(instance.id) if record.version <= instance.version]
    checkpoints = engine.checkpoints(instance.id)
    alerts = engine.alerts(instance=instance.id)
    tree = tree_under(engine, instance, history)
    if as_json:
        more = {"history": history, "checkpoints": checkpoints, "alerts": alerts}
        say_json({**dict(instance), **more, **({"tree": tree} if tree else {})})
        return
    say(
        _headline(instance),
        *beside_margin((f"  {name:<9}", lines) for name, lines in _facts(instance).items()),
        *heading("Timeline"),
        *timeline(history, checkpoints, target.command_line("audit", instance.id)),
        *([*heading("Branches"), *tree_lines(target, instance.id, tree)] if tree else ()),
        *(_exception(instance.error) if instance.error else ()),
        *_outdated(engine, instance, "  "),
        *(_alerts(alerts) if alerts else ()),
        *suggestions.section(suggestions.for_instance(engine, target, instance)),
    )


def _outdated(engine: Engine, instance: Instance, margin: str = "") -> list[Text]:
    why = remedies.why_outdated(engine, instance)
    return [Text(margin + safe(why), "yellow")] if why else []


def _headline(instance: Instance) -> Text:
    where = f" in {safe(instance.state)}, version {instance.version}"
    return Text.assemble((safe(instance.id), "bold"), ": ", words.status(instance), where)


def _facts(instance: Instance) -> dict[str, list[Text]]:
    return {
        "process": [Text(f"{safe(instance.process)}, revision {instance.revision}")],
        **_origin(instance),
        "wakes": [Text(f"{phrases.moment(instance.wake_at)} UTC")] if instance.wake_at else [],
        "labels": [Text(safe(f"{name}={value}")) for name, value in instance.labels.items()],
        "input": _fields(instance.input),
        "vars": _fields(instance.vars),
        "output": _fields(instance.output),
    }


def _origin(instance: Instance) -> dict[str, list[Text]]:
    if instance.parent_id is None:
        return {}
    item = [] if instance.index is None else [Text(f"[{instance.index}] {words.value(instance.item, 1000)}")]
    return {
        "parent": [Text(safe(f"{instance.parent_id}, which started it in {instance.parent_state}"))],
        "branch": [] if instance.branch is None else [Text(safe(instance.branch))],
        "item": item,
    }


def _fields(data: Any) -> list[Text]:
    if isinstance(data, dict):
        return [Text(f"{safe(name)}: {words.value(value, 1000)}") for name, value in data.items()]
    return [] if data is None else [Text(words.value(data, 1000))]


def _alerts(alerts: Sequence[Alert]) -> Iterator[Text]:
    yield from heading("Open alerts")
    for alert in alerts:
        line = f"{alert.kind} since {phrases.moment(alert.since)} UTC: {described(alert)}"
        yield from beside_margin([(f"  alert {alert.id}  ", [Text(safe(line), "yellow")])])


def _exception(error: ErrorInfo) -> Iterator[Text]:
    yield from heading("Error")
    summary = [Text(line, "red") for line in safe_lines(f"{error.type}: {error.message}")]
    yield from beside_margin([("  ", summary)])
    if error.traceback:
        yield Text()
        yield from (Text(f"  {line}", "dim") for line in safe_lines(error.traceback))

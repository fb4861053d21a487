"""One instance: in brief after a command, and in full."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines, say, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import tree_under
from fsm_engine.cli.views import remedies, suggestions, tasks, words
from fsm_engine.cli.views.alerts import advice, described
from fsm_engine.cli.views.layout import beside_margin, heading
from fsm_engine.cli.views.timeline import timeline
from fsm_engine.cli.views.tree import progress_line, tree_lines
from fsm_engine.models import (
    ERASED,
    FINISHED,
    Alert,
    ErrorInfo,
    Instance,
    NextActions,
    SavedProgress,
    WaitKind,
)
from fsm_engine.narration import phrases
from fsm_engine.narration.progress import bar_of
from fsm_engine.narration.waits import BESIDE_THE_STATUS, is_for_external_worker

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_LATEST_RECORDS = 30
_BAR_CELLS = 20
_USUAL_PRIORITY = Instance.model_fields["priority"].default


def say_in_brief(
    engine: Engine, target: Target, instance: Instance, *, as_json: bool, news: Sequence[Text] = ()
) -> None:
    """`news` is what the command has to tell beyond where the instance now stands."""
    if as_json:
        say_json(instance)
        return
    suggested = suggestions.for_instance(engine, target, instance)
    if suggested.next_actions and suggested.next_actions.version != instance.version:
        # A worker has moved it on already, and the advice must fit what is said above it.
        instance = engine.get(instance.id)
        suggested = suggestions.for_instance(engine, target, instance)
    error = [Text(line, "red") for line in safe_lines(instance.error.message)] if instance.error else []
    progress = [progress_line(instance.branches)] if instance.branches else []
    say(
        _headline(instance),
        *progress,
        *error,
        *_outdated(engine, instance),
        *news,
        *([Text(safe(f"task: {suggested.task.title}"))] if suggested.task else ()),
        *_waits(suggested.next_actions, (*BESIDE_THE_STATUS, WaitKind.POOL)),
        *suggestions.section(suggested.commands),
    )


def say_in_full(
    engine: Engine, target: Target, instance: Instance, *, as_json: bool, whole_timeline: bool = False
) -> None:
    from fsm_engine import admin

    alerts = engine.alerts(instance=instance.id)
    tree = tree_under(engine, instance)
    suggested = suggestions.for_instance(engine, target, instance)
    refusals = [each for each in engine.refusals(instance.id) if each.version <= instance.version]
    if as_json:
        # A worker may have moved it on since it was read.
        history = [record for record in engine.history(instance.id) if record.version <= instance.version]
        more: dict[str, Any] = {
            "history": history,
            "checkpoints": engine.checkpoints(instance.id),
            "alerts": alerts,
        }
        more |= {"refusals": refusals, "task": suggested.task}
        say_json(
            {**dict(instance), **more, "next_actions": suggested.next_actions, **({"tree": tree} if tree else {})}
        )
        return
    most = None if whole_timeline else _LATEST_RECORDS
    records, results = admin.instances.latest_history(engine, instance, most)
    waits = [*_waits(suggested.next_actions, set(WaitKind) - {WaitKind.PERSON})]
    saved = suggested.next_actions.progress if suggested.next_actions else None
    say(
        _headline(instance),
        *beside_margin((f"  {name:<9}", lines) for name, lines in _facts(instance, saved).items()),
        *heading("Timeline"),
        *timeline(records, results, refusals, most, target.command_line("show", instance.id, options="--all")),
        *([*heading("Branches"), *tree_lines(target, instance.id, tree)] if tree else ()),
        *(_exception(instance.error, is_of_undo=instance.undo_failed) if instance.error else ()),
        *_outdated(engine, instance, "  "),
        *_question(suggested.next_actions),
        *(tasks.in_full(suggested.task, admin.context.now(engine)) if suggested.task else ()),
        *(_alerts(alerts) if alerts else ()),
        *([*heading("What it waits for"), *beside_margin([("  ", waits)])] if waits else ()),
        *suggestions.section(suggested.commands),
    )


def _waits(found: NextActions | None, kinds: Container[WaitKind]) -> Iterator[Text]:
    for wait in found.waits_for if found else []:
        # Its status would let one think that any worker will do.
        if wait.kind in kinds or is_for_external_worker(wait):
            yield Text(safe(wait.text), "yellow" if wait.kind in BESIDE_THE_STATUS else "")


def _question(found: NextActions | None) -> Iterator[Text]:
    """What to ask the other side about."""
    for wait in found.waits_for if found else []:
        if wait.args is not None:
            facts = {
                "key": [Text(safe(wait.idempotency_key))],
                "began": [Text(f"{phrases.moment(wait.at)} UTC")] if wait.at else [],
                "args": _fields(wait.args),
                "forced": [
                    Text(safe(f"already run again by {each.actor} at {phrases.moment(each.at)} UTC"), "red")
                    for each in wait.forced
                ],
            }
            yield from heading(f"Did {safe(wait.name)} happen?")
            yield from beside_margin((f"  {name:<9}", lines) for name, lines in facts.items())


def _outdated(engine: Engine, instance: Instance, margin: str = "") -> list[Text]:
    why = remedies.why_outdated(engine, instance)
    return [Text(margin + safe(why), "yellow")] if why else []


def _headline(instance: Instance) -> Text:
    where = f" in {safe(instance.state)}, version {instance.version}"
    return Text.assemble((safe(instance.id), "bold"), ": ", words.status(instance), where)


def _facts(instance: Instance, saved: SavedProgress | None) -> dict[str, list[Text]]:
    has_ended = instance.status in FINISHED
    return {
        "process": [Text(f"{safe(instance.process)}, revision {instance.revision}")],
        **_origin(instance),
        "erased": _erasure(instance),
        "tenant": [] if instance.tenant is None else [Text(safe(instance.tenant))],
        "priority": [] if instance.priority == _USUAL_PRIORITY else [Text(str(instance.priority))],
        "progress": [*_progress(saved)] if saved else [],
        "wakes": [Text(f"{phrases.moment(instance.wake_at)} UTC")] if instance.wake_at else [],
        "held" if has_ended else "holds": _pairs(instance.identifiers),
        "labels": _pairs(instance.labels),
        "input": _fields(instance.input),
        "vars": _fields(instance.vars),
        "output": _fields(instance.output),
    }


def _erasure(instance: Instance) -> list[Text]:
    if instance.erased_at is None:
        return []
    rest = "only the values below were kept" if instance.input or instance.labels else "no value was kept"
    return [Text(f"{phrases.moment(instance.erased_at)} UTC; {rest}")]


def _pairs(named: dict[str, str]) -> list[Text]:
    return [Text(safe(f"{name}={value}")) for name, value in named.items()]


def _progress(saved: SavedProgress) -> Iterator[Text]:
    if bar := bar_of(saved.value):
        full = bar.percent * _BAR_CELLS // 100
        yield Text.assemble("[", ("#" * full, "cyan"), ("-" * (_BAR_CELLS - full), "dim"), f"] {bar.text}")
    if not bar or bar.rest:
        yield Text(words.value(bar.rest if bar else saved.value, 1000))
    yield Text(f"saved at {phrases.moment(saved.at)} UTC", "dim")


def _origin(instance: Instance) -> dict[str, list[Text]]:
    if instance.parent_id is None:
        return {}
    value = ERASED if instance.erased_at else words.value(instance.item, 1000)
    item = [] if instance.index is None else [Text(f"[{instance.index}] {value}")]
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
        lines = [Text(safe(line), "yellow"), *map(Text, advice(alert))]
        yield from beside_margin([(f"  alert {alert.id}  ", lines)])


def _exception(error: ErrorInfo, *, is_of_undo: bool) -> Iterator[Text]:
    yield from heading("Error in an undo" if is_of_undo else "Error")
    summary = [Text(line, "red") for line in safe_lines(f"{error.type}: {error.message}")]
    yield from beside_margin([("  ", summary)])
    if error.traceback:
        yield Text()
        yield from (Text(f"  {line}", "dim") for line in safe_lines(error.traceback))

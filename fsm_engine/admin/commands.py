"""Commands that tell more of what they did than the engine's public ones, and dry runs on one instance."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fsm_engine.admin.selections import select
from fsm_engine.durations import Duration
from fsm_engine.engine import Engine
from fsm_engine.errors import VersionConflict
from fsm_engine.machine.commands.cancel import is_in_doubt
from fsm_engine.machine.events.fire_and_send import NoSuchTask as NoSuchTask
from fsm_engine.machine.shown import shown
from fsm_engine.machine.triggers import Cancel, Start
from fsm_engine.models import BulkResult, Instance
from fsm_engine.queries.selection import Selection
from fsm_engine.runtime import arguments, starts
from fsm_engine.runtime.arguments import signature


class Fired(NamedTuple):
    instance: Instance
    fate: Literal["applied", "duplicate", "lost"]
    """An event whose row fails is lost."""
    given: int
    needed: int
    """How many people have given it to a task, and how many must. With no task, both are 1."""


def start(
    engine: Engine,
    process: str,
    *,
    input: Any = None,
    id: str | None = None,
    labels: Mapping[str, str] | None = None,
    state: str | None = None,
    vars: Mapping[str, Any] | None = None,
    force: bool = False,
    actor: str | None = None,
    note: str | None = None,
) -> starts.Started:
    """As `Engine.start`, and it also tells whether the instance is new."""
    return engine._start(process, input, id, labels, state, vars, force, actor, note)


def start_all(
    engine: Engine,
    process: str,
    requests: Sequence[starts.Request],
    progress: Callable[[int], object],
    *,
    actor: str | None,
    note: str | None,
) -> starts.Started:
    """As `Engine.start_many`, and it also tells how many are new."""
    return starts.start_all(engine._catalog, process, requests, Start(**signature(actor, note)), progress)


def fire(
    engine: Engine,
    id: str,
    event: str,
    data: Any,
    *,
    key: str | None = None,
    wait: Duration = 0,
    expected_version: int | None,
    actor: str | None,
    roles: Collection[str] = (),
    note: str | None,
    only_for_a_task: bool = False,
) -> Fired:
    """As `Engine.fire`, and it also tells what became of the event.

    With `only_for_a_task`, an event that no open task covers raises NoSuchTask.
    """
    trigger = arguments.fire(event, data, key, roles, actor, note)
    trigger.only_for_a_task = only_for_a_task
    decision = engine._fire(id, trigger, wait, expected_version)
    if not decision.has_taken_event:
        return Fired(shown(decision.after), "lost" if decision.records else "duplicate", 1, 1)
    details = (record.detail for each in decision.with_others() for record in each.records)
    counts = (
        (len(each["approval"]["actors"]), each["approval"]["needed"]) for each in details if "approval" in each
    )
    return Fired(shown(decision.after), "applied", *next(counts, (1, 1)))


def cancel(
    engine: Engine,
    id: str,
    *,
    undo: bool,
    force: bool,
    expected_version: int | None,
    actor: str | None,
    note: str | None,
) -> tuple[Instance, bool]:
    """As `Engine.cancel`, and it also tells whether that has met a step which may have happened."""
    decision = engine._decide(id, Cancel(undo, force, **signature(actor, note)), expected_version)
    return shown(decision.after), bool(decision.records) and is_in_doubt(decision.before)


def change_revision(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """Of one instance, root or branch."""
    return _of_one(engine, id, expected_version, lambda one: one.change_revision(**options))


def try_cancel(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """A dry run for one instance, root or branch."""
    return _of_one(engine, id, expected_version, lambda one: one.cancel(dry_run=True, **options))


def try_erase(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """Likewise."""
    return _of_one(engine, id, expected_version, lambda one: one.erase(dry_run=True, **options))


def _of_one(
    engine: Engine, id: str, expected_version: int | None, command: Callable[[Selection], BulkResult]
) -> BulkResult:
    result = command(select(engine, id=engine.get(id).id)._narrowed(version=arguments.version(expected_version)))
    if not result.matched:
        raise VersionConflict(f"{id!r} is at version {engine.get(id).version}, not {expected_version}")
    return result

"""Which steps this process has the code for, and who would miss the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fsm_engine.cli.output import safe, say_aside
from fsm_engine.cli.target import Target, telling_of_new_databases
from fsm_engine.cli.user_app import import_engine
from fsm_engine.errors import NotFound, Problem, StorageError

if TYPE_CHECKING:
    from fsm_engine.definition.loading.loader import Findings
    from fsm_engine.engine import Engine


def missing_steps(engine: Engine, process: str) -> dict[str, str]:
    """By state, those in branches included."""
    from fsm_engine import admin
    from fsm_engine.definition.branches import nested

    definition = engine.definition(process)
    present = admin.processes.steps_with_code(engine, definition.name)
    return {
        name: state.run
        for table in nested(definition)
        for name, state in table.states.items()
        if state.run and not state.external and state.run not in present
    }


def stranded_by_files(target: Target, findings: Findings, *, is_whole: bool) -> list[Problem]:
    """One file speaks for its own process alone. A folder speaks for all, so one that it lacks is gone."""
    from fsm_engine import admin

    code = {process.definition.name: process.functions for process in findings.processes}
    try:
        with target.open() as engine:
            return admin.processes.stranded_by(engine, code, None if is_whole else code)
    except StorageError as error:
        if target.db:
            return [Problem(message=f"cannot look for live instances: {error}")]
        # The variable may well be set before there is a database.
        say_aside(safe(f"live instances are not checked: {error}"))
        return []


def stranded_by_app(app: str) -> list[Problem]:
    from fsm_engine import admin

    with telling_of_new_databases():
        return admin.processes.stranded_by_own_code(import_engine(app))


def refuse_without_steps(engine: Engine, target: Target, process: str) -> None:
    if not missing_steps(engine, process):
        return
    place = target.app or (target.folder if target.has_definitions else None)
    cause = f"{place} lacks the steps of {process!r}" if place else "there is no ./definitions folder"
    raise NotFound(
        f"{cause}, so nothing was started; pass --definitions PATH or --app MODULE:NAME,"
        " or use `start` to leave the steps to a worker"
    )

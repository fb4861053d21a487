"""Which steps this process has the code for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.errors import NotFound

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def missing_steps(engine: Engine, process: str) -> dict[str, str]:
    """By state, those in branches included."""
    from fsm_engine.definition.branches import nested

    definition = engine.definition(process)
    present = engine._catalog.functions_of(definition.name)
    return {
        name: state.run
        for table in nested(definition)
        for name, state in table.states.items()
        if state.run and state.run not in present
    }


def refuse_without_steps(engine: Engine, target: Target, process: str) -> None:
    if not missing_steps(engine, process):
        return
    place = target.app or (target.folder if target.has_definitions else None)
    cause = f"{place} lacks the steps of {process!r}" if place else "there is no ./definitions folder"
    raise NotFound(
        f"{cause}, so nothing was started; pass --definitions PATH or --app MODULE:NAME,"
        " or use `start` to leave the steps to a worker"
    )

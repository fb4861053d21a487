"""Telling a misspelt filter from one that matches nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fsm_engine.errors import NotFound
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def refuse_unknown(engine: Engine, process: str | None, *states: str | None) -> None:
    """For when nothing matched. Raises NotFound if no stored process has one of the names."""
    from fsm_engine.definition.branches import nested

    processes = engine.processes()
    if process is not None and composed(process) not in processes:
        hint = did_you_mean(process, processes) or f"; the processes are: {listing(processes)}"
        raise NotFound(f"there is no process {process!r}{hint}")
    for state in filter(None, states):
        definitions = map(engine.definition, [process] if process else processes)
        known = {name for definition in definitions for table in nested(definition) for name in table.states}
        # An older revision may have states that the newest lacks.
        if composed(state) not in known and not engine.audit(process=process, to_state=state):
            hint = did_you_mean(state, known) or f"; the states are: {listing(sorted(known))}"
            owner = f"{process!r} has no" if process else "no process has a"
            raise NotFound(f"{owner} state {state!r}{hint}")


def refuse_misspelt_error(engine: Engine, error: str) -> None:
    """Any name may be an error's, and one that is cured matches nothing, so only a near miss is refused."""
    present = {group.error for group in engine.instances(status="error", branches=True).groups() if group.error}
    if error not in present and (hint := did_you_mean(error, present)):
        raise NotFound(f"no instance has the error {error!r}{hint}")

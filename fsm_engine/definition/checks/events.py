"""The check that each declared event is taken by a row: of the process, a branch, or a process that it calls."""

from fsm_engine.definition.checks.processes import Processes
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.support.text import did_you_mean


def check(root: Subject, processes: Processes) -> None:
    tables = _listeners(root, processes) if root.definition.events else None
    if tables is None:
        return
    handled = {event for table in tables for event in table.definition.on}
    handled.update(event for table in tables for state in table.states.values() for event in state.on)
    for event in root.definition.events:
        if event not in handled and not any(event in table.damage.words for table in tables):
            hint = did_you_mean(event, handled) if root.gives_hints() else ""
            root.warn(("events", event), f"no row takes the event {event!r}{hint}")


def _listeners(root: Subject, processes: Processes) -> list[Subject] | None:
    """None if a called process is not in the load, for it may take any event."""
    tables, seen = list(root.tree()), {root.definition.name}
    for table in tables:
        for state in table.states.values():
            if state.call and not state.detach and state.call not in seen:
                if state.call not in processes.loaded:
                    return None
                seen.add(state.call)
                tables.extend(processes.loaded[state.call].tree())
    return tables

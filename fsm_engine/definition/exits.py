"""A definition flattened to its table: every way out of every state, in the order it is tried."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import Definition, Row, State

Kind = Literal["next", "on", "after", "catch", "deadline"]


class Exit(Struct, frozen=True, gc=False):
    state: str
    kind: Kind
    key: str
    """The event, the error's name, or the timer's position."""
    row: Row
    path: Path
    """Where the row is written."""


def exits_by_state(definition: Definition) -> dict[str, list[Exit]]:
    shared: dict[str, list[Exit]] = {name: [] for name, state in definition.states.items() if not state.end}
    for event, rows in definition.on.items():
        for position, row in enumerate(rows):
            path = ("on", event, position)
            for name in shared.keys() & row.from_ if row.from_ else shared:
                shared[name].append(Exit(name, "on", event, row, path))
    return {
        name: list(_exits(definition, name, state, shared.get(name, [])))
        for name, state in definition.states.items()
    }


def _exits(definition: Definition, name: str, state: State, shared: list[Exit]) -> Iterator[Exit]:
    here = ("states", name)
    for position, row in enumerate(state.next or ()):
        yield Exit(name, "next", "", row, (*here, "next", position))
    by_key: dict[Kind, Mapping[str, list[Row]]] = {"catch": state.catch, "on": state.on}
    for kind, table in by_key.items():
        for key, rows in table.items():
            for position, row in enumerate(rows):
                yield Exit(name, kind, key, row, (*here, kind, key, position))
    yield from shared
    for position, timer in enumerate(state.after):
        yield Exit(name, "after", str(position), timer, (*here, "after", position))
    if definition.deadline and definition.deadline.to and not state.end:
        yield Exit(name, "deadline", "", Row(to=definition.deadline.to), ("deadline",))


def rows_by_trigger(exits: Iterable[Exit]) -> dict[tuple[Kind, str], list[Exit]]:
    rows: dict[tuple[Kind, str], list[Exit]] = {}
    for exit in exits:
        rows.setdefault((exit.kind, exit.key), []).append(exit)
    return rows


def reachable(exits: Mapping[str, list[Exit]], starts: Iterable[str]) -> set[str]:
    """The states that can be reached from `starts`, those included, whatever the guards say."""
    found = {name for name in starts if name in exits}
    frontier = list(found)
    while frontier:
        for exit in exits[frontier.pop()]:
            if exit.row.to and exit.row.to in exits and exit.row.to not in found:
                found.add(exit.row.to)
                frontier.append(exit.row.to)
    return found

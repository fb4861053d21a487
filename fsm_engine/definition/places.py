"""The states of a process and of its branches, by the names that an invariant may give them."""

from collections.abc import Iterator
from typing import NamedTuple

from fsm_engine.definition.branches import as_definition, declared
from fsm_engine.definition.schema import Definition, State

Place = tuple[str | None, str]
"""The path of a table and a state in it, as an instance has them."""


class Placed(NamedTuple):
    place: Place
    label: str
    """As `fsm table` shows it, such as `review/legal/sign`."""
    name: str | None
    """None for a `do` that is just work, since its author gave it no name."""
    state: State
    is_merged: bool = False
    """It has this name only since a change of revision merged it into another state."""


def places(definition: Definition, path: str | None = None, prefix: str = "") -> Iterator[Placed]:
    for name in definition.states:
        yield from _with_branches(definition, Placed((path, name), prefix + name, name, definition.states[name]))


def _with_branches(definition: Definition, placed: Placed) -> Iterator[Placed]:
    yield placed
    path, state = placed.place
    for name, branch in declared(placed.state).items():
        table, label = as_definition(definition, state, name), f"{placed.label}/{name}"
        inner = "/".join(filter(None, (path, state, name)))
        if branch.states is None:
            given = name if placed.state.parallel else None
            yield from _with_branches(
                table, Placed((inner, table.initial), label, given, table.states[table.initial])
            )
        else:
            yield from places(table, inner, f"{label}/")


def named(among: list[Placed], name: str) -> list[Placed]:
    return [each for each in among if name in (each.name, each.label)]


def within(among: list[Placed], name: str) -> list[Placed]:
    """The states that have this name, or are in the branches of one that has."""
    prefixes = tuple(f"{each.label}/" for each in named(among, name))
    return [each for each in among if f"{each.label}/".startswith(prefixes)]


def steps_within(among: list[Placed], name: str) -> list[Placed]:
    """A call counts as a step with no undo."""
    return [each for each in within(among, name) if each.state.run or each.state.call]

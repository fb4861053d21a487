"""What is worth a warning in any table: a wait that nothing can end, and a join that can never be met."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fsm_engine.definition.branches import as_definition, declared
from fsm_engine.definition.exits import Exit, exits_by_state, reachable, rows_by_trigger
from fsm_engine.definition.expressions.templates import parse
from fsm_engine.definition.places import Place
from fsm_engine.definition.schema import Definition, State
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.limits import Limits
from fsm_engine.machine.proof import joins
from fsm_engine.machine.proof.guards import TooManyCases
from fsm_engine.machine.proof.moves import successors
from fsm_engine.machine.proof.names import Names
from fsm_engine.machine.proof.positions import Move, Position
from fsm_engine.machine.proof.search import Budget, OutOfBounds, explore
from fsm_engine.machine.proof.watchers import Watcher
from fsm_engine.machine.proof.world import World
from fsm_engine.machine.table import Table

# Every load pays for this search, asked for or not.
_MOST_STATES = 10_000


class DeadEnd(NamedTuple):
    place: Place
    run: list[Move]
    """To a wait that nothing can end. Empty for a join."""


class _Suspect(NamedTuple):
    place: Place
    is_join: bool
    guards: list[str]


def dead_ends(definition: Definition, limits: Limits) -> list[DeadEnd]:
    """Most tables have no suspect, and need no search."""
    is_watched = definition.deadline is not None or definition.watchdog.abandon_after != "never"
    if suspects := list(_suspects(definition, None, is_watched)):
        with suppress(OutOfBounds, TooManyCases):
            return _confirmed(Table(definition, 0, limits), suspects)
    return []


def _suspects(definition: Definition, path: str | None, can_be_ended: bool) -> Iterator[_Suspect]:
    exits = exits_by_state(definition)
    # A table with no end at all has a warning of its own.
    has_end = any(state.end for state in definition.states.values())
    for name, state in definition.states.items():
        triggers = rows_by_trigger(exits[name]).values()
        if has_end and not (can_be_ended or state.end or state.next or any(map(_surely_leaves, triggers))):
            yield _Suspect((path, name), False, [each.row.when for each in exits[name] if each.row.when])
        branches = {each: as_definition(definition, name, each) for each in declared(state)}
        if branches and _may_not_be_met(state, branches):
            guards = [each.when for each in declared(state).values() if each.when]
            rows = (
                exit.row for each in branches.values() for ways in exits_by_state(each).values() for exit in ways
            )
            yield _Suspect((path, name), True, [*guards, *(row.when for row in rows if row.when)])
        can_be_left = any(each.row.to for each in exits[name] if each.kind in ("on", "after"))
        is_raced = state.join != "all" or (state.next is not None and can_be_left)
        for each, branch in branches.items():
            yield from _suspects(branch, "/".join(filter(None, (path, name, each))), can_be_ended or is_raced)


def _free(exits: list[Exit]) -> Iterator[Exit]:
    """The rows that can be taken whatever the input and the variables are."""
    for rows in rows_by_trigger(exits).values():
        if not any(map(_is_tied, rows)):
            yield from rows


def _surely_leaves(rows: list[Exit]) -> bool:
    if rows[0].kind not in ("on", "after"):
        return False
    if all(each.row.to for each in rows) and rows[-1].row.when is None:
        return True
    # A timer is tried only once.
    return rows[0].kind == "on" and any(each.row.to for each in _free(rows))


def _is_tied(exit: Exit) -> bool:
    if exit.row.when is None:
        return False
    names = parse(exit.row.when).names
    return not names or not names.isdisjoint(("input", "vars"))


def _may_not_be_met(state: State, branches: dict[str, Definition]) -> bool:
    count = len(state.for_each) if isinstance(state.for_each, list) else len(state.parallel or ())
    if is_expression(state.join) or (isinstance(state.join, int) and 0 < count < state.join):
        # The second has a warning of its own.
        return False
    if state.join != "all" and any(each.when for each in declared(state).values()):
        return True
    return not all(map(_surely_completes, branches.values()))


def _surely_completes(branch: Definition) -> bool:
    """Or has a warning of its own, for having no end."""
    free = {name: list(_free(exits)) for name, exits in exits_by_state(branch).items()}
    ends = {branch.states[name].end for name in reachable(free, [branch.initial])}
    return "completed" in ends or not any(state.end for state in branch.states.values())


def _confirmed(table: Table, suspects: list[_Suspect]) -> list[DeadEnd]:
    names = Names(table.definition)
    waits = {each.place for each in suspects if not each.is_join}
    unmet = {each.place for each in suspects if each.is_join}
    sizes = {joins.size_name(place) for place in unmet}
    world = World(Watcher(), {table: names}, names.behind(g for each in suspects for g in each.guards) | sizes)
    found, opened = dict[Place, list[Move]](), dict[Place, list[Move]]()
    for trail, at in explore(world, world.starts(table), Budget(_MOST_STATES)):
        if at.place in unmet and at.join:
            opened[at.place] = []
            # With no branch at all, `all` is met.
            if at.join.completed and any(joins.join(world, at)):
                unmet.remove(at.place)
        is_rare, is_waiting = trail.cost[0], at.place in waits and at.node.listens(at.is_done)
        if is_waiting and not (is_rare or at.is_stalled or at.place in found):
            for moves in islice(_ways_to_stick(world, at), 1):
                found[at.place] = [*trail.moves(), *moves]
    return [DeadEnd(*each) for each in (*found.items(), *(each for each in opened.items() if each[0] in unmet))]


def _ways_to_stick(world: World, at: Position) -> Iterator[list[Move]]:
    """An input is picked only when a guard reads it, so the events that it turns away are tried too."""
    if not _can_leave(world, at):
        yield []
    for event in at.node.events:
        for move, after in world.take(at, Move("on", at.table, at.state, event), world.rows(at, "on", event)):
            if move.exit is None and after != at:
                yield from ([move, *rest] for rest in _ways_to_stick(world, after))
                return


def _can_leave(world: World, at: Position) -> bool:
    seen, budget = [at], Budget(_MOST_STATES // 10)
    for each in seen:
        budget.spend()
        for move, after in successors(world, each):
            if move.to:
                return True
            if move.kind in ("on", "after") and after not in seen:
                seen.append(after)
    return False

"""What one search knows and watches, and how it takes a row."""

from collections.abc import Container, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from fsm_engine.definition.exits import Exit, Kind, rows_by_trigger
from fsm_engine.machine.proof.guards import Case, Choice, Guards, Known
from fsm_engine.machine.proof.names import Name, Names
from fsm_engine.machine.proof.positions import Move, Position, Successor, deadline_of, timers_of
from fsm_engine.machine.proof.watchers import Memory, Watcher
from fsm_engine.machine.table import Table


class World:
    def __init__(
        self,
        watcher: Watcher,
        names: dict[Table, Names],
        tracked: frozenset[Name],
        *,
        outlines: Container[object] | None = None,
        counts_waits: bool = False,
        has_races: bool = True,
    ) -> None:
        """`names` is filled in by process. With `outlines`, no other moves are told."""
        self.watcher = watcher
        self.tracked = tracked
        self.counts_waits = counts_waits
        self.has_races = has_races
        """With races, a join may fail with any error. Without, it takes a branch that fails with that one."""
        self._names = names
        self._outlines = outlines
        self._guards: dict[Table, Guards] = {}
        self._choices: dict[object, list[Choice]] = {}
        self._rows = cache(lambda table, state: rows_by_trigger(table.exits[state]))
        self._clocks = cache(_clocks_in)
        self._timers = cache(timers_of)

    def allows(self, move: Move) -> bool:
        if move.is_rare and not self.has_races:
            return False
        return self._outlines is None or not (move.is_told or move.exit) or move.outline in self._outlines

    def guards(self, table: Table) -> Guards:
        root = table.root
        if root not in self._guards:
            if root not in self._names:
                self._names[root] = Names(root.definition)
            self._guards[root] = Guards(root, self._names[root], self.tracked)
        return self._guards[root]

    def rows(self, at: Position, kind: Kind, key: str = "") -> Sequence[Exit]:
        return self._rows(at.table, at.state).get((kind, key), ())

    def is_one_piece(self, at: Position) -> bool:
        """Its work just succeeds or fails. For waits that goes for branches too, which are timed apart."""
        fan_out = at.node.fan_out
        return at.node.run is not None or (fan_out is not None and (self.counts_waits or bool(fan_out.process)))

    def has_clocks(self, at: Position) -> bool:
        """Whether a timer of a branch or of an ancestor may be pending beside its own."""
        top = at
        while top.parent:
            top = top.parent
        return (top is not at and top.deadline is not None) or self._clocks(top.table, top.state) > bool(
            at.node.alarms
        )

    def starts(self, table: Table) -> Iterator[Successor]:
        for case in self.guards(table).at_the_start():
            move = Move("start", table, table.definition.initial, given=case.given, assumed=case.assumed)
            yield move, self.first(table, case.known, Memory(), None)

    def first(self, table: Table, known: Known, memory: Memory, parent: Position | None) -> Position:
        state = table.definition.initial
        return self._enter(Position(table, state, known, memory, parent, deadline=deadline_of(table)), state)

    def take(self, at: Position, move: Move, rows: Sequence[Exit]) -> Iterator[Successor]:
        """A move with no `exit` is the case in which no guard holds."""
        key = (*map(id, rows), at.known)
        if key not in self._choices:
            self._choices[key] = self.guards(at.table).choose(rows, at.known)
        for exit, case, guards in self._choices[key]:
            after = replace(at, known=case.known)
            if exit and exit.row.to:
                after = self._enter(self.without_join(after), exit.row.to)
            elif at.join and at.join.to_start and exit and (exit.row.set or exit.row.append):
                after = replace(after, join=replace(at.join, has_stale_guards=True))
            yield in_case(replace(move, exit=exit), case, guards), after

    def _enter(self, at: Position, state: str) -> Position:
        memory = self.watcher.entered(at.memory, (at.table.path, state), at.table.nodes[state])
        return replace(
            at, state=state, is_done=False, timers=self._timers(at.table, state), memory=memory, stayed=0
        )

    def without_join(self, at: Position) -> Position:
        if at.join is None:
            return at
        memory = at.memory._replace(marks=self.watcher.joined(at.memory.marks, at.join.marks))
        return replace(at, join=None, memory=memory, is_stalled=at.join.is_held)


def in_case(move: Move, case: Case, guards: tuple[str, ...]) -> Move:
    return replace(move, guards=guards, given=case.given, assumed=(*move.assumed, *case.assumed))


def assuming(move: Move, what: str) -> Move:
    return replace(move, assumed=(*move.assumed, what))


def rarely(move: Move, what: str) -> Move:
    return replace(move, assumed=(*move.assumed, what), is_rare=True)


def _clocks_in(table: Table, state: str) -> int:
    """How many states with timers there are, from this one down. Those of a `for_each` may run twice at once."""
    node = table.nodes[state]
    branches = [table.branch(state, name) for name in node.fan_out.guards] if node.fan_out else []
    below = sum(_clocks_in(branch, each) for branch in branches for each in branch.nodes)
    return bool(node.alarms) + below * (2 if node.fan_out and node.fan_out.items else 1)

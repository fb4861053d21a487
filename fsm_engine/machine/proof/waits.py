"""`ends_within`: the most that the waits of a run can add up to.

Theory of operation. A visit is charged, as it ends, with the longest that it can have waited: until its next
timer, or for as long as its slowest branch. Branches and called processes are timed by searches of their own.
A deadline caps what has been waited when it is due. Of two runs to one position only that which has waited
longer goes on, and one that comes round to the same position with more waited can do so again and again.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, reduce
from math import ceil, inf
from typing import NamedTuple

from msgspec.structs import replace

from fsm_engine.definition.branches import EACH, nested
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.machine.proof import joins
from fsm_engine.machine.proof.guards import Case, Known
from fsm_engine.machine.proof.moves import successors
from fsm_engine.machine.proof.positions import Move, Position, Successor
from fsm_engine.machine.proof.search import Budget, Frontier, OutOfBounds, Trail
from fsm_engine.machine.proof.watchers import Memory
from fsm_engine.machine.proof.world import World, assuming, in_case
from fsm_engine.machine.table import Table

Callees = Callable[[str], Table | None]


class Span(NamedTuple):
    longest: float = 0
    once_cancelled: float = 0
    """What it may still wait then, in states that are not cancellable."""
    moves: tuple[Move, ...] = ()
    """A run that waits the longest."""


class _Label(NamedTuple):
    at: Position
    waited: float
    passed: int
    """The positions of its run, as a bit set."""
    before: "_Label | None" = None
    length: int = 0

    def length_when_at(self, position: Position) -> int:
        earlier = self.before
        while earlier and earlier.at != position:
            earlier = earlier.before
        return earlier.length if earlier else 0


def _for_its_branches(move: Move) -> Move:
    """They are timed apart, so the run does not show all that they do."""
    if move.table.nodes[move.state].fan_out is None:
        return move
    return assuming(
        move, "its branches or its child get that far" if move.kind == "next" else "its work takes that long"
    )


def called_by(table: Table, callees: Callees) -> dict[str, Table | None]:
    """The processes that it waits for, directly or not. None for one that is not known."""
    found, callers = dict[str, Table | None](), [table]
    for caller in callers:
        for state in (state for each in nested(caller.definition) for state in each.states.values()):
            if state.call and not state.detach and state.call not in found:
                callee = found[state.call] = table if state.call == table.process else callees(state.call)
                callers += [callee] if callee else []
    return found


class Waits:
    def __init__(self, world: World, callees: Callees, budget: Budget) -> None:
        self._world = world
        self._callees = callees
        self._budget = budget
        self._spans: dict[object, Span] = {}
        self._successors = cache(lambda at: list(successors(world, at)))
        self.longest: float = 0

    def shortest_break(self, starts: Iterable[Successor], limit: float) -> list[Move] | None:
        starts, run = list(starts), None
        with suppress(OutOfBounds):
            self.longest, run = self._search(starts, limit, self._in_order(starts))
            if self.longest <= limit:
                return None
        # Taking the shortest runs first comes to a position again for each longer wait, so it is done only now.
        self._budget = Budget(self._budget.most)
        try:
            self.longest, run = self._search(starts, limit, None)
        except OutOfBounds:
            if run is None:
                raise
        return run if self.longest > limit else None

    def _search(
        self, starts: Iterable[Successor], limit: float, order: Mapping[Position, int] | None
    ) -> tuple[float, list[Move]]:
        """The longest wait, or the first past `limit`. With no `order`, the shortest runs go first."""
        frontier = Frontier[_Label](None if order is None else lambda label: (order[label.at], -label.waited))
        best, bits = dict[Position, float](), dict[Position, int]()
        longest, trail_of_longest = -1.0, Trail()
        for move, at in starts:
            frontier.add(Trail().then(move), self._first_label(at))
        for trail, label in frontier:
            at, waited = label.at, label.waited
            if best.get(at, -1) >= waited:
                continue
            if order is None or at in best:
                self._budget.spend()
            bit = 1 << bits.setdefault(at, len(bits))
            if label.passed & bit:
                waited = max(waited, inf if at.deadline is None else at.deadline)
                moves_in_cycle = trail.length - label.length_when_at(at)
                trail = trail.then(Move("again", at.table, at.state, str(moves_in_cycle), waited=waited))
            best[at], visit = waited, self._visit(at)
            cap = inf if at.deadline is None else at.deadline + visit.once_cancelled
            total = max(waited + at.stayed, min(waited + visit.longest, cap))
            own = 0 if total == waited else total - waited
            charged = reduce(Trail.then, visit.moves if own == visit.longest > 0 else (), trail)
            if total > longest:
                wait = Move("wait", at.table, at.state, waited=own, is_told=own > 0)
                longest = total
                trail_of_longest = charged.then(wait if charged is not trail else _for_its_branches(wait))
            if total > limit or total == inf:
                break
            here = label._replace(passed=label.passed | bit, length=trail.length)
            for move, after in self._successors(at):
                if move.to:
                    leaving = _for_its_branches(replace(move, waited=own))
                    frontier.add(charged.then(leaving), _Label(after, total, here.passed, here))
                elif not (after.is_cancelled and at.node.is_cancellable and not at.is_cancelled):
                    frontier.add(trail.then(move), _Label(after, waited, here.passed, here))
        return max(longest, 0), trail_of_longest.moves()

    def _first_label(self, at: Position) -> _Label:
        waited = at.waited
        if at.join and at.join.is_dismissed:
            waited += max((self._from(each).longest for each in at.join.under_way), default=0)
            at = replace(at, join=None)
        deadline = None if at.deadline is None else at.deadline + at.waited
        return _Label(replace(at, waited=0, deadline=deadline), waited, 0)

    def _visit(self, at: Position) -> Span:
        """The longest that it can have waited in this visit, if it leaves from here."""
        node, timer = at.node, max(min(at.timers).delay, 0) if at.timers else inf
        below = self._branches(at) if node.fan_out else Span()
        if node.end:
            return Span()
        if at.is_cancelled and node.is_cancellable:
            return Span(below.once_cancelled if at.join else 0)
        if node.has_next:
            return below._replace(longest=min(below.longest, timer + below.once_cancelled))
        if node.listens(at.is_done) and timer > below.longest:
            return Span(timer, below.once_cancelled)
        return below

    def _branches(self, at: Position) -> Span:
        fan_out, join, spans = at.node.fan_out, at.join, list[Span]()
        assert fan_out is not None
        if join:
            spans += map(self._from, join.under_way)
        if fan_out.process:
            spans += [] if fan_out.is_detached or spans else [self._called(at, fan_out.process)]
        elif fan_out.items:
            more = self._rounds(at, join.most if join else joins.sizes(at.table, at.state)[1])
            # Those that are still to start may wait for the places of those under way.
            spans.append(more._replace(longest=more.longest + max((each.longest for each in spans), default=0)))
        else:
            spans += self._side_by_side(at, join.to_start if join else fan_out.guards)
        slowest = max(spans, key=lambda each: each.longest, default=Span())
        if slowest.moves and (len(fan_out.guards) > 1 or fan_out.items):
            first = assuming(slowest.moves[0], "no other branch decides the join first")
            slowest = slowest._replace(moves=(first, *slowest.moves[1:]))
        return slowest._replace(once_cancelled=max((each.once_cancelled for each in spans), default=0))

    def _side_by_side(self, at: Position, names: Iterable[str]) -> Iterable[Span]:
        parallel = at.table.definition.states[at.state].parallel or {}
        for name in names:
            guard = at.join.guard(parallel[name]) if at.join else parallel[name].when
            for holds, case in self._world.guards(at.table).test(guard, Case(_throughout(at, at.known))):
                if holds and (span := self._branch(at, name, _throughout(at, case.known))).moves:
                    first = in_case(span.moves[0], case, (guard,) if guard else ())
                    yield span._replace(moves=(first, *span.moves[1:]))

    def _rounds(self, at: Position, size: float) -> Span:
        span = self._branch(at, EACH, _throughout(at, at.known)) if size else Span()
        state = at.table.definition.states[at.state]
        declared = 1 if is_expression(state.max_parallel) else state.max_parallel
        at_a_time = at.join.at_a_time if at.join and at.join.at_a_time else declared
        if not span.longest or size <= at_a_time:
            return span
        longest = span.longest * (size if size == inf else ceil(size / at_a_time))
        rounds = Move("rounds", at.table, at.state, str(at_a_time), waited=longest)
        if not isinstance(state.for_each, list):
            rounds = assuming(
                rounds, "the list has no `max_length`" if size == inf else "the list is at its longest"
            )
        return Span(longest, span.once_cancelled, (*span.moves, rounds))

    def _branch(self, at: Position, name: str, known: Known) -> Span:
        table = at.table.branch(at.state, name)
        first = self._world.first(table, known, Memory(), None)
        return self._timed(first, lambda: [(Move("branch", table, first.state, is_told=False), first)])

    def _from(self, at: Position) -> Span:
        return self._timed(at, lambda: [(Move("under way", at.table, at.state), at)])

    def _called(self, at: Position, process: str) -> Span:
        callee = at.table.root if process == at.table.process else self._callees(process)
        below = called_by(callee, self._callees) if callee else {}
        if callee and process not in below:
            return self._timed(callee, lambda: self._world.starts(callee))
        tables = [callee, *below.values()]
        if not any(each is None or _can_wait(each) for each in tables):
            return Span()
        why = f"{process!r} goes on calling itself" if callee else f"{process!r}, which is not loaded, never ends"
        return Span(inf, inf, (assuming(Move("call", at.table, at.state, process), why),))

    def _timed(self, key: object, starts: Callable[[], Iterable[Successor]]) -> Span:
        if key not in self._spans:
            reached = self._in_order(first := list(starts()))
            longest, moves = self._search(first, inf, reached)
            self._spans[key] = Span(longest, min(self._lingering(reached), longest), tuple(moves))
        return self._spans[key]

    def _lingering(self, reached: Collection[Position]) -> float:
        """It may wait for branches that it has dismissed, and after that in states that are not cancellable."""
        below = max((self._branches(each).once_cancelled for each in reached if each.node.fan_out), default=0)
        starts = []
        for at in (each for each in reached if not each.node.is_cancellable):
            # A deadline with a row still moves it while its cancel is pending.
            deadline = at.deadline if self._world.rows(at, "deadline") else None
            starts.append((Move("cancel", at.table, at.state), replace(at, is_cancelled=True, deadline=deadline)))
        return below + self._search(starts, inf, self._in_order(starts))[0]

    def _in_order(self, starts: Iterable[Successor]) -> dict[Position, int]:
        """All that can be reached, each numbered after those that lead to it, as far as loops allow."""
        finished, seen = list[Position](), set[Position]()
        stack: list[tuple[Position | None, Iterator[Position]]] = [
            (None, (self._first_label(at).at for _, at in starts))
        ]
        while stack:
            at, ahead = stack[-1]
            if (after := next((each for each in ahead if each not in seen), None)) is None:
                stack.pop()
                finished += [at] if at else []
            else:
                self._budget.spend()
                seen.add(after)
                stack.append((after, (each for _, each in self._successors(after))))
        return {at: number for number, at in enumerate(reversed(finished))}


def _throughout(at: Position, known: Known) -> Known:
    """What stays known throughout the visit, since its branches may have started at any point of it."""
    rows = (exit.row for exit in at.table.exits[at.state] if exit.row.to is None)
    changing = {("vars", name) for row in rows for name in (*row.set, *row.append)}
    return frozenset(each for each in known if each[0] not in changing)


def _can_wait(table: Table) -> bool:
    states = (state for each in nested(table.definition) for state in each.states.values())
    return any(not (state.next or state.end) for state in states)

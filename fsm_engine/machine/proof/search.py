"""Going through positions, those that the shortest runs reach first."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from fsm_engine.machine.proof.moves import successors
from fsm_engine.machine.proof.positions import Move, Position, Successor
from fsm_engine.machine.proof.world import World

Item = TypeVar("Item")


class OutOfBounds(Exception):
    pass


class Budget:
    """It counts positions and never time, so a verdict is the same on every machine."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.spent = 0

    def spend(self) -> None:
        self.spent += 1
        if self.spent > self.most:
            raise OutOfBounds


class Trail(NamedTuple):
    """A run, from its last move back."""

    cost: tuple[int, int, int] = (0, 0, 0)
    """Its rare moves, its length and its assumptions."""
    move: Move | None = None
    before: "Trail | None" = None

    @property
    def length(self) -> int:
        return self.cost[1]

    def then(self, move: Move) -> "Trail":
        rare, length, assumed = self.cost
        return Trail((rare + move.is_rare, length + move.is_told, assumed + len(move.assumed)), move, self)

    def moves(self) -> list[Move]:
        found, trail = [], self
        while trail.move and trail.before:
            found.append(trail.move)
            trail = trail.before
        return found[::-1]


class Frontier(Generic[Item]):
    """Gives the cheapest run first, or else the one with the least `rank`."""

    def __init__(self, rank: Callable[[Item], tuple[float, ...]] | None = None) -> None:
        self._heap: list[tuple[tuple[float, ...], int, Trail, Item]] = []
        self._rank = rank
        self._order = count()

    def add(self, trail: Trail, item: Item) -> None:
        heappush(
            self._heap,
            (self._rank(item) + trail.cost if self._rank else trail.cost, next(self._order), trail, item),
        )

    def __iter__(self) -> Iterator[tuple[Trail, Item]]:
        while self._heap:
            yield heappop(self._heap)[2:]


def explore(world: World, starts: Iterable[Successor], budget: Budget) -> Iterator[tuple[Trail, Position]]:
    """Each position that can be reached, with the shortest run to it."""
    frontier, best = Frontier[Position](), dict[Position, tuple[int, int, int]]()

    def reach(trail: Trail, position: Position) -> None:
        if position not in best:
            budget.spend()
        elif best[position] <= trail.cost:
            return
        best[position] = trail.cost
        frontier.add(trail, position)

    for move, position in starts:
        reach(Trail().then(move), position)
    for trail, position in frontier:
        if best[position] == trail.cost:
            yield trail, position
            for move, after in successors(world, position):
                reach(trail.then(move), after)


def shortest_break(world: World, starts: Iterable[Successor], budget: Budget) -> list[Move] | None:
    return next((trail.moves() for trail, at in explore(world, starts, budget) if at.memory.is_broken), None)

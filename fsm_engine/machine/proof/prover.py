"""Proving one claim about a table.

Theory of operation. A position is a state, its pending timers, the counts of its join, the tracked values and
what the claim's watcher remembers. The claim holds if no position that can be reached breaks it. The search first
tracks no value, so that every guard goes both ways. If it finds a run that breaks the claim, it tries that run's
moves again with the values that its guards read. If they rule the run out, it tracks them and starts over. So a
proof pays only for the values that it needs. Knowing less only ever adds runs, and so "holds" is always true.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from fsm_engine.machine.proof import joins, search
from fsm_engine.machine.proof.claims import Claim
from fsm_engine.machine.proof.guards import TooManyCases
from fsm_engine.machine.proof.names import Name, Names
from fsm_engine.machine.proof.positions import Move, Successor
from fsm_engine.machine.proof.search import Budget, OutOfBounds
from fsm_engine.machine.proof.waits import Callees, Waits, called_by
from fsm_engine.machine.proof.world import World, rarely
from fsm_engine.machine.table import Table

Starts = Callable[[World], Iterable[Successor]]
Tracked = frozenset[Name]

ASSUMPTIONS = (
    "steps end",
    "an operator resumes what fails, forces nothing and never gives `undo=False`",
    "a step left in doubt is undone or alerted",
    "`ends_within` counts only waits, and takes called processes as they are defined now",
)
_TO_RETRY_A_MOVE = 50


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: Literal["holds", "broken", "not proved"]
    states: int = 0
    """How many positions the search went through."""
    tracked: Tracked = frozenset()
    run: list[Move] = field(default_factory=list)
    """The shortest that breaks it."""
    longest_wait: float = 0
    obstacle: str = ""
    """Why it is not proved."""


def prove(table: Table, claim: Claim, callees: Callees, starts: Starts | None = None) -> Verdict:
    """From the start of a new instance, unless other `starts` are given."""
    if claim.rule in ("at_most", "never_with") and table.process in called_by(table, callees):
        why = "the process calls itself, so there is no bound on the entries of its tree"
        return Verdict(claim, "not proved", obstacle=why)
    prover = _Prover(table, claim, callees, starts or (lambda world: world.starts(table)))
    budget = Budget(table.limits.proof_states)
    try:
        return prover.verdict(budget)
    except OutOfBounds:
        why = f"the search passed its bound of {budget.most:,} states (`Limits.proof_states`)"
    except TooManyCases:
        why = "one guard has too many cases"
    return Verdict(claim, "not proved", budget.most, prover.tracked, obstacle=why)


class _Prover:
    def __init__(self, table: Table, claim: Claim, callees: Callees, starts: Starts) -> None:
        self._claim = claim
        self._callees = callees
        self._starts = starts
        self._names: dict[Table, Names] = {}
        self._longest_wait: float = 0
        self._has_races = True
        self.tracked: Tracked = frozenset()

    def verdict(self, budget: Budget) -> Verdict:
        if (run := self._shortest_break(budget)) is None:
            return Verdict(self._claim, "holds", budget.spent, self.tracked, longest_wait=self._longest_wait)
        self._has_races = False
        if any(move.is_rare for move in run) or run[0].table.has_branches:
            # A run that needs no race is easier to follow, and one in which a branch fails may be shorter.
            with suppress(OutOfBounds, TooManyCases):
                run = self._shortest_break(Budget(budget.most)) or _as_a_race(run)
        return Verdict(self._claim, "broken", budget.spent, self.tracked, run)

    def _shortest_break(self, budget: Budget) -> list[Move] | None:
        while (run := self._search(self.tracked, budget)) is not None:
            run, more = self._examine(run)
            if not more:
                break
            self.tracked |= more
        return run

    def _search(self, tracked: Tracked, budget: Budget, outlines: set[object] | None = None) -> list[Move] | None:
        limit = self._claim.longest_wait
        world = World(
            self._claim.watcher,
            self._names,
            tracked,
            outlines=outlines,
            counts_waits=limit is not None,
            has_races=self._has_races,
        )
        if limit is None:
            return search.shortest_break(world, self._starts(world), budget)
        waits = Waits(world, self._callees, budget)
        run, self._longest_wait = waits.shortest_break(self._starts(world), limit), waits.longest
        return run

    def _examine(self, run: list[Move]) -> tuple[list[Move], Tracked]:
        """The run with the values that allow it, or else what to track to rule it out."""
        groups = [each for each in dict.fromkeys(self._read_by(run)) if not each <= self.tracked]
        if not groups:
            return run, frozenset()
        everything, is_ruled_out = frozenset[Name]().union(*groups), False
        with suppress(OutOfBounds):
            if exact := self._retry(run, everything):
                return exact, frozenset()
            is_ruled_out = True
        for group in groups:
            with suppress(OutOfBounds):
                if self._retry(run, group):
                    continue
            return run, group
        return run, everything if is_ruled_out else frozenset()

    def _retry(self, run: list[Move], more: Tracked) -> list[Move] | None:
        budget = Budget(_TO_RETRY_A_MOVE * len(run) + 1_000)
        again = self._search(self.tracked | more, budget, {move.outline for move in run})
        return again if again and _cost(again) <= _cost(run) else None

    def _read_by(self, run: list[Move]) -> Iterable[Tracked]:
        for move in run:
            yield from (self._names[move.table.root].behind([guard]) for guard in move.guards)
            fan_out = move.table.nodes[move.state].fan_out
            if move.kind == "gather" and fan_out and fan_out.items:
                yield frozenset([joins.size_name((move.table.path, move.state))])


def _as_a_race(run: list[Move]) -> list[Move]:
    """No ordinary run does the same, so this one takes a race, even if none of its moves is known to."""
    if any(move.is_rare for move in run):
        return run
    return [*run[:-1], rarely(run[-1], "a parent hears of its branches late")]


def _cost(run: list[Move]) -> tuple[int, int]:
    return sum(move.is_rare for move in run), sum(move.is_told for move in run)

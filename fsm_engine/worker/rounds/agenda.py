"""What a worker knows of the queues: when each will next have something, and where its live part begins."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps.fairness import Head
from fsm_engine.machine.steps.lanes import Lane, named
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues.claims import FROM_THE_START, Abilities
from fsm_engine.worker.rounds.survey import can_take, survey

# A row takes its time before it commits. One that comes later than this waits for a look from the start.
_LONGEST_USUAL_COMMIT = 2 * SECOND
# Or one who minds only some processes would read all the timers of the others. It polls more often than this.
_FARTHEST_LOOK = 10 * SECOND


@dataclass
class Agenda:
    """While an old snapshot is open, as during a backup, PostgreSQL keeps a dead entry at the head of a queue for
    all the work done since. The bookmarks let most looks begin behind those.
    """

    is_stale: bool = True
    """There was news, so the next round looks before it claims."""
    due_at: float = 0
    tick_at: float = math.inf
    suspect_at: float = math.inf
    heads: dict[str, Head] = field(default_factory=dict)
    """By the name of the lane, as are the bookmarks."""
    bookmarks: dict[str, Micros] = field(default_factory=dict)
    others: dict[str, Micros] = field(default_factory=dict)
    """The fronts of the lanes that only other workers can take from, in the pools of `heads`."""
    pools_of_others: set[str] = field(default_factory=set)
    """All those that such lanes wait for."""
    due_from: Micros = FROM_THE_START

    def forget(self, *, bookmarks_too: bool = True) -> None:
        self.is_stale = True
        if bookmarks_too:
            self.due_from, self.bookmarks = FROM_THE_START, dict.fromkeys(self.bookmarks, FROM_THE_START)

    def look(self, transaction: Transaction, abilities: Abilities) -> None:
        if not abilities.minds_all:
            abilities = abilities._replace(due_by=transaction.now + _FARTHEST_LOOK)
        found, lately = survey(transaction, abilities, self.bookmarks), transaction.now - _LONGEST_USUAL_COMMIT
        self.is_stale, self.heads, self.others = False, found.heads, found.others
        self.pools_of_others = {lane.pool for lane in map(named, found.foreign) if lane.pool}
        self.due_at, self.tick_at, self.suspect_at = found.due_at, found.tick_at, found.suspect_at
        self.due_from = int(min(found.due_at, lately))
        self.bookmarks = dict.fromkeys(abilities.processes, lately)
        self.bookmarks |= {name: min(head.since, lately) for name, head in found.heads.items()}

    def note(self, decisions: Sequence[Decision], abilities: Callable[[], Abilities], now: Micros) -> None:
        for decision in decisions:
            after = decision.after
            if decision.messages:
                self.due_at = min(self.due_at, now)
            if after.lease is None and after.due_at is not None:
                self.due_at = min(self.due_at, after.due_at)
            if after.lane and after.ready_at is not None:
                head = self.heads.get(after.lane)
                if head.since > after.ready_at if head else can_take(abilities(), named(after.lane)):
                    self.heads[after.lane] = Head(after.ready_at, after.ready_at)

    def waiting(self, now: Micros, but_for: Container[str] = ()) -> dict[Lane, Head]:
        """The lanes that can begin an attempt now, the oldest first. `but_for` names processes."""
        due = sorted([(head.since, name) for name, head in self.heads.items() if head.at <= now])
        return {named(name): self.heads[name] for _, name in due if named(name).process not in but_for}

    def ready_at(self, but_for: Container[str] = ()) -> float:
        """When an attempt may next begin. Zero means: look now."""
        times = [head.at for name, head in self.heads.items() if named(name).process not in but_for]
        return 0 if self.is_stale else min(times, default=math.inf)

    def has_nothing_due(self, now: Micros) -> bool:
        return not self.is_stale and self.due_at > now and (not self.heads or self.ready_at() > now)

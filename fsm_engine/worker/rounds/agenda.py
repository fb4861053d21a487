"""What a worker knows of the queues: when each will next have something, and where its live part begins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.store.writes.claims import FROM_THE_START, Abilities, NextTimes

# A row takes its time before it commits. One that comes later than this waits for a look from the start.
_LONGEST_USUAL_COMMIT = 2 * SECOND


@dataclass
class Agenda:
    """A time of zero means: look now.

    While an old snapshot is open, as during a backup, PostgreSQL keeps a dead entry at the head of a queue for
    all the work done since. The bookmarks let most looks begin behind those.
    """

    due_at: float = 0
    ready_at: float = 0
    pooled_at: float = math.inf
    tick_at: float = math.inf
    suspect_at: float = math.inf
    is_stale: bool = False
    """There was news. Whether it was of a timer or of messages is asked at the end of the round, in one query."""
    due_from: Micros = FROM_THE_START
    ready_from: Micros = FROM_THE_START

    def forget(self, *, bookmarks_too: bool = True) -> None:
        self.ready_at, self.is_stale = 0, True
        if bookmarks_too:
            self.due_from = self.ready_from = FROM_THE_START

    def learn(self, times: NextTimes, now: Micros) -> None:
        self.is_stale = False
        self.due_at, self.ready_at, self.pooled_at, self.tick_at, self.suspect_at = times
        self.due_from = int(min(times.due_at, now - _LONGEST_USUAL_COMMIT))
        self.ready_from = int(min(times.ready_at, now - _LONGEST_USUAL_COMMIT))

    def note(self, decisions: Sequence[Decision], now: Micros) -> None:
        for decision in decisions:
            after = decision.after
            if decision.messages:
                self.due_at = min(self.due_at, now)
            if after.lease is None and after.due_at is not None:
                self.due_at = min(self.due_at, after.due_at)
            if after.ready_at is not None and after.pool is None:
                self.ready_at = min(self.ready_at, after.ready_at)

    def has_nothing_due(self, now: Micros) -> bool:
        return not self.is_stale and min(self.due_at, self.ready_at, self.pooled_at) > now

    def bookmarked(self, abilities: Abilities) -> Abilities:
        return abilities._replace(due_from=self.due_from, ready_from=self.ready_from)

"""The arithmetic of a pool: how many attempts may begin now, and when the next may."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from fsm_engine.clock import SECOND, Micros
from fsm_engine.definition.schema import Pool
from fsm_engine.durations import parse_rate

# A worker cannot look every millisecond, so a fast rate may make up for this much lateness.
_SLACK = 20_000
_FAST = SECOND // 10


@dataclass(frozen=True)
class Allowance:
    """The field names are stored."""

    concurrency: int | None
    rate: str | None
    gap: Micros
    """Between two beginnings. Zero if there is no rate."""
    slack: Micros

    @classmethod
    def of(cls, pool: Pool) -> "Allowance":
        if pool.rate is None:
            return cls(pool.concurrency, None, 0, 0)
        count, period = parse_rate(pool.rate)
        slack = _SLACK if period / count < _FAST else 0
        # The gap is stretched by the slack, so that even with it no period ever holds more than the count.
        return cls(pool.concurrency, pool.rate, math.ceil((period + slack) / count), slack)

    @classmethod
    def strictest(cls, allowances: Collection["Allowance"]) -> "Allowance":
        """Beginnings are spread evenly, so the longest gap keeps every rate."""
        slowest = max(allowances, key=lambda each: (each.gap, each.rate or ""))
        limits = [each.concurrency for each in allowances if each.concurrency]
        return replace(slowest, concurrency=min(limits, default=None))

    def room(self, in_flight: int, next_at: Micros, now: Micros) -> float:
        by_rate = (now - max(next_at, now - self.slack)) // self.gap + 1 if self.gap else math.inf
        return max(min(by_rate, (self.concurrency or math.inf) - in_flight), 0)

    def after(self, begun: int, next_at: Micros, now: Micros) -> Micros:
        return max(next_at, now - self.slack) + begun * self.gap

"""The arithmetic of a pool: how many attempts may begin now, whose they may be, and when the next may."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from fsm_engine.clock import SECOND, Micros, span
from fsm_engine.definition.schema import Pool, Quota
from fsm_engine.durations import parse_rate
from fsm_engine.machine.steps import breaker
from fsm_engine.machine.steps.attempts import Watch
from fsm_engine.machine.steps.breaker import Closed, Down, Stage, Threshold, Verdict

# A worker cannot look every millisecond, so a fast rate may make up for this much lateness.
SLACK = 20_000
_FAST = SECOND // 10
OFFER_STANDS = 3 * SECOND // 2
"""For so long, a place is kept for a lane that only other workers can take from. They poll once a second."""
# A lane may have no worker at all, and must then cost its pool little.
_BETWEEN_OFFERS = 30 * SECOND
NO_TENANT = ""
"""The instances that have none count as one."""


@dataclass(frozen=True)
class Allowance:
    """The field names are stored."""

    concurrency: int | None
    rate: str | None
    gap: Micros
    """Between two beginnings. Zero if there is no rate."""
    slack: Micros
    per_tenant: "Allowance | None" = None
    breaker: Threshold | None = None

    @classmethod
    def of(cls, pool: Pool) -> "Allowance":
        threshold = Threshold(pool.breaker.failures, span(pool.breaker.probe)) if pool.breaker else None
        per_tenant = cls._of(pool.per_tenant) if pool.per_tenant else None
        return replace(cls._of(pool), per_tenant=per_tenant, breaker=threshold)

    @classmethod
    def _of(cls, quota: Quota) -> "Allowance":
        if quota.rate is None:
            return cls(quota.concurrency, None, 0, 0)
        count, period = parse_rate(quota.rate)
        slack = SLACK if period / count < _FAST else 0
        # The gap is stretched by the slack, so that even with it no period ever holds more than the count.
        return cls(quota.concurrency, quota.rate, math.ceil((period + slack) / count), slack)

    @classmethod
    def strictest(cls, allowances: Collection["Allowance"]) -> "Allowance":
        """Beginnings are spread evenly, so the longest gap keeps every rate."""
        slowest = max(allowances, key=lambda each: (each.gap, each.rate or ""))
        limits = [each.concurrency for each in allowances if each.concurrency]
        of_tenants = [each.per_tenant for each in allowances if each.per_tenant]
        breakers = [each.breaker for each in allowances if each.breaker]
        return replace(
            slowest,
            concurrency=min(limits, default=None),
            per_tenant=cls.strictest(of_tenants) if of_tenants else None,
            breaker=min(breakers, key=lambda each: (each.failures, -each.probe), default=None),
        )

    @property
    def paces_tenants(self) -> bool:
        return bool(self.per_tenant and self.per_tenant.gap)

    def room(self, in_flight: int, next_at: Micros, now: Micros) -> float:
        by_rate = (now - max(next_at, now - self.slack)) // self.gap + 1 if self.gap else math.inf
        return max(min(by_rate, (self.concurrency or math.inf) - in_flight), 0)

    def opens_at(self, in_flight: int, next_at: Micros) -> float:
        """Infinity if it takes the end of an attempt."""
        return math.inf if in_flight >= (self.concurrency or math.inf) else next_at if self.gap else 0

    def after_one(self, next_at: Micros, now: Micros) -> Micros:
        return max(next_at, now - self.slack) + self.gap if self.gap else next_at


@dataclass
class PoolState:
    """A pool at the time `now`, as one transaction sees it and changes it."""

    name: str
    allowance: Allowance
    now: Micros
    next_at: Micros
    stage: Stage
    is_paused: bool
    reopened_at: Micros
    """When a pause or an outage last ended."""
    offers: dict[str, Micros]
    """By lane, when a place was offered to it that it has not taken."""
    by_process: Counter[str] = field(default_factory=Counter)
    by_tenant: Counter[str] = field(default_factory=Counter)
    """These two count the places that are taken."""
    paced: dict[str, Micros] = field(default_factory=dict)
    """When each tenant's next attempt may begin. There may be many, so only those at hand are read."""
    newly_paced: set[str] = field(default_factory=set)
    first_paced_at: float = math.inf
    """When the rate next lets in a tenant that it now keeps out."""

    @property
    def is_down(self) -> bool:
        return isinstance(self.stage, Down)

    @property
    def watch(self) -> Watch:
        return "" if self.allowance.breaker is None else "probe" if self.is_down else "counted"

    def hear(self, verdicts: Collection[Verdict]) -> None:
        threshold = self.allowance.breaker
        if threshold is None:
            self.stage = Closed()
            return
        for verdict in verdicts:
            was_down, self.stage = self.is_down, breaker.after_verdict(self.stage, verdict, threshold)
            self.reopened_at = verdict.at if was_down and not self.is_down else self.reopened_at
        self.stage = breaker.after_time(self.stage, threshold, self.now)

    def would_move(self, verdicts: Collection[Verdict]) -> bool:
        """Whether they take the breaker to another stage."""
        trial = replace(self)
        trial.hear(verdicts)
        return type(trial.stage) is not type(self.stage)

    def count(self, process: str, tenant: str | None, places: int) -> None:
        self.by_process[process] += places
        self.by_tenant[tenant or NO_TENANT] += places

    def begin(self, process: str, tenant: str | None) -> None:
        limits, now, tenant = self.allowance, self.now, tenant or NO_TENANT
        self.count(process, tenant, 1)
        self.next_at = limits.after_one(self.next_at, now)
        if limits.per_tenant and limits.per_tenant.gap:
            self.paced[tenant] = limits.per_tenant.after_one(self.paced.get(tenant, 0), now)
            self.newly_paced.add(tenant)
        if limits.breaker:
            self.stage = breaker.after_beginning(self.stage, limits.breaker, now)

    def room(self) -> float:
        limits = self.allowance
        by_breaker = breaker.room(self.stage, limits.breaker, self.now) if limits.breaker else math.inf
        by_limits = limits.room(self.by_process.total(), self.next_at, self.now)
        return 0 if self.is_paused else max(min(by_breaker, by_limits), 0)

    def opens_at(self) -> float:
        """When it next has room. Infinity if that takes more than time."""
        limits = self.allowance
        by_breaker = breaker.opens_at(self.stage, limits.breaker) if limits.breaker else 0
        by_limits = limits.opens_at(self.by_process.total(), self.next_at)
        return math.inf if self.is_paused else max(by_breaker, by_limits)

    def kept_places(self) -> dict[str, Micros]:
        """By lane, the end of each offer that still stands."""
        return {lane: at + OFFER_STANDS for lane, at in self.offers.items() if at <= self.now < at + OFFER_STANDS}

    def recent_offers(self) -> dict[str, Micros]:
        """These lanes get no other yet."""
        return {lane: at for lane, at in self.offers.items() if at <= self.now < at + _BETWEEN_OFFERS}

    def room_for(self, tenant: str) -> float:
        limits = self.allowance.per_tenant
        return limits.room(self.by_tenant[tenant], self.paced.get(tenant, 0), self.now) if limits else math.inf

    def full_tenants(self) -> dict[str, float]:
        """Of those at hand, the ones that have no room, each with the time at which it next has."""
        limits = self.allowance.per_tenant
        return {
            tenant: limits.opens_at(self.by_tenant[tenant], self.paced.get(tenant, 0))
            for tenant in self.by_tenant.keys() | self.paced.keys()
            if limits and not self.room_for(tenant)
        }

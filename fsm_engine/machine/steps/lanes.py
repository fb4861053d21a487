"""The queue's lanes. An attempt waits in one, oldest first, and `fairness.py` says which lane goes next."""

from functools import lru_cache
from typing import NamedTuple

from fsm_engine.definition.ranks import USUAL_PRIORITY

MARK, PAST_THE_MARK = "/", "0"
"""No name holds the mark, and no character comes between these two. So a prefix that ends with it is a range."""


class Lane(NamedTuple):
    process: str
    priority: int = USUAL_PRIORITY
    pool: str | None = None
    external_step: str | None = None
    """External workers ask for their steps by name, so each has lanes of its own."""
    has_tenants: bool = False
    is_risky: bool = False
    """In a pool, the calls of `at_most_once` steps are kept apart, since they make poor probes."""


@lru_cache(maxsize=10_000)
def name_of(lane: Lane) -> str:
    """As it is stored. A process that uses none of these features has one lane, under its own name."""
    if lane == Lane(lane.process):
        return lane.process
    flags = "t" * lane.has_tenants + "r" * lane.is_risky
    parts = lane.process, str(lane.priority), lane.pool or "", lane.external_step or "", flags
    return MARK + MARK.join(parts)


@lru_cache(maxsize=10_000)
def named(name: str) -> Lane:
    if not name.startswith(MARK):
        return Lane(name)
    _, process, priority, pool, step, flags = name.split(MARK)
    return Lane(process, int(priority), pool or None, step or None, "t" in flags, "r" in flags)


def of_tenant(lane: str, tenant: str) -> str:
    """The name of one tenant's part of a lane."""
    return lane + MARK + tenant


def apart_from_tenant(name: str) -> tuple[str, str]:
    """The reverse. A tenant may hold the mark, but the name of a lane that has tenants holds it five times."""
    *lane, tenant = name.split(MARK, 6)
    return MARK.join(lane), tenant

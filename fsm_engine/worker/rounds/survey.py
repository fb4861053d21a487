"""Finding out which lanes a worker can take from, and when each will let an attempt begin."""

import math
from collections.abc import Collection, Mapping

from fsm_engine.clock import Micros
from fsm_engine.machine.steps.breaker import Open
from fsm_engine.machine.steps.fairness import Head
from fsm_engine.machine.steps.lanes import Lane, named
from fsm_engine.machine.steps.pools import NO_TENANT, PoolState
from fsm_engine.machine.table import qualified
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import lanes, pools
from fsm_engine.store.writes.claims import Abilities
from fsm_engine.store.writes.lanes import Probes, Survey


def can_take(abilities: Abilities, lane: Lane) -> bool:
    step = lane.external_step
    return qualified(lane.process, step) in abilities.external if step else lane.process in abilities.processes


def survey(transaction: Transaction, abilities: Abilities, bookmarks: Mapping[str, Micros]) -> Survey:
    """One statement, unless it finds a lane that is in a pool, or is new to `bookmarks`."""
    floor = abilities.ready_from
    asked = {name: max(bookmarks.get(name, floor), floor) for name in (*abilities.processes, *bookmarks)}
    found = lanes.survey(transaction, abilities, asked)
    heads = found.heads
    if new := [name for name in found.marked if name not in asked and can_take(abilities, named(name))]:
        heads |= lanes.heads(transaction, abilities, dict.fromkeys(new, floor))
    pooled = {name: pool for name in heads if (pool := named(name).pool)}
    states = pools.read(transaction, set(pooled.values())) if pooled else {}
    for pool in set(pooled.values()):
        within = {name: heads[name] for name in pooled if pooled[name] == pool}
        times = _opening_times(transaction, abilities, states[pool].state, within) if pool in states else {}
        for name, head in within.items():
            heads[name] = head._replace(at=min(times.get(name, math.inf), found.freed_at))
    return found


def _opening_times(
    transaction: Transaction, abilities: Abilities, pool: PoolState, heads: Mapping[str, Head]
) -> dict[str, float]:
    """A time that has come is exact, or a worker would spin. One that is to come is when to look again."""
    opens_at = pool.opens_at()
    if opens_at > pool.now:
        return {name: max(head.since, opens_at) for name, head in heads.items()}
    full = pool.full_tenants()
    first_free = min(full.values(), default=math.inf)
    if pool.is_down:
        at = lanes.probe_time(transaction, abilities, probes(transaction, pool, heads))
        return dict.fromkeys(heads, min(at, first_free))
    times: dict[str, float] = {}
    for name, head in heads.items():
        if not named(name).has_tenants:
            times[name] = max(head.since, full.get(NO_TENANT, 0))
        elif not full or lanes.next_tenants(transaction, abilities, name, "", full, pool.now, 1):
            times[name] = head.since
        else:
            times[name] = min(first_free, lanes.next_in_lane(transaction, abilities, name))
    return times


def probes(transaction: Transaction, pool: PoolState, names: Collection[str]) -> Probes:
    """An `at_most_once` step goes only if nothing else waits, and nothing in flight may yet end in doubt."""
    may_risk = isinstance(pool.stage, Open) and not pool.by_process.total()
    is_safe = not may_risk or lanes.has_safe_probe(transaction, pool.name)
    return Probes(pool.name, list(names), list(pool.full_tenants()), is_safe)


def soonest(found: Survey) -> float:
    return min([found.due_at, found.tick_at, *(head.at for head in found.heads.values())])

"""Finding out which lanes a worker can take from, and when each will let an attempt begin."""

import math
from collections.abc import Mapping

from fsm_engine.clock import Micros
from fsm_engine.machine.steps import probes
from fsm_engine.machine.steps.fairness import Head
from fsm_engine.machine.steps.lanes import Lane, named
from fsm_engine.machine.steps.pools import NO_TENANT, PoolState
from fsm_engine.machine.table import qualified
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import lanes, pools
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.store.queues.lanes import Survey


def can_take(abilities: Abilities, lane: Lane) -> bool:
    step = lane.external_step
    return qualified(lane.process, step) in abilities.external if step else lane.process in abilities.processes


def survey(transaction: Transaction, abilities: Abilities, bookmarks: Mapping[str, Micros]) -> Survey:
    """One statement, unless it finds a lane that is in a pool, or is new to `bookmarks`."""
    floor = abilities.ready_from
    asked = {name: max(bookmarks.get(name, floor), floor) for name in (*abilities.processes, *bookmarks)}
    found = lanes.survey(transaction, abilities, asked)
    heads = found.heads
    new = []
    for name in found.marked:
        if not can_take(abilities, named(name)):
            found.foreign.append(name)
        elif name not in asked:
            new.append(name)
    if new:
        heads |= lanes.heads(transaction, abilities, dict.fromkeys(new, floor))
    pooled = {name: pool for name in heads if (pool := named(name).pool)}
    states = pools.read(transaction, set(pooled.values())) if pooled else {}
    shared = [name for name in found.foreign if named(name).pool in states]
    found.others.update(lanes.fronts(transaction, shared))
    for pool in set(pooled.values()):
        own = {name: heads[name] for name in pooled if pooled[name] == pool}
        times = _opening_times(transaction, abilities, states[pool].state, own, found) if pool in states else {}
        for name, head in own.items():
            heads[name] = head._replace(at=min(times.get(name, math.inf), found.freed_at))
    return found


def kept_for_others(abilities: Abilities, pool: PoolState) -> list[Micros]:
    """For each place that is offered to other workers: until when."""
    return [until for lane, until in pool.kept_places().items() if not can_take(abilities, named(lane))]


def _opening_times(
    transaction: Transaction, abilities: Abilities, pool: PoolState, heads: Mapping[str, Head], found: Survey
) -> dict[str, float]:
    """A time that has come is exact, or a worker would spin. One that is to come is when to look again."""
    opens_at, kept = pool.opens_at(), kept_for_others(abilities, pool)
    if kept and pool.room() <= len(kept):
        opens_at = max(opens_at, min(kept))
    if opens_at > pool.now:
        return {name: max(head.since, opens_at) for name, head in heads.items()}
    full = pool.full_tenants()
    first_free, times = min([pool.first_paced_at, *full.values()]), dict[str, float]()
    are_all_free = not full and first_free == math.inf
    for name, head in heads.items():
        if not named(name).has_tenants:
            times[name] = max(head.since, full.get(NO_TENANT, 0))
        elif are_all_free or lanes.next_tenants(transaction, abilities, name, "", full, pool.now, 1):
            times[name] = head.since
        else:
            times[name] = min(first_free, lanes.next_in_lane(transaction, abilities, name))
    if not pool.is_down:
        return times
    fronts = {name: since for name, since in found.others.items() if named(name).pool == pool.name}
    return probes.times(pool, times, fronts | {name: head.since for name, head in heads.items()})


def soonest(found: Survey) -> float:
    return min([found.due_at, found.tick_at, *(head.at for head in found.heads.values())])

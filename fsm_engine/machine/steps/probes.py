"""Who sends the next probe of a pool whose breaker is open.

The lanes take turns whatever their priorities, and so do the tenants of a lane. So one that fails for reasons of
its own cannot keep the breaker open. The turns are stored with the breaker, since all workers share them.
"""

import math
from collections.abc import Collection, Mapping

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.steps.breaker import Down, Halted
from fsm_engine.machine.steps.lanes import named
from fsm_engine.machine.steps.pools import OFFER_STANDS, PoolState

# Steps that no worker takes must not keep the `at_most_once` ones out for ever.
_PATIENCE = 60 * SECOND


def in_turn(stage: Down, lanes: Collection[str]) -> list[str]:
    """Steps that may be repeated come first, and among them those whose last probe was longest ago."""
    return sorted(lanes, key=lambda name: (*_turn(stage, name), named(name).priority, name))


def _turn(stage: Down, lane: str) -> tuple[bool, int]:
    return named(lane).is_risky, [*stage.probed].index(lane) if lane in stage.probed else -1


def times(pool: PoolState, own: Mapping[str, float], fronts: Mapping[str, Micros]) -> dict[str, float]:
    """When each of a worker's `own` lanes may probe. `fronts` has those of other workers too."""
    stage, threshold = pool.stage, pool.allowance.breaker
    assert isinstance(stage, Down) and threshold
    safe = {name: since for name, since in fronts.items() if not named(name).is_risky}
    others = [name for name, since in safe.items() if name not in own and since <= pool.now]
    safe_at = min(safe.values(), default=math.inf)

    def earliest(lane: str) -> float:
        if not named(lane).is_risky:
            return stage.probe_at + OFFER_STANDS * any(_turn(stage, each) < _turn(stage, lane) for each in others)
        # One that is in flight may yet end in doubt.
        if isinstance(stage, Halted) or pool.by_process.total():
            return math.inf
        is_safe_one_near = safe_at <= pool.now + threshold.probe
        return max(safe_at, stage.probe_at) + _PATIENCE if is_safe_one_near else stage.probe_at

    return {lane: max(at, earliest(lane)) for lane, at in own.items()}

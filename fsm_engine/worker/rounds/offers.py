"""Sharing a pool's places with workers that have other steps.

A round fills the places that it has just freed, which would shut those workers out. So when it is their lane's
turn, the round writes an offer on the pool's row, and every worker that cannot take that lane leaves a place free.
"""

from fsm_engine.machine.steps.fairness import Places
from fsm_engine.machine.steps.lanes import Lane, name_of, named
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.worker.rounds.round import Round
from fsm_engine.worker.rounds.survey import kept_for_others


def is_offered_a_place(lane: Lane, pool: PoolState) -> bool:
    return name_of(lane) in pool.kept_places() and pool.room() > 0


def places(round: Round, abilities: Abilities, pool: PoolState) -> Places:
    """Those that this round may share out, with the lanes of other workers that may be offered one."""
    free = pool.room() - len(kept_for_others(abilities, pool))
    if free > round.room or not round.makes_offers:
        return Places(free, pool.by_process)
    offered = pool.recent_offers()
    others = [named(name) for name, at in round.agenda.others.items() if at <= pool.now and name not in offered]
    return Places(free, pool.by_process, sorted((lane for lane in others if lane.pool == pool.name), key=name_of))

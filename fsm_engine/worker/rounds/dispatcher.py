"""Filling a round's free slots from the lanes, in the order that `machine/steps/fairness.py` gives."""

import math
from collections import Counter
from collections.abc import Mapping

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps import fairness
from fsm_engine.machine.steps.fairness import Head
from fsm_engine.machine.steps.lanes import Lane, name_of, named
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.store.queues import pools
from fsm_engine.worker.rounds import offers, probing
from fsm_engine.worker.rounds.lane_server import LaneServer


class Dispatch:
    """For one round."""

    def __init__(self, server: LaneServer) -> None:
        self._server, self._round = server, server.round
        self._pools: dict[str, PoolState] = {}

    def run(self, waiting: Mapping[Lane, Head]) -> None:
        server, round = self._server, self._round
        freed = {each.before.pool for each in round.decisions if each.before.pool}
        # A pool that was full at the last look may have a place that this round has freed.
        due = (
            [*waiting, *(lane for lane in self._queued_in(freed) if lane not in waiting)] if freed else [*waiting]
        )
        if len(due) == 1 and due[0].pool is None and not due[0].has_tenants:
            round.must_look |= not server.serve(due[0], round.room, None)
        elif due:
            locked = pools.read(server.transaction, {lane.pool for lane in due if lane.pool}, "unless busy")
            self._pools = {name: each.state for name, each in locked.items() if self._is_settled(each.state)}
            self._share_out([lane for lane in due if lane.pool is None or lane.pool in self._pools])
            for each in locked.values():
                pools.save(server.transaction, each)
            full = {name for name, pool in self._pools.items() if pool.opens_at() == math.inf}
            round.still_full = full - {lane.pool for lane in waiting}
            changed = [lane for lane in due if lane.pool not in round.still_full]
            round.must_look |= any(lane.pool or lane.has_tenants for lane in changed)

    def _queued_in(self, names: set[str]) -> list[Lane]:
        round = self._round
        due = [named(name) for name, head in sorted(round.agenda.heads.items()) if head.since <= round.now]
        return [lane for lane in due if lane.pool in names and lane.process not in round.shut_out]

    def _is_settled(self, pool: PoolState) -> bool:
        """Takes in what this round has decided and not yet written. False if that has moved the breaker."""
        ended = [each for each in self._round.decisions if each.before.pool == pool.name]
        for decision in filter(_frees_its_place, ended):
            pool.count(decision.before.process, decision.before.tenant_key, -1)
        return not pool.would_move([each.verdict for each in ended if each.verdict])

    def _share_out(self, due: list[Lane]) -> None:
        server, round = self._server, self._round
        for pool in [each for each in self._pools.values() if each.is_down]:
            probing.probe(server, pool)
            due = [lane for lane in due if lane.pool != pool.name]
        for lane in due:
            if lane.pool and round.room > 0 and offers.is_offered_a_place(lane, self._pools[lane.pool]):
                server.serve(lane, 1, self._pools[lane.pool])
        while due and round.room > 0:
            places = {name: offers.places(round, server.abilities, pool) for name, pool in self._pools.items()}
            shares, dry = (
                fairness.share_out(round.room, due, self._held(), places, server.turns.rotas),
                set[Lane](),
            )
            for lane, share in shares.items():
                if lane.pool and lane not in due:
                    self._pools[lane.pool].offers[name_of(lane)] = round.now
                elif not server.serve(lane, share, self._pools[lane.pool] if lane.pool else None):
                    dry.add(lane)
            round.must_look |= bool(dry)
            due = [lane for lane in due if lane not in dry] if shares else []

    def _held(self) -> Counter[str]:
        return Counter([job.call.process for job in (*self._round.running, *self._round.begun)])


def _frees_its_place(decision: Decision) -> bool:
    is_overdue = decision.given_up and decision.given_up.running_until
    return decision.ends_lease and not is_overdue

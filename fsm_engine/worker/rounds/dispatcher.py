"""Filling a round's free slots from the lanes, in the order that `machine/steps/fairness.py` gives."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps import breaker, fairness, probes
from fsm_engine.machine.steps.breaker import Down
from fsm_engine.machine.steps.fairness import Cursor, Head, Places, Rota
from fsm_engine.machine.steps.lanes import Lane, name_of, named
from fsm_engine.machine.steps.pools import NO_TENANT, PoolState
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import lanes, pools
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.worker.rounds.round import Round
from fsm_engine.worker.rounds.survey import kept_for_others, survey

Begin = Callable[[list[Snapshot], PoolState | None], object]
"""Decides on instances that are claimed, each with a slot and with a place in the pool."""


class Rotation:
    """What a worker remembers from round to round."""

    def __init__(self) -> None:
        self.rotas: dict[str | None, Rota] = {}
        self.cursors = defaultdict[Lane, Cursor](Cursor)


class Dispatch:
    """For one round."""

    def __init__(
        self, transaction: Transaction, round: Round, abilities: Abilities, turns: Rotation, begin: Begin
    ) -> None:
        self._transaction, self._round, self._abilities = transaction, round, abilities
        self._turns, self._begin = turns, begin
        self._pools: dict[str, PoolState] = {}

    def run(self, waiting: Mapping[Lane, Head]) -> None:
        round = self._round
        freed = {each.before.pool for each in round.decisions if each.before.pool}
        # A pool that was full at the last look may have a place that this round has freed.
        due = (
            [*waiting, *(lane for lane in self._queued_in(freed) if lane not in waiting)] if freed else [*waiting]
        )
        if len(due) == 1 and due[0].pool is None and not due[0].has_tenants:
            round.must_look |= not self._serve(due[0], round.room)
        elif due:
            locked = pools.read(self._transaction, {lane.pool for lane in due if lane.pool}, "unless busy")
            self._pools = {name: each.state for name, each in locked.items() if self._is_settled(each.state)}
            self._share_out([lane for lane in due if lane.pool is None or lane.pool in self._pools])
            for each in locked.values():
                pools.save(self._transaction, each)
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
        round = self._round
        for pool in [each for each in self._pools.values() if each.is_down]:
            self._probe(pool)
            due = [lane for lane in due if lane.pool != pool.name]
        for lane in due:
            if lane.pool and round.room > 0 and self._has_offer(lane, self._pools[lane.pool]):
                self._serve(lane, 1)
        while due and round.room > 0:
            places = {name: self._places(pool) for name, pool in self._pools.items()}
            shares, dry = fairness.share_out(round.room, due, self._held(), places, self._turns.rotas), set[Lane]()
            for lane, share in shares.items():
                if lane.pool and lane not in due:
                    self._pools[lane.pool].offers[name_of(lane)] = round.now
                elif not self._serve(lane, share):
                    dry.add(lane)
            round.must_look |= bool(dry)
            due = [lane for lane in due if lane not in dry] if shares else []

    def _has_offer(self, lane: Lane, pool: PoolState) -> bool:
        return name_of(lane) in pool.kept_places() and pool.room() > 0

    def _places(self, pool: PoolState) -> Places:
        round, free = self._round, pool.room() - len(kept_for_others(self._abilities, pool))
        if free > round.room or not round.makes_offers:
            return Places(free, pool.by_process)
        offered = pool.recent_offers()
        others = [
            named(name) for name, at in round.agenda.others.items() if at <= pool.now and name not in offered
        ]
        return Places(
            free, pool.by_process, sorted((lane for lane in others if lane.pool == pool.name), key=name_of)
        )

    def _held(self) -> Counter[str]:
        return Counter([job.call.process for job in (*self._round.running, *self._round.begun)])

    def _probe(self, pool: PoolState) -> None:
        round, room = self._round, self._round.room
        if not (pool.room() and room > 0):
            return
        # Anew, under the pool's lock, since an `at_most_once` step must not go while another kind waits.
        heads = survey(self._transaction, self._undecided(), round.agenda.bookmarks).heads
        own = [
            name for name in heads if named(name).pool == pool.name and named(name).process not in round.shut_out
        ]
        assert isinstance(pool.stage, Down)
        for name in probes.in_turn(pool.stage, [name for name in own if heads[name].at <= round.now]):
            cursor = self._turns.cursors[named(name)] = Cursor(pool.stage.probed.get(name, ""), round.now)
            self._serve(named(name), 1)
            if round.room < room:
                pool.stage = breaker.after_probe(pool.stage, name, cursor.after)
                return

    def _serve(self, lane: Lane, share: int) -> bool:
        """Whether the lane may have more to give in this round."""
        name, round = name_of(lane), self._round
        pool, room = self._pools[lane.pool] if lane.pool else None, round.room
        if pool:
            pool.offers.pop(name, None)
        since = max(round.agenda.bookmarks.get(name, self._abilities.ready_from), self._abilities.ready_from)
        abilities = self._undecided()._replace(ready_from=since)
        if lane.has_tenants:
            hands = self._deal(lane, share, abilities, pool)
            self._begin(lanes.claim_for_tenants(self._transaction, abilities, name, hands), pool)
            return room - round.room >= len(hands) > 0
        if not (most := int(min(share, pool.room_for(NO_TENANT))) if pool else share):
            return False
        claimed, has_more = lanes.claim(self._transaction, abilities, name, most)
        self._begin(claimed, pool)
        return has_more and room - round.room == share

    def _deal(self, lane: Lane, share: int, abilities: Abilities, pool: PoolState | None) -> dict[str, int]:
        transaction, name, now = self._transaction, name_of(lane), self._round.now
        cursor, full = self._turns.cursors[lane], [*pool.full_tenants()] if pool else []
        admitted_by, tenants = min(cursor.admits_until, now), list[str]()
        if cursor.after:
            tenants = lanes.next_tenants(transaction, abilities, name, cursor.after, full, admitted_by, share)
        if len(tenants) < share:
            cursor.start_over(now)
            tenants += lanes.next_tenants(
                transaction, abilities, name, "", full + tenants, now, share - len(tenants)
            )
        if pool:
            pools.read_paced(transaction, pool, tenants)
        hands = fairness.deal(share, {each: pool.room_for(each) if pool else share for each in tenants})
        cursor.after = next(reversed(hands), "")
        return hands

    def _undecided(self) -> Abilities:
        """Rows are written only at the end of the round, so a query would find those that it has decided on."""
        decided = [each.before.uid for each in self._round.decisions if each.before.lane]
        if not decided:
            return self._abilities
        return self._abilities._replace(set_aside=[*self._abilities.set_aside, *decided])


def _frees_its_place(decision: Decision) -> bool:
    is_overdue = decision.given_up and decision.given_up.running_until
    return decision.before.lease not in (None, decision.after.lease) and not is_overdue

"""Claiming a share of one lane: its oldest attempts, or those of its tenants in turn."""

from collections import defaultdict
from collections.abc import Callable

from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps import fairness
from fsm_engine.machine.steps.fairness import Cursor, Rota
from fsm_engine.machine.steps.lanes import Lane, name_of
from fsm_engine.machine.steps.pools import NO_TENANT, PoolState
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import lanes, pools
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.worker.rounds.round import Round

Begin = Callable[[list[Snapshot], PoolState | None], object]
"""Decides on instances that are claimed, each with a slot and with a place in the pool."""


class Rotation:
    """What a worker remembers from round to round."""

    def __init__(self) -> None:
        self.rotas: dict[str | None, Rota] = {}
        self.cursors = defaultdict[Lane, Cursor](Cursor)


class LaneServer:
    """For one round."""

    def __init__(
        self, transaction: Transaction, round: Round, abilities: Abilities, turns: Rotation, begin: Begin
    ) -> None:
        self.transaction, self.round, self.abilities, self.turns = transaction, round, abilities, turns
        self._begin = begin

    def serve(self, lane: Lane, share: int, pool: PoolState | None) -> bool:
        """Whether the lane may have more to give in this round."""
        name, round, room = name_of(lane), self.round, self.round.room
        if pool:
            pool.offers.pop(name, None)
        since = max(round.agenda.bookmarks.get(name, self.abilities.ready_from), self.abilities.ready_from)
        abilities = self.undecided()._replace(ready_from=since)
        if lane.has_tenants:
            hands = self._deal(lane, share, abilities, pool)
            self._begin(lanes.claim_for_tenants(self.transaction, abilities, name, hands), pool)
            return room - round.room >= len(hands) > 0
        if not (most := int(min(share, pool.room_for(NO_TENANT))) if pool else share):
            return False
        claimed, has_more = lanes.claim(self.transaction, abilities, name, most)
        self._begin(claimed, pool)
        return has_more and room - round.room == share

    def _deal(self, lane: Lane, share: int, abilities: Abilities, pool: PoolState | None) -> dict[str, int]:
        transaction, name, now = self.transaction, name_of(lane), self.round.now
        cursor, full = self.turns.cursors[lane], [*pool.full_tenants()] if pool else []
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

    def undecided(self) -> Abilities:
        """Rows are written only at the end of the round, so a query would find those that it has decided on."""
        decided = [each.before.uid for each in self.round.decisions if each.before.lane]
        if not decided:
            return self.abilities
        return self.abilities._replace(set_aside=[*self.abilities.set_aside, *decided])

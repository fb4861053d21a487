"""The second half of a round: claiming what has messages or a due time, and attempts for the free slots."""

from collections.abc import Sequence

from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.triggers import Wake
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import claims, pools
from fsm_engine.store.writes.claims import Abilities
from fsm_engine.worker.rounds.decider import Decider, in_time
from fsm_engine.worker.rounds.round import Round

_TIMERS_PER_ROUND = 200
_MESSAGES_PER_ROUND = 500


class _TreeNews:
    """The trees in which this round's timers and messages have set off messages, which are not written yet.

    So that a late worker decides as a punctual one would have, those who are to hear of them wait for a round.
    """

    def __init__(self) -> None:
        self._with_orders: set[int] = set()
        self._with_reports: set[int] = set()

    def note(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            for _, body in decision.messages:
                trees = self._with_orders if isinstance(body, Order) else self._with_reports
                trees.add(decision.after.root_uid or decision.after.uid)

    def comes_before(self, snapshot: Snapshot) -> bool:
        is_parent = snapshot.progress.join is not None
        tree = snapshot.root_uid or snapshot.uid
        return snapshot.root_uid in self._with_orders or (is_parent and tree in self._with_reports)


class Claimer:
    def __init__(self, decider: Decider, catalog: Catalog, root: Snapshot | None) -> None:
        self._decider = decider
        self._catalog = catalog
        self._root = root
        self._turn = 0
        self._most_timers = _TIMERS_PER_ROUND
        """It follows how many there is time to decide on, so that the values of the rest are not read in vain."""

    def abilities(self, round: Round) -> Abilities:
        own = self._catalog.abilities()._replace(set_aside=list(self._decider.set_aside), barred=round.barred)
        own = round.agenda.bookmarked(own)
        if self._root is None:
            return own
        # Nothing of its tree was queued before that, so a backlog of others is never read.
        since = self._root.created_at
        return own._replace(
            tree=self._root.uid, scheduled=(), ready_from=max(own.ready_from, since), pooled_from=since
        )

    def claim(self, unit: UnitOfWork, round: Round) -> None:
        has_timers = round.takes_timers and round.agenda.due_at <= round.now
        if not has_timers and round.room <= 0:
            return
        # Rows are written only at the end of the round, so a query may find one that is already decided.
        decided = {decision.after.uid for decision in round.decisions}
        transaction, abilities = unit.transaction, self.abilities(round)
        news, actor = _TreeNews(), self._decider.actor

        def wake(claimed: list[Snapshot], *, have_messages: bool = False, pool: str | None = None) -> int:
            """Returns how many there was no time for."""
            snapshots = [each for each in claimed if each.uid not in decided]
            unit.expect(snapshots, have_messages=have_messages)
            left = len(snapshots)
            for snapshot in in_time(snapshots):
                left -= 1
                if have_messages or not news.comes_before(snapshot):
                    decided.add(snapshot.uid)
                    self._decider.decide(
                        unit, round, snapshot, Wake(slot=self._decider.slot(round, pool), actor=actor), 0
                    )
                    news.note(round.decisions[-1:])
            return left

        if has_timers:
            wake(claims.claim_recipients(transaction, abilities, _MESSAGES_PER_ROUND), have_messages=True)
            left = wake(due := claims.claim(transaction, claims.CLAIM_DUE, abilities, self._most_timers))
            self._most_timers = len(due) - left + 1 if left else min(2 * self._most_timers, _TIMERS_PER_ROUND)
        for pool in self._queues(transaction, round):
            begun, slots = len(round.begun), round.room
            if pool is None and slots > 0:
                wake(claims.claim(transaction, claims.CLAIM_READY, abilities, slots))
            elif pool and (room := min(slots, _room(pool, round))) > 0:
                wake(
                    claims.claim(transaction, claims.CLAIM_POOLED, abilities, int(room), pool.name), pool=pool.name
                )
                if _room(pool, round) == len(round.begun) - begun and not pool.allowance.gap:
                    round.full_pools.add(pool.name)
                if pool.allowance.gap:
                    next_at = pool.allowance.after(len(round.begun) - begun, pool.next_at, round.now)
                    pools.pace(transaction, pool.name, next_at)

    def _queues(self, transaction: Transaction, round: Round) -> list[pools.Locked | None]:
        """Those to claim attempts from: pools, and None for all other steps. Each goes first in its turn."""
        if round.room <= 0 or not self._catalog.repertoire.functions:
            return []
        queues: list[pools.Locked | None] = [None] if round.agenda.ready_at <= round.now else []
        if round.agenda.pooled_at <= round.now or any(each.before.pool for each in round.decisions):
            queues += claims.lock_pools(transaction, self.abilities(round))
        if len(queues) < 2:
            return queues
        self._turn = (self._turn + 1) % len(queues)
        return queues[self._turn :] + queues[: self._turn]


def _room(pool: pools.Locked, round: Round) -> float:
    """The places that this round has freed are not written yet."""
    freed = sum(
        each.before.pool == pool.name and each.before.lease not in (None, each.after.lease)
        for each in round.decisions
        if not (each.given_up and each.given_up.running_until)
    )
    return pool.allowance.room(pool.in_flight - freed, pool.next_at, round.now)

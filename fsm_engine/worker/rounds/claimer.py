"""The second half of a round: claiming what has messages or a due time, and attempts for the free slots."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.fairness import Head, others_wait, party_of
from fsm_engine.machine.steps.lanes import Lane
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.machine.triggers import Wake
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.queues import claims
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.worker.rounds.decider import Decider, in_time
from fsm_engine.worker.rounds.dispatcher import Dispatch
from fsm_engine.worker.rounds.lane_server import LaneServer, Rotation
from fsm_engine.worker.rounds.round import Round

_TIMERS_PER_ROUND = 200
_MESSAGES_PER_ROUND = 500
_since = attrgetter("since")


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


class _Waker:
    """Decides on the instances that one round has claimed."""

    def __init__(self, decider: Decider, unit: UnitOfWork, round: Round) -> None:
        self._decider, self._unit, self._round = decider, unit, round
        self._decided = {decision.after.uid for decision in round.decisions}
        self._news = _TreeNews()

    def wake(
        self,
        claimed: list[Snapshot],
        pool: PoolState | None = None,
        *,
        behind: Mapping[Lane, Head] = {},
        have_messages: bool = False,
    ) -> int:
        """Returns how many there was no time for.

        A timer or a message must not take an instance past the queue. So it gets no slot while others wait in the
        lanes that it is `behind`.
        """
        decider, unit, round = self._decider, self._unit, self._round
        # Rows are written only at the end of the round, so a query may find one that is already decided.
        snapshots = [each for each in claimed if each.uid not in self._decided]
        unit.expect(snapshots, have_messages=have_messages)
        left = len(snapshots)
        for snapshot in in_time(snapshots):
            left -= 1
            if have_messages or not self._news.comes_before(snapshot):
                self._decided.add(snapshot.uid)
                must_queue = behind and others_wait(party_of(snapshot), behind)
                slot = None if must_queue else decider.slot(round, snapshot, pool)
                decision = decider.decide(unit, round, snapshot, Wake(slot=slot, actor=decider.actor), 0)
                self._news.note(round.decisions[-1:])
                if pool and decision and decision.call and decision.after.pool == pool.name:
                    pool.begin(snapshot.process, snapshot.tenant_key)
        return left


class Claimer:
    def __init__(self, decider: Decider, abilities: Callable[[], Abilities], rotation: Rotation) -> None:
        self._decider = decider
        self._abilities = abilities
        self._rotation = rotation
        self._most_timers = _TIMERS_PER_ROUND
        """It follows how many there is time to decide on, so that the values of the rest are not read in vain."""

    def abilities(self, round: Round) -> Abilities:
        set_aside, due_from = list(self._decider.set_aside), round.agenda.due_from
        abilities = self._abilities()._replace(set_aside=set_aside, barred=round.barred, due_from=due_from)
        if broken := self._decider.schedules_set_aside:
            return abilities._replace(scheduled=[each for each in abilities.scheduled if each not in broken])
        return abilities

    def claim(self, unit: UnitOfWork, round: Round) -> None:
        agenda, transaction, now = round.agenda, unit.transaction, round.now
        is_queued = agenda.heads and min(map(_since, agenda.heads.values())) <= now
        if not (agenda.is_stale or agenda.due_at <= now or (is_queued and round.room > 0)):
            return
        # A lane that was empty at the last look may go first now.
        if agenda.is_stale or (round.has_news and round.room > 0):
            agenda.look(transaction, self.abilities(round))
        abilities, waiting = self.abilities(round), agenda.waiting(now, round.shut_out)
        waker = _Waker(self._decider, unit, round)
        if round.takes_timers and agenda.due_at <= now:
            recipients = claims.claim_recipients(transaction, abilities, _MESSAGES_PER_ROUND)
            waker.wake(recipients, behind=waiting, have_messages=True)
            left = waker.wake(due := claims.claim_due(transaction, abilities, self._most_timers), behind=waiting)
            self._most_timers = len(due) - left + 1 if left else min(2 * self._most_timers, _TIMERS_PER_ROUND)
            round.must_look = True
        if round.room > 0:
            Dispatch(LaneServer(transaction, round, abilities, self._rotation, waker.wake)).run(waiting)

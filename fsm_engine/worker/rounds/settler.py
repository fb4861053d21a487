"""The first half of a round: deciding on the attempts that have ended, and keeping the leases of the rest.

The commit that ends one step begins the next under a new token, so an instance stays with its worker from step to
step and is not read again. Nor is it locked first: the write itself checks that the worker's copy was still true.
An instance that has changed is left out, and is locked and read in the next round. So is one whose statement got
no reply. If its token is still the same, it is decided anew, and the version check admits only one of the writes.
"""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.steps.fairness import PARTY, must_give_up, others_wait
from fsm_engine.models import Reason
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import audit, given_up, instances
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.rounds import leases
from fsm_engine.worker.rounds.decider import Decider, in_time
from fsm_engine.worker.rounds.round import Round

# After a step that took this long, a trip through the queue costs next to nothing.
_SLOW = SECOND // 10
_party_of = attrgetter(*(f"snapshot.{name}" for name in PARTY))


class Settler:
    def __init__(self, decider: Decider, lease: Micros) -> None:
        self._decider = decider
        self._lease = lease
        self.renewed_at: Micros = 0

    def settle(self, unit: UnitOfWork, round: Round) -> None:
        # Renewing comes before claiming, so a worker that was held up never takes over from itself.
        round.has_renewed = not 0 <= round.now - self.renewed_at < self._lease // 4
        if round.agenda.heads and 0 < round.free_slots <= len(round.ended):
            round.making_way = _making_way(round)
        # A worker that took an instance over from itself may have two outcomes for it, and only one counts.
        has_twins = len({job.uid for job in round.ended}) < len(round.ended)
        if round.has_renewed or round.checks_running or has_twins:
            holdings = self._keep_leases(unit.transaction, round, [*round.ended, *round.running])
            self._settle_locked(unit, round, round.ended, holdings)
        elif left := self._settle_unlocked(unit, round):
            self._settle_locked(unit, round, left, self._keep_leases(unit.transaction, round, left))

    def _settle_unlocked(self, unit: UnitOfWork, round: Round) -> list[Job]:
        """Returns the jobs whose instances must be locked first."""
        left = [job for job in round.ended if job.has_missed]
        for job in in_time([job for job in round.ended if not job.has_missed][: round.most_attempts]):
            if decision := unit.decide_unlocked(job.snapshot, self._decider.ending(round, job)):
                self._decider.add(unit, round, decision, job.streak)
                round.settled.append(job)
                round.unlocked[job.uid] = job
            else:
                left.append(job)
        return left

    def _keep_leases(self, transaction: Transaction, round: Round, jobs: Sequence[Job]) -> leases.Holdings:
        holdings = leases.lock(transaction, jobs)
        if round.has_renewed:
            leases.renew(transaction, holdings, self._lease)
            given_up.renew(transaction, round.overdue, round.now + self._lease)
            round.renewed = list(holdings.held)
        for job in holdings.lost:
            if not self._confirm(transaction, round, job):
                (round.late if job in round.ended else round.taken_over).append(job)
        round.cancelled = [
            job
            for job, each in holdings.held.items()
            if each.reason == Reason.UNDOING and job.call.work.kind == "run"
        ]
        return holdings

    def _confirm(self, transaction: Transaction, round: Round, job: Job) -> bool:
        """Whether it was this worker's own statement that took its token away."""
        if job.unconfirmed is None:
            return False
        decision, successor = job.unconfirmed
        if not audit.holds(transaction, job.uid, decision.records[0]):
            return False
        round.begun += leases.take_up(transaction, [successor] if successor else [], self._lease).held
        round.settled.append(job)
        round.confirmed.append(decision)
        round.agenda.forget()
        return True

    def _settle_locked(
        self, unit: UnitOfWork, round: Round, ended: Sequence[Job], holdings: leases.Holdings
    ) -> None:
        held = [job for job in ended if job in holdings.held]
        for job in ended:
            if job not in holdings.held and job not in holdings.lost:
                # Another has locked its instance. It keeps its slot.
                job.has_missed, round.free_slots = True, round.free_slots - 1
        del held[round.most_attempts :]
        # A command came during the attempt, so the worker's own copy will not do.
        changed = [job.uid for job in held if not holdings.held[job].matches(job.snapshot)]
        reread = {snapshot.uid: snapshot for snapshot in instances.by_uids(unit.transaction, changed)}
        unit.expect([job.snapshot for job in held])
        for job in in_time(held):
            self._decider.decide_on_outcome(unit, round, reread.get(job.uid, job.snapshot), job)
            round.settled.append(job)


def _making_way(round: Round) -> set[Job]:
    waiting, ended = round.agenda.waiting(round.now), Counter(map(_party_of, round.ended))
    contested = {party for party in ended if others_wait(party, waiting)}
    if not contested:
        return set()
    owed, jobs = must_give_up(ended, Counter(map(_party_of, round.running)) + ended, waiting), set()
    for job in round.ended:
        party = _party_of(job)
        if party in contested and (owed[party] > 0 or round.now - job.snapshot.updated_at >= _SLOW):
            owed[party] -= 1
            jobs.add(job)
    return jobs

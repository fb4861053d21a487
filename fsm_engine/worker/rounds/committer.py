"""Committing a round, and finding out what became of a commit whose reply was lost.

A round with nothing to lock or claim is one statement on PostgreSQL.
"""

import time
from collections.abc import Callable
from typing import Any

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps.needs import Company
from fsm_engine.machine.triggers import Slot
from fsm_engine.runtime.apply import flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.runtime.vacancies import Booking
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import claims
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.store.writes import audit, instances
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.rounds import leases
from fsm_engine.worker.rounds.claimer import Claimer
from fsm_engine.worker.rounds.decider import Decider
from fsm_engine.worker.rounds.lane_server import Rotation
from fsm_engine.worker.rounds.round import SMALL_ROUND, Round
from fsm_engine.worker.rounds.settler import Settler
from fsm_engine.worker.rounds.writer import Writer

_ANY_COMPANY = frozenset(Company)


class Committer:
    def __init__(
        self,
        catalog: Catalog,
        actor: str,
        lease: Micros,
        resources: Any,
        abilities: Callable[[], Abilities] | None = None,
    ) -> None:
        """`abilities` narrows what it takes, from all that the catalog has."""
        self._catalog = catalog
        self._actor = actor
        self._lease = lease
        self._resources = resources
        self._idle_timeout = leases.idle_timeout(lease)
        self._most_attempts = SMALL_ROUND
        self.decider = decider = Decider(catalog, actor, lease, resources)
        self._grantor = decider.grantor
        self._settler = Settler(decider, lease)
        self._abilities = abilities or catalog.abilities
        self._claimer = Claimer(decider, self._abilities, Rotation())
        self._writer = Writer(announces=False)

    def commit(self, round: Round) -> None:
        database, round.most_attempts = self._catalog.backend, self._most_attempts
        with (
            database.after_callers(),
            database.write(self._idle_timeout, by_key=True, lazily=not round.checks_running) as transaction,
        ):
            asked_at, round.now = time.monotonic(), transaction.now
            round.leases_until = self._grantor.until(round.now)
            round.leases_end_at = asked_at + (round.leases_until - round.now) / SECOND
            unit = UnitOfWork(self._catalog, transaction, "unless busy")
            self._settler.settle(unit, round)
            # Or a queue of instances that cannot be written would keep outcomes and leases waiting.
            if not self._writer.is_behind:
                self._claimer.claim(unit, round)
            self._write(transaction, round)
        attempts = max(len(round.settled), len(round.begun))
        self._most_attempts = max(2 * attempts, self._most_attempts // 2, SMALL_ROUND)
        if round.has_renewed:
            self._settler.renewed_at = round.now

    def _write(self, transaction: Transaction, round: Round) -> None:
        """Also works out when to look next, and tells the other workers of what this one has left for them."""
        agenda, decisions = round.agenda, flattened(round.decisions)
        must_look = round.must_look
        for decision in decisions:
            before, after = decision.before, decision.after
            if before.pool or after.pool:
                must_look |= not _only_hands_on_a_place(round, decision)
            if after.ready_at is not None and after.pool is None and after.ready_at <= round.now:
                transaction.announce()
            if decision.messages_read and after.lease and after.progress.is_cancelling:
                # The attempt in flight, on whichever worker, is to hear of the cancel.
                transaction.announce()
        if must_look:
            transaction.begin()
        self._writer.write(transaction, round, self.decider)
        if must_look:
            agenda.look(transaction, self._claimer.abilities(round))
            is_wanted = any(each.before.pool in agenda.pools_of_others for each in decisions)
            if is_wanted or (decisions and any(lane.pool for lane in agenda.waiting(round.now))):
                transaction.announce()
        else:
            agenda.note(decisions, self._abilities, round.now)
        round.is_written = True

    def has_landed(self, round: Round) -> bool:
        """Whether a commit whose reply never came took place. If so, its leases are checked and renewed."""
        witness = next((decision for decision in round.decisions if decision.records), None)
        if witness is None:
            return False
        with self._catalog.database.write() as transaction:
            asked_at = time.monotonic()
            # Taking the locks waits for that commit, should the server still be working on it.
            claims.await_locks(transaction, [each.after.uid for each in round.decisions])
            if not audit.holds(transaction, witness.after.uid, witness.records[0]):
                return False
            holdings = leases.take_up(transaction, round.begun, self._lease)
            round.leases_end_at = asked_at + self._lease / SECOND
        round.begun, round.renewed = list(holdings.held), ()
        return True

    def slot_for_a_start(self, now: Micros) -> Slot:
        """An attempt that needs the right company is left to a round."""
        repertoire, grantor = self._catalog.repertoire, self._grantor
        token, until = grantor.new_token(), grantor.until(now)
        return Slot(token, until, repertoire.meets, None, repertoire.transactional, _ANY_COMPANY, self._actor)

    def job_of_a_start(self, booking: Booking) -> Job:
        assert booking.decision and booking.decision.call
        after = booking.decision.after
        job = Job(self._catalog, after, booking.decision.call, after, self._resources, self._lease, 1)
        job.lease_ends_at = booking.at + ((after.due_at or 0) - after.updated_at) / SECOND
        return job

    def confirm_start(self, booking: Booking) -> bool:
        """Whether a start with a lost or slow reply is stored under our lease. If so, that is renewed."""
        assert booking.decision
        after, asked_at = booking.decision.after, time.monotonic()
        with self._catalog.database.write(self._idle_timeout) as transaction:
            stored = instances.bare_by_id(transaction, after.id)
            if not stored or stored.lease != after.lease:
                return False
            after.uid = stored.uid
            holdings = leases.take_up(transaction, [self.job_of_a_start(booking)], self._lease)
        if holdings.held:
            booking.at = asked_at
        return not holdings.lost


def _only_hands_on_a_place(round: Round, decision: Decision) -> bool:
    """Then a look would find nothing new, and the next attempt would wait for it."""
    before, after = decision.before, decision.after
    is_queued = after.pool is not None and after.lease is None
    return not (is_queued or decision.given_up) and {before.pool, after.pool} <= {None, *round.still_full}

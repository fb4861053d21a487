"""One round of a worker: a single commit for every outcome that is ready, and for all that it claims.

The commit that ends one step begins the next under a new token, so an instance stays with its worker
from step to step and is not read again.
"""

import itertools
import logging
import math
import secrets
import time
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import TTLCache

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import StorageError
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.decide import quarantine
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.needs import KEEPS_OUT, Company
from fsm_engine.machine.triggers import Ended, Slot, Wake
from fsm_engine.models import Reason
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork, apply, flattened
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import audit, claims, given_up, instances, pools
from fsm_engine.store.writes.claims import Abilities
from fsm_engine.store.writes.codec import WrittenByNewer
from fsm_engine.worker import leases
from fsm_engine.worker.agenda import Agenda
from fsm_engine.worker.jobs import Job

log = logging.getLogger("fsm_engine.worker")

# After this many attempts in a row an instance goes to the back of the queue, so a loop starves nobody.
_LONGEST_STREAK = 100
# Steps that begin together end together, and each then idles while the others are decided on. Small rounds split
# such a crowd. Their limit doubles while they are full, so that a busy worker shares a commit among many.
_SMALL_ROUND = 8
_TIMERS_PER_ROUND = 200
_MESSAGES_PER_ROUND = 500
# Locks are held meanwhile, and heartbeats wait.
_DECIDING_SECONDS = 0.25
_SET_ASIDE_SECONDS = 60


@dataclass
class Round:
    """What to do, and then what was done."""

    ended: Sequence[Job]
    """Their outcomes are to be committed."""
    running: Sequence[Job]
    free_slots: int
    """How many attempts it may begin, in the slots of `ended` too. Zero when the worker is stopping."""
    takes_timers: bool
    checks_running: bool
    agenda: Agenda
    overdue: Sequence[str] = ()
    """The tokens of the attempts that were given up, and still run in this process."""
    barred: set[Company] = field(default_factory=set)
    """The attempts that it must not begin. Those that it does begin add to this."""

    now: Micros = 0
    leases_end_at: float = 0
    """Of those that it begins or renews, by this host's clock."""
    decisions: list[Decision] = field(default_factory=list)
    begun: list[Job] = field(default_factory=list)
    cancelled: list[Job] = field(default_factory=list)
    taken_over: list[Job] = field(default_factory=list)
    settled: list[Job] = field(default_factory=list)
    late: list[Job] = field(default_factory=list)
    """They ended after they were taken over. Any that are neither settled nor late wait for the next round."""
    full_pools: set[str] = field(default_factory=set)
    decides_until: float = 0
    has_renewed: bool = False
    renewed: Sequence[Job] = ()
    is_written: bool = False
    """Every statement ran, so an error after this is the commit's and leaves it in doubt."""

    def is_long_enough(self) -> bool:
        return bool(self.decisions) and time.monotonic() > self.decides_until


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


class Committer:
    def __init__(
        self, catalog: Catalog, actor: str, lease: Micros, resources: Any, root: Snapshot | None = None
    ) -> None:
        self._root = root
        self._catalog = catalog
        self._actor = actor
        self._lease = lease
        self._resources = resources
        prefix = secrets.token_hex(6)
        self._tokens = (f"{prefix}-{number}" for number in itertools.count())
        self._renewed_at: Micros = 0
        self._most_attempts = _SMALL_ROUND
        self._turn = 0
        self._set_aside: MutableMapping[int, None] = TTLCache(math.inf, _SET_ASIDE_SECONDS)

    def _abilities(self, round: Round) -> Abilities:
        own = self._catalog.abilities()._replace(set_aside=list(self._set_aside), barred=round.barred)
        own = round.agenda.bookmarked(own)
        if self._root is None:
            return own
        # Nothing of its tree was queued before that, so a backlog of others is never read.
        since = self._root.created_at
        return own._replace(
            tree=self._root.uid, scheduled=(), ready_from=max(own.ready_from, since), pooled_from=since
        )

    def commit(self, round: Round) -> None:
        database = self._catalog.backend
        with (
            database.after_callers(),
            database.write(leases.idle_timeout(self._lease), by_key=True) as transaction,
        ):
            holdings = self._keep_leases(transaction, round)
            round.decides_until = time.monotonic() + _DECIDING_SECONDS
            unit = UnitOfWork(self._catalog, transaction)
            self._settle(unit, round, holdings)
            self._claim(unit, round)
            apply(transaction, round.decisions, announces=False)
            self._plan(transaction, round)
            round.is_written = True
        attempts = max(len(round.settled), len(round.begun))
        self._most_attempts = max(2 * attempts, self._most_attempts // 2, _SMALL_ROUND)
        if round.has_renewed:
            self._renewed_at = round.now

    def has_landed(self, round: Round) -> bool:
        """Whether a commit whose reply never came took place. If so, its leases are checked and renewed."""
        witness = next((decision for decision in round.decisions if decision.records), None)
        if witness is None:
            return False
        with self._catalog.database.write() as transaction:
            # Taking the locks waits for that commit, should the server still be working on it.
            claims.await_locks(transaction, [each.after.uid for each in round.decisions])
            if not audit.holds(transaction, witness.after.uid, witness.records[0]):
                return False
            holdings = leases.lock(transaction, round.begun)
            leases.renew(transaction, holdings, self._lease)
            round.leases_end_at = time.monotonic() + self._lease / SECOND
        round.begun, round.renewed = list(holdings.held), ()
        return True

    def _keep_leases(self, transaction: Transaction, round: Round) -> leases.Holdings:
        """Lock the instances whose jobs have ended and, when it is time, look after those still running."""
        holdings = leases.lock(transaction, [*round.ended, *(round.running if round.checks_running else ())])
        # Only now, when the server's time has come with the locks.
        round.now, round.leases_end_at = transaction.now, time.monotonic() + self._lease / SECOND
        # Renewing comes before claiming, so a worker that was held up never takes over from itself.
        round.has_renewed = not 0 <= round.now - self._renewed_at < self._lease // 4
        if round.has_renewed:
            if not round.checks_running:
                holdings = leases.lock(transaction, [*round.ended, *round.running])
            leases.renew(transaction, holdings, self._lease)
            given_up.renew(transaction, round.overdue, round.now + self._lease)
            round.renewed = list(holdings.held)
        for job in holdings.lost:
            (round.late if job in round.ended else round.taken_over).append(job)
        round.cancelled = [
            job
            for job, each in holdings.held.items()
            if each.reason == Reason.UNDOING and job.call.work.kind == "run"
        ]
        return holdings

    def _settle(self, unit: UnitOfWork, round: Round, holdings: leases.Holdings) -> None:
        held = [job for job in round.ended if job in holdings.held]
        locked_by_others = len(round.ended) - len(held) - len(round.late)
        round.free_slots = min(round.free_slots - locked_by_others, self._most_attempts)
        del held[self._most_attempts :]
        # A command came during the attempt, so the worker's own copy will not do.
        changed = [job.uid for job in held if not holdings.held[job].matches(job.snapshot)]
        reread = {snapshot.uid: snapshot for snapshot in instances.by_uids(unit.transaction, changed)}
        unit.expect([job.snapshot for job in held])
        for job in held:
            if round.is_long_enough():
                return
            assert job.outcome is not None
            slot = self._slot(round) if job.streak < _LONGEST_STREAK else None
            running_until = round.now + self._lease if job.is_straggler else None
            trigger = Ended(job.token, job.outcome, running_until, slot=slot, actor=self._actor)
            self._decide(unit, round, reread.get(job.uid, job.snapshot), trigger, job.streak)
            round.settled.append(job)

    def _claim(self, unit: UnitOfWork, round: Round) -> None:
        # Rows are written only at the end of the round, so a query may find one that is already decided.
        decided = {decision.after.uid for decision in round.decisions}
        transaction, abilities = unit.transaction, self._abilities(round)

        news = _TreeNews()

        def wake(claimed: list[Snapshot], *, have_messages: bool = False, pool: str | None = None) -> None:
            snapshots = [each for each in claimed if each.uid not in decided]
            unit.expect(snapshots, have_messages=have_messages)
            for snapshot in snapshots:
                if not round.is_long_enough() and (have_messages or not news.comes_before(snapshot)):
                    decided.add(snapshot.uid)
                    self._decide(unit, round, snapshot, Wake(slot=self._slot(round, pool), actor=self._actor), 0)
                    news.note(round.decisions[-1:])

        if round.takes_timers and round.agenda.due_at <= round.now:
            wake(claims.claim_recipients(transaction, abilities, _MESSAGES_PER_ROUND), have_messages=True)
            wake(claims.claim(transaction, claims.CLAIM_DUE, abilities, _TIMERS_PER_ROUND))
        for pool in self._queues(transaction, round):
            begun, slots = len(round.begun), round.free_slots - len(round.begun)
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
        if len(round.begun) >= round.free_slots or not self._catalog.repertoire.functions:
            return []
        queues: list[pools.Locked | None] = [None] if round.agenda.ready_at <= round.now else []
        if round.agenda.pooled_at <= round.now or any(each.before.pool for each in round.decisions):
            queues += claims.lock_pools(transaction, self._abilities(round))
        if len(queues) < 2:
            return queues
        self._turn = (self._turn + 1) % len(queues)
        return queues[self._turn :] + queues[: self._turn]

    def _plan(self, transaction: Transaction, round: Round) -> None:
        """Work out when to look next, and tell the other workers of what this one left for them."""
        agenda = round.agenda
        has_emptied_queue = agenda.ready_at <= round.now and len(round.begun) < round.free_slots
        decisions = flattened(round.decisions)
        stirred = {pool for each in decisions for pool in (each.before.pool, each.after.pool) if pool}
        has_pools = agenda.pooled_at <= round.now or not stirred <= round.full_pools
        if agenda.is_stale or agenda.due_at <= round.now or has_emptied_queue or has_pools:
            agenda.learn(claims.next_times(transaction, self._abilities(round)), round.now)
            if decisions and agenda.pooled_at <= round.now:
                transaction.announce()
        for decision in decisions:
            after = decision.after
            if decision.messages:
                agenda.due_at = min(agenda.due_at, round.now)
            if decision.messages_read and after.lease and after.progress.is_cancelling:
                # The attempt in flight, on whichever worker, is to hear of the cancel.
                transaction.announce()
            if after.lease is None and after.due_at is not None:
                agenda.due_at = min(agenda.due_at, after.due_at)
            if after.ready_at is not None and after.pool is None:
                agenda.ready_at = min(agenda.ready_at, after.ready_at)
                if after.ready_at <= round.now:
                    transaction.announce()

    def _slot(self, round: Round, pool: str | None = None) -> Slot | None:
        if len(round.begun) >= round.free_slots:
            return None
        repertoire, until = self._catalog.repertoire, round.now + self._lease
        return Slot(next(self._tokens), until, repertoire.meets, pool, repertoire.transactional, round.barred)

    def _decide(
        self, unit: UnitOfWork, round: Round, snapshot: Snapshot, trigger: Wake | Ended, streak: int
    ) -> None:
        try:
            decision = unit.decide(snapshot, trigger)
            if decision.call:
                after, call = decision.after, decision.call
                round.begun.append(
                    Job(self._catalog, after, call, unit.performer(after), self._resources, streak + 1)
                )
                round.barred |= KEEPS_OUT[call.company]
        except WrittenByNewer as error:
            log.warning("%s, so %r is left to other workers", error, snapshot.id)
            self._set_aside[snapshot.uid] = None
            return
        except StorageError as error:
            log.exception("%r is damaged", snapshot.id)
            decision = quarantine(snapshot, trigger, round.now, unit, Failure.named("DamagedInstance", str(error)))
        except Exception as error:
            if unit.transaction.is_own_error(error):
                raise
            # It is no error of the instance's, so it is not stored as one. The watchdog will find it unclaimed.
            log.exception("a bug in fsm-engine keeps %r from moving on; please report it", snapshot.id)
            self._set_aside[snapshot.uid] = None
            if isinstance(trigger, Ended) and not trigger.goes_no_further:
                self._decide(unit, round, snapshot, replace(trigger, goes_no_further=True), streak)
            return
        round.decisions.append(decision)


def _room(pool: pools.Locked, round: Round) -> float:
    """The places that this round has freed are not written yet."""
    freed = sum(
        each.before.pool == pool.name and each.before.lease not in (None, each.after.lease)
        for each in round.decisions
        if not (each.given_up and each.given_up.running_until)
    )
    return pool.allowance.room(pool.in_flight - freed, pool.next_at, round.now)

"""One round of a worker: a single commit for every outcome that is ready, and for all that it claims.

The commit that ends one step begins the next under a new token, so an instance stays with its worker from step to
step and is not read again. Nor is it locked first: the write itself checks that the worker's copy was still true.
So a round with nothing to claim is one statement on PostgreSQL. An instance that has changed is left out, and is
locked and read in the next round.
"""

import logging
import math
import time
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, TypeVar

from cachetools import TTLCache
from msgspec import Struct, field
from msgspec.structs import replace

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
from fsm_engine.runtime.apply import apply, flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.runtime.vacancies import Booking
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
# For the outcomes and for each queue, so that none starves another. Meanwhile locks are held and heartbeats wait.
_DECIDING_SECONDS = 0.05
_SET_ASIDE_SECONDS = 60
_ANY_COMPANY = frozenset(Company)

Item = TypeVar("Item")


class Round(Struct):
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
    most_attempts: int = _SMALL_ROUND
    leases_until: Micros = 0
    leases_end_at: float = 0
    """The same by this host's clock."""
    decisions: list[Decision] = field(default_factory=list)
    begun: list[Job] = field(default_factory=list)
    cancelled: list[Job] = field(default_factory=list)
    taken_over: list[Job] = field(default_factory=list)
    settled: list[Job] = field(default_factory=list)
    late: list[Job] = field(default_factory=list)
    """They ended after they were taken over. Any that are neither settled nor late wait for the next round."""
    unlocked: dict[int, Job] = field(default_factory=dict)
    """By uid, those of the settled that were decided on without a lock."""
    has_missed: bool = False
    full_pools: set[str] = field(default_factory=set)
    has_renewed: bool = False
    renewed: Sequence[Job] = ()
    is_written: bool = False
    """Every statement ran, so an error after this is the commit's and leaves it in doubt."""
    is_one_statement: bool = False

    @property
    def room(self) -> int:
        """For how many more attempts."""
        return min(self.free_slots, self.most_attempts) - len(self.begun)

    def leave_out(self, missed: set[int]) -> None:
        for uid in missed:
            self.unlocked.pop(uid).has_missed = self.has_missed = True
        self.decisions = [each for each in self.decisions if each.after.uid not in missed]
        self.settled = [job for job in self.settled if job.uid not in missed]
        self.begun = [job for job in self.begun if job.uid not in missed]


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
        self._grantor = leases.Grantor(lease)
        self._idle_timeout = leases.idle_timeout(lease)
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
            database.write(self._idle_timeout, by_key=True, lazily=not round.checks_running) as transaction,
        ):
            asked_at, round.now = time.monotonic(), transaction.now
            round.leases_until = self._grantor.until(round.now)
            round.leases_end_at = asked_at + (round.leases_until - round.now) / SECOND
            unit = UnitOfWork(self._catalog, transaction)
            self._settle(unit, round)
            self._claim(unit, round)
            self._write(transaction, round)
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
            if round.is_one_statement:
                # It may still be on its way. Once the same has been written, it can do nothing more.
                absent = [each for each in round.decisions if not _is_stored(transaction, each)]
                round.leave_out(apply(transaction, absent, unlocked=round.unlocked.keys()))
            elif not _is_stored(transaction, witness):
                return False
            holdings = leases.lock(transaction, round.begun)
            leases.renew(transaction, holdings, self._lease)
            round.leases_end_at = time.monotonic() + self._lease / SECOND
        round.begun, round.renewed = list(holdings.held), ()
        return True

    def slot_for_a_start(self, now: Micros) -> Slot:
        """An attempt that needs the right company is left to a round."""
        repertoire, grantor = self._catalog.repertoire, self._grantor
        token, until = grantor.new_token(), grantor.until(now)
        return Slot(token, until, repertoire.meets, None, repertoire.transactional, _ANY_COMPANY, self._actor)

    def job_of_a_start(self, booking: Booking) -> Job | None:
        """None unless it has begun an attempt. If its reply was lost, the database is asked."""
        if not (booking.decision and booking.decision.call):
            return None
        after = booking.decision.after
        if not booking.is_stored:
            with self._catalog.database.write(self._idle_timeout) as transaction:
                stored = instances.bare_by_id(transaction, after.id)
            if not stored or stored.lease != after.lease:
                return None
            after.uid = stored.uid
        job = Job(self._catalog, after, booking.decision.call, after, self._resources, 1)
        job.lease_ends_at = booking.at + ((after.due_at or 0) - after.updated_at) / SECOND
        return job

    def _settle(self, unit: UnitOfWork, round: Round) -> None:
        round.most_attempts = self._most_attempts
        # Renewing comes before claiming, so a worker that was held up never takes over from itself.
        round.has_renewed = not 0 <= round.now - self._renewed_at < self._lease // 4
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
        for job in _in_time([job for job in round.ended if not job.has_missed][: self._most_attempts]):
            if decision := unit.decide_unlocked(job.snapshot, self._ending(round, job)):
                self._add(unit, round, decision, job.streak)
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
            (round.late if job in round.ended else round.taken_over).append(job)
        round.cancelled = [
            job
            for job, each in holdings.held.items()
            if each.reason == Reason.UNDOING and job.call.work.kind == "run"
        ]
        return holdings

    def _settle_locked(
        self, unit: UnitOfWork, round: Round, ended: Sequence[Job], holdings: leases.Holdings
    ) -> None:
        held = [job for job in ended if job in holdings.held]
        for job in ended:
            if job not in holdings.held and job not in round.late:
                # Another has locked its instance. It keeps its slot.
                job.has_missed, round.free_slots = True, round.free_slots - 1
        del held[self._most_attempts :]
        # A command came during the attempt, so the worker's own copy will not do.
        changed = [job.uid for job in held if not holdings.held[job].matches(job.snapshot)]
        reread = {snapshot.uid: snapshot for snapshot in instances.by_uids(unit.transaction, changed)}
        unit.expect([job.snapshot for job in held])
        for job in _in_time(held):
            self._decide(unit, round, reread.get(job.uid, job.snapshot), self._ending(round, job), job.streak)
            round.settled.append(job)

    def _ending(self, round: Round, job: Job) -> Ended:
        assert job.outcome is not None
        slot = self._slot(round) if job.streak < _LONGEST_STREAK else None
        running_until = round.now + self._lease if job.is_straggler else None
        return Ended(job.token, job.outcome, running_until, slot=slot, actor=self._actor)

    def _claim(self, unit: UnitOfWork, round: Round) -> None:
        has_timers = round.takes_timers and round.agenda.due_at <= round.now
        if not has_timers and round.room <= 0:
            return
        # Rows are written only at the end of the round, so a query may find one that is already decided.
        decided = {decision.after.uid for decision in round.decisions}
        transaction, abilities = unit.transaction, self._abilities(round)

        news = _TreeNews()

        def wake(claimed: list[Snapshot], *, have_messages: bool = False, pool: str | None = None) -> None:
            snapshots = [each for each in claimed if each.uid not in decided]
            unit.expect(snapshots, have_messages=have_messages)
            for snapshot in _in_time(snapshots):
                if have_messages or not news.comes_before(snapshot):
                    decided.add(snapshot.uid)
                    self._decide(unit, round, snapshot, Wake(slot=self._slot(round, pool), actor=self._actor), 0)
                    news.note(round.decisions[-1:])

        if has_timers:
            wake(claims.claim_recipients(transaction, abilities, _MESSAGES_PER_ROUND), have_messages=True)
            wake(claims.claim(transaction, claims.CLAIM_DUE, abilities, _TIMERS_PER_ROUND))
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
            queues += claims.lock_pools(transaction, self._abilities(round))
        if len(queues) < 2:
            return queues
        self._turn = (self._turn + 1) % len(queues)
        return queues[self._turn :] + queues[: self._turn]

    def _write(self, transaction: Transaction, round: Round) -> None:
        """Also works out when to look next, and tells the other workers of what this one has left for them."""
        agenda, decisions = round.agenda, flattened(round.decisions)
        must_ask = agenda.is_stale or min(agenda.due_at, agenda.pooled_at) <= round.now
        must_ask |= agenda.ready_at <= round.now and round.room > 0
        for decision in decisions:
            before, after = decision.before, decision.after
            if before.pool or after.pool:
                must_ask |= not {before.pool, after.pool} <= {None, *round.full_pools}
            if after.ready_at is not None and after.pool is None and after.ready_at <= round.now:
                transaction.announce()
            if decision.messages_read and after.lease and after.progress.is_cancelling:
                # The attempt in flight, on whichever worker, is to hear of the cancel.
                transaction.announce()
        if must_ask:
            transaction.begin()
        round.is_written = round.is_one_statement = not transaction.has_begun
        if missed := apply(transaction, round.decisions, announces=False, unlocked=round.unlocked.keys()):
            round.leave_out(missed)
        if must_ask:
            agenda.learn(claims.next_times(transaction, self._abilities(round)), round.now)
            if decisions and agenda.pooled_at <= round.now:
                transaction.announce()
        agenda.note(decisions, round.now)
        round.is_written = True

    def _slot(self, round: Round, pool: str | None = None) -> Slot | None:
        if round.room <= 0:
            return None
        repertoire, token = self._catalog.repertoire, self._grantor.new_token()
        return Slot(token, round.leases_until, repertoire.meets, pool, repertoire.transactional, round.barred)

    def _add(self, unit: UnitOfWork, round: Round, decision: Decision, streak: int) -> None:
        if call := decision.call:
            after = decision.after
            round.begun.append(Job(self._catalog, after, call, unit.performer(after), self._resources, streak + 1))
            if call.company:
                round.barred |= KEEPS_OUT[call.company]
        round.decisions.append(decision)

    def _decide(
        self, unit: UnitOfWork, round: Round, snapshot: Snapshot, trigger: Wake | Ended, streak: int
    ) -> None:
        try:
            self._add(unit, round, unit.decide(snapshot, trigger), streak)
        except WrittenByNewer as error:
            log.warning("%s, so %r is left to other workers", error, snapshot.id)
            self._set_aside[snapshot.uid] = None
        except StorageError as error:
            log.exception("%r is damaged", snapshot.id)
            failure = Failure.named("DamagedInstance", str(error))
            round.decisions.append(quarantine(snapshot, trigger, round.now, unit, failure))
        except Exception as error:
            if unit.transaction.is_own_error(error):
                raise
            # It is no error of the instance's, so it is not stored as one. The watchdog will find it unclaimed.
            log.exception("a bug in fsm-engine keeps %r from moving on; please report it", snapshot.id)
            self._set_aside[snapshot.uid] = None
            if isinstance(trigger, Ended) and not trigger.goes_no_further:
                self._decide(unit, round, snapshot, replace(trigger, goes_no_further=True), streak)


def _in_time(items: Sequence[Item]) -> Iterator[Item]:
    """The first, and as many more as there is time to decide on."""
    until = time.monotonic() + _DECIDING_SECONDS
    for item in items:
        yield item
        if time.monotonic() > until:
            return


def _is_stored(transaction: Transaction, decision: Decision) -> bool:
    return audit.holds(transaction, decision.after.uid, decision.records[0])


def _room(pool: pools.Locked, round: Round) -> float:
    """The places that this round has freed are not written yet."""
    freed = sum(
        each.before.pool == pool.name and each.before.lease not in (None, each.after.lease)
        for each in round.decisions
        if not (each.given_up and each.given_up.running_until)
    )
    return pool.allowance.room(pool.in_flight - freed, pool.next_at, round.now)

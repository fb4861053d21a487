"""Deciding on one instance in a round, and making a job of the attempt that this begins."""

import logging
import math
import time
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, TypeVar

from cachetools import TLRUCache, TTLCache
from msgspec.structs import replace

from fsm_engine.clock import Micros
from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.errors import StorageError
from fsm_engine.machine.decide import quarantine
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.calls import LONGEST_STREAK
from fsm_engine.machine.steps.lanes import named
from fsm_engine.machine.steps.needs import KEEPS_OUT
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.machine.triggers import Ended, Slot, Wake
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Locked
from fsm_engine.store.db.vault import MissingKey
from fsm_engine.store.writes.codec import WrittenByNewer
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.rounds import leases
from fsm_engine.worker.rounds.round import Round

log = logging.getLogger("fsm_engine.worker")

# For the outcomes and for each queue, so that none starves another. Meanwhile locks are held and heartbeats wait.
_DECIDING_SECONDS = 0.05
_SET_ASIDE_SECONDS = 60
# For each instance that is set aside, so that waiting for locks takes a small share of the time however many wait.
_LOCKED_OUT_SECONDS = 0.05

Item = TypeVar("Item")


class Decider:
    def __init__(self, catalog: Catalog, actor: str, lease: Micros, resources: Any) -> None:
        self._catalog = catalog
        self._lease = lease
        self._resources = resources
        self.actor = actor
        self.grantor = leases.Grantor(lease)
        self.set_aside: MutableMapping[int, float] = TLRUCache(math.inf, lambda _, seconds, now: now + seconds)
        """By uid, for how many seconds no round takes the instance."""
        self.schedules_set_aside: MutableMapping[str, object] = TTLCache(math.inf, _SET_ASIDE_SECONDS)
        """By "process/key", those whose ticks could not be started."""

    @property
    def awaits_a_lock(self) -> bool:
        return any(self.set_aside.get(uid, math.inf) < _SET_ASIDE_SECONDS for uid in list(self.set_aside))

    def leave_alone(self, uid: int) -> None:
        self.set_aside[uid] = _SET_ASIDE_SECONDS

    def ending(self, round: Round, job: Job) -> Ended:
        assert job.outcome is not None
        running_until = round.now + self._lease if job.is_straggler else None
        if job.streak >= LONGEST_STREAK:
            return Ended(job.token, job.outcome, running_until, actor=self.actor)
        if slot := None if job in round.making_way else self.slot(round, job.snapshot):
            return Ended(job.token, job.outcome, running_until, slot=slot, actor=self.actor)
        fronts = {name: min(head.since, round.now) for name, head in round.agenda.heads.items()}
        return Ended(job.token, job.outcome, running_until, fronts=fronts, actor=self.actor)

    def slot(self, round: Round, snapshot: Snapshot, pool: PoolState | None = None) -> Slot | None:
        # One that undoes the step of its child waits in the lane of the child's process.
        if round.room <= 0 or (
            round.shut_out and named(snapshot.lane or snapshot.process).process in round.shut_out
        ):
            return None
        repertoire, token = self._catalog.repertoire, self.grantor.new_token()
        slot = Slot(token, round.leases_until, repertoire.meets, None, repertoire.transactional, round.barred)
        return in_pool(slot, pool, snapshot) if pool else slot

    def add(self, unit: UnitOfWork, round: Round, decision: Decision, streak: int) -> None:
        if call := decision.call:
            after, performer = decision.after, unit.performer(decision.after)
            round.begun.append(
                Job(self._catalog, after, call, performer, self._resources, self._lease, streak + 1)
            )
            if call.company:
                round.barred |= KEEPS_OUT[call.company]
        round.decisions.append(decision)

    def decide_on_outcome(self, unit: UnitOfWork, round: Round, snapshot: Snapshot, job: Job) -> None:
        """Each time that a decision on it could not be written, the next one asks for less."""
        trigger = self.ending(round, job)
        match job.write_faults:
            case ():
                self.decide(unit, round, snapshot, trigger, job.streak)
            case (_,):
                self._put_off(unit, round, snapshot, trigger, _SET_ASIDE_SECONDS)
            case (_, StorageError() as error):
                _quarantine(unit, round, snapshot, trigger, error)
            case _:
                log.error("the outcome of %s of %r is lost", job.call.policy.step, snapshot.id)

    def decide(
        self, unit: UnitOfWork, round: Round, snapshot: Snapshot, trigger: Wake | Ended, streak: int
    ) -> Decision | None:
        """None if it could not be decided on as it should."""
        try:
            self.add(unit, round, decision := unit.decide(snapshot, trigger), streak)
            return decision
        except Locked:
            # Another transaction has the value of an identifier that it needs.
            seconds = _LOCKED_OUT_SECONDS * (len(self.set_aside) + 1)
            self._put_off(unit, round, snapshot, trigger, min(seconds, _SET_ASIDE_SECONDS / 2))
        except MissingKey:
            raise
        except WrittenByNewer as error:
            log.warning("%s, so %r is left to other workers", error, snapshot.id)
            self.leave_alone(snapshot.uid)
        except StorageError as error:
            log.exception("%r is damaged", snapshot.id)
            _quarantine(unit, round, snapshot, trigger, error)
        except Exception as error:
            if unit.transaction.is_own_error(error):
                raise
            # It is no error of the instance's, so it is not stored as one. The watchdog will find it unclaimed.
            if isinstance(error, HolidaysUnavailable):
                log.warning("%r is left to other workers: %s", snapshot.id, error)
            else:
                log.exception("a bug in fsm-engine keeps %r from moving on; please report it", snapshot.id)
            self._put_off(unit, round, snapshot, trigger, _SET_ASIDE_SECONDS)
        return None

    def _put_off(
        self, unit: UnitOfWork, round: Round, snapshot: Snapshot, trigger: Wake | Ended, seconds: float
    ) -> None:
        """An outcome is stored all the same, which frees its slot."""
        self.set_aside[snapshot.uid] = seconds
        if isinstance(trigger, Ended) and not trigger.goes_no_further:
            self.decide(unit, round, snapshot, replace(trigger, goes_no_further=True), 0)


def _quarantine(
    unit: UnitOfWork, round: Round, snapshot: Snapshot, trigger: Wake | Ended, error: StorageError
) -> None:
    failure = Failure.named("DamagedInstance", str(error))
    round.decisions.append(quarantine(snapshot, trigger, round.now, unit, failure))


def in_pool(slot: Slot, pool: PoolState, claimed: Snapshot) -> Slot:
    """A timer may take the instance to another step first, which must not pass for the chosen probe."""
    takes_risks = not pool.is_down or named(claimed.lane or "").is_risky
    return replace(slot, pool=pool.name, watch=pool.watch, takes_risks=takes_risks)


def in_time(items: Sequence[Item]) -> Iterator[Item]:
    """The first, and as many more as there is time to decide on."""
    until = time.monotonic() + _DECIDING_SECONDS
    for item in items:
        yield item
        if time.monotonic() > until:
            return

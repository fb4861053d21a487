"""A worker's leases: which of its jobs it still holds, and renewing them."""

import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from fsm_engine.clock import SECOND, Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import claims
from fsm_engine.worker.attempts.jobs import Job


class Grantor:
    """Gives out a worker's new leases. Any thread may ask."""

    def __init__(self, lease: Micros) -> None:
        self._lease = lease
        self._until: Micros = 0
        self.new_token = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count()).__next__

    def until(self, now: Micros) -> Micros:
        """Those that begin close together end together, so a quick step leaves the index of due times alone."""
        until = self._until
        if not 0 <= now + self._lease - until < self._lease // 100:
            until = self._until = now + self._lease
        return until


@dataclass
class Holdings:
    held: dict[Job, claims.LeaseStatus] = field(default_factory=dict)
    """Locked, and the token is still the job's."""
    lost: list[Job] = field(default_factory=list)


def idle_timeout(lease: Micros) -> float:
    """For how many seconds a silent worker keeps its row locks."""
    return max(lease / SECOND, 5)


def lock(transaction: Transaction, jobs: Sequence[Job]) -> Holdings:
    """A job whose instance someone else has locked is neither held nor lost: one frozen caller stops no worker."""
    uids = {job.uid for job in jobs}
    statuses = claims.lock_statuses(transaction, uids)
    busy = claims.existing(transaction, uids - statuses.keys())
    holdings = Holdings()
    for job in jobs:
        if job.uid in statuses and statuses[job.uid].lease == job.token:
            holdings.held[job] = statuses[job.uid]
        elif job.uid not in busy:
            holdings.lost.append(job)
    return holdings


def renew(transaction: Transaction, holdings: Holdings, lease: Micros) -> None:
    claims.renew_locked(transaction, [job.uid for job in holdings.held], transaction.now + lease)


def take_up(transaction: Transaction, jobs: Sequence[Job], lease: Micros) -> Holdings:
    """Jobs whose commit is only now known to be stored. Those that are still held get a whole lease."""
    holdings = lock(transaction, jobs)
    renew(transaction, holdings, lease)
    return holdings

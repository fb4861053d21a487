"""An attempt at a transactional step: its writes, its checkpoint and its transition are one commit."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from fsm_engine.clock import Micros
from fsm_engine.durations import show_duration
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.triggers import Ended, Ending, Outcome
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.db.steps_transaction import Loan
from fsm_engine.store.db.vault import MissingKey
from fsm_engine.store.writes import instances
from fsm_engine.worker.attempts.executor import Executor
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.rounds.leases import idle_timeout

_TAKEN_OVER = Failure.named("WorkerLost", "another worker had taken over, so the step's writes were rolled back")


class Transactor:
    def __init__(self, catalog: Catalog, actor: str, lease: Micros) -> None:
        self._catalog = catalog
        self._actor = actor
        self._lease = lease

    def attempt(self, executor: Executor, job: Job) -> Outcome | None:
        """On the step's own thread. Unless it sets `job.committed`, the outcome is for a round to commit."""
        # Waiting for a connection is no part of the step's time.
        job.give_up_at = job.times_out_at = math.inf
        with self._catalog.backend.lend(job.call.policy.timeout.total_seconds()) as loan:
            executor.begin_call(job, reaches_out=False)
            # The worker's loop must not wait for the database to let go.
            if not executor.on_abandon(job, lambda: threading.Thread(target=loan.revoke, daemon=True).start()):
                return None
            job.context._connection = loan.connection
            with self._time_limit(executor, job):
                # Not through the `with` blocks, which would set attributes that a frozen exception refuses.
                try:
                    outcome = job.returned(job.prepare()())
                except BaseException as error:
                    return job.raised(error)
            if outcome and outcome.ending is Ending.UNSTORABLE and not outcome.found_by_lookup:
                return _as_rolled_back(outcome)
            if outcome is None or outcome.ending is not Ending.RETURNED:
                return outcome
            # A result that was rolled back must not show in the log, where it would pass for work done.
            return self._commit(loan, job, outcome) if executor.begin_commit(job) else None

    @contextmanager
    def _time_limit(self, executor: Executor, job: Job) -> Iterator[None]:
        """Not the loop's to keep: while a step holds SQLite's only writer, the loop may be waiting for it."""
        limit, outcome = job.call.policy.timeout, job.timed_out()
        if (share := self._catalog.backend.longest_loan(limit, self._lease)) < limit:
            took = f"{job.call.policy.step} held SQLite's only writer for {show_duration(share)}"
            failure = Failure.named("StepTimeout", f"{took}, a sixth of the lease, and was rolled back")
            limit, outcome = share, replace(outcome, failure=failure)
        timer = threading.Timer(
            min(limit.total_seconds(), threading.TIMEOUT_MAX), executor.give_up, [job, outcome]
        )
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _commit(self, loan: Loan, job: Job, outcome: Outcome) -> Outcome:
        backend = self._catalog.backend
        loan.take_back()
        loan.require_intact()
        try:
            with backend.finish(loan, idle_timeout(self._lease)) as transaction:
                decision = self._checkpoint(transaction, job, outcome)
        except _TakenOver:
            return job.failed(Ending.LOST, _TAKEN_OVER)
        except Exception as error:
            if not (loan.connection.invalidated or isinstance(error, Collision | MissingKey)):
                raise
            # If it did commit, the lease is gone, and so this outcome will count for nothing.
            return job.failed(Ending.LOST, Failure.of(error))
        job.committed = decision
        return outcome

    def _checkpoint(self, transaction: Transaction, job: Job, outcome: Outcome) -> Decision:
        found = instances.lock(transaction, [job.uid])
        if not found or found[0].lease != job.token:
            raise _TakenOver
        decision = UnitOfWork(self._catalog, transaction).decide(
            found[0], Ended(job.token, outcome, actor=self._actor)
        )
        apply(transaction, [decision])
        return decision


class _TakenOver(Exception):
    pass


def _as_rolled_back(unstorable: Outcome) -> Outcome:
    """Unlike any other step's, its work did not happen, and is owed no undo."""
    assert unstorable.failure is not None
    lineage = [unstorable.failure.type, "PermanentError", "Exception"]
    return Outcome(Ending.REFUSED, failure=replace(unstorable.failure, lineage=lineage))

"""The attempts that an engine's workers have given up, but which still run in this process.

They outlive the loop that began them, so any later loop of the same engine keeps their leases. Each outcome is
stored by a thread of its own, since the loop may be gone by then.
"""

import logging
import threading
import time

from fsm_engine.clock import Micros, span
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.steps.overdue import LONGEST_WAIT
from fsm_engine.machine.triggers import Ended, Ending, Outcome
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import command
from fsm_engine.support.forks import ForkAware
from fsm_engine.worker.attempts.jobs import Job

log = logging.getLogger("fsm_engine.worker")

# A task that is cancelled stops at once, unless it blocks its loop or refuses to.
_SECONDS_TO_STOP = 1
_LONGEST_OUTAGE = 3600


class Stragglers(ForkAware):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.after_fork_in_child()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._changed = threading.Condition()
        self._running: dict[Job, float] = {}
        """Each with the time until which its end is worth waiting for."""
        self._storing: set[Job] = set()
        self._stored = 0
        self.hung: set[Job] = set()
        """Every job that is over and still holds a thread, whether or not anything waits for it."""

    def add(self, job: Job) -> None:
        with self._changed:
            self._running[job] = time.monotonic() + _SECONDS_TO_STOP * job.is_on_event_loop

    def __bool__(self) -> bool:
        return bool(self._running or self._storing)

    def tokens(self) -> list[str]:
        with self._changed:
            return [job.token for job in (*self._running, *self._storing)]

    def overdue(self, now: Micros) -> list[Job]:
        """Those that are still waited for."""
        with self._changed:
            running = list(self._running)
        return [
            job for job in running if now < job.snapshot.updated_at + span(job.call.policy.timeout) + LONGEST_WAIT
        ]

    def report(self, job: Job, outcome: Outcome, actor: str) -> None:
        """Store the outcome of a job that ended after it was given up or taken over."""
        with self._changed:
            self._storing.add(job)
            self._running.pop(job, None)
        self._store_in_background(job, outcome, actor)

    def _store_in_background(self, job: Job, outcome: Outcome, actor: str) -> None:
        try:
            threading.Thread(target=self._store, args=[job, outcome, actor], name="fsm-late", daemon=True).start()
        except RuntimeError:
            # There is no thread to be had, and the outcome must not be lost.
            self._store(job, outcome, actor)

    def settle(self, seconds: float) -> int:
        """Wait for the outcomes that are on their way. Returns how many have been stored so far."""
        give_up_at = time.monotonic() + seconds
        with self._changed:
            while True:
                until = give_up_at if self._storing else min(max(self._running.values(), default=0), give_up_at)
                if (left := until - time.monotonic()) <= 0:
                    return self._stored
                self._changed.wait(left)

    def wait_for(self, job: Job) -> None:
        """Until it has ended, and its outcome is stored."""
        with self._changed:
            self._changed.wait_for(lambda: job not in self._running and job not in self._storing)

    def _store(self, job: Job, outcome: Outcome, actor: str) -> None:
        try:
            # Its timeout goes into the log first.
            job.await_settled()
            self._store_with_retries(job, outcome, actor)
        finally:
            with self._changed:
                self._storing.discard(job)
                self._stored += 1
                self._changed.notify_all()

    def _store_with_retries(self, job: Job, outcome: Outcome, actor: str) -> None:
        id, began_at = job.snapshot.id, time.monotonic()
        if outcome.ending is not Ending.INTERRUPTED:
            log.warning("%s of %r ended after its attempt was given up", job.call.policy.step, id)
        while True:
            try:
                command(self._catalog, id, Ended(job.token, outcome, actor=actor))
                return
            except (NotFound, StorageError) as error:
                backend, failing_for = self._catalog.backend, time.monotonic() - began_at
                if not backend.may_pass(error) or failing_for > _LONGEST_OUTAGE or backend.is_closed:
                    log.error("the late outcome of %s of %r is lost: %s", job.call.policy.step, id, error)
                    return
                time.sleep(min(max(failing_for / 2, 0.05), 5))

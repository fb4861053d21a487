"""A worker's loop: wait until there is something to commit, commit it, and begin what that began."""

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Collection, Iterable
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from queue import Empty

from fsm_engine.clock import SECOND, Micros, to_micros
from fsm_engine.errors import StorageError, WorkerFailed
from fsm_engine.runtime.apply import flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.vacancies import Booking, Vacancies
from fsm_engine.store.db.database import Collision
from fsm_engine.worker import schedules
from fsm_engine.worker.attempts.executor import Executor
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.attempts.transactional import Transactor
from fsm_engine.worker.inbox import Inbox
from fsm_engine.worker.report import report
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.leases import idle_timeout
from fsm_engine.worker.rounds.round import Round
from fsm_engine.worker.rounds.writer import SetAside
from fsm_engine.worker.settings import Settings
from fsm_engine.worker.signals import children_stoppable
from fsm_engine.worker.slots import Slots

log = logging.getLogger("fsm_engine.worker")

# What is due but locked by another worker is looked for again after this long.
_SHORTEST_NAP = 0.005
# Rounds that lose more in a row than this are in no race, and must be heard of.
_MOST_RACES_LOST = 100
# News is looked into at once, but then not again for this long. So a stream of starts is claimed in batches.
_BETWEEN_LOOKS = 0.01
# How long a loop that is about to end waits for the late outcomes that are being stored.
_LATE_SECONDS = 5
# Only a look from the start of the queues finds a row that committed late, and it may be slow.
_SHARE_FOR_REWINDS, _LONGEST_BETWEEN_REWINDS = 0.05, 60
_gives_up_at, _timeout = attrgetter("give_up_at"), attrgetter("timeout")


class Loop:
    """Runs once. Its state belongs to the thread with the baton. Others reach it by the queue and two flags."""

    def __init__(self, catalog: Catalog, settings: Settings, *, until_idle: bool) -> None:
        self._catalog = catalog
        self._settings = settings
        self._until_idle = until_idle
        self.actor = f"worker:{socket.gethostname()}:{os.getpid()}"
        abilities = partial(settings.abilities, catalog)
        self._committer = Committer(catalog, self.actor, settings.lease, settings.resources, abilities)
        self._inbox = Inbox()
        self._queue = self._inbox.queue
        self._vacancies = Vacancies(self._committer.slot_for_a_start, self._queue.put, settings.lease)
        transactor = Transactor(catalog, self.actor, settings.lease)
        self._executor = Executor(
            self._queue.put,
            self._end_on_its_thread,
            settings.stragglers,
            self.actor,
            transactor.attempt,
            settings.event_loop,
            catalog.database.clock,
        )
        self._running: set[Job] = set()
        self._ended: list[Job] = []
        self._agenda = Agenda()
        self._slots = Slots(settings.concurrency, settings.stragglers)
        self._now: Micros = 0
        """That of the last round."""
        self._now_at = 0.0
        self._failure: WorkerFailed | None = None
        self._in_doubt: Round | None = None
        self._starts_in_doubt: list[Booking] = []
        self._has_news = False
        self._must_look = True
        self._polled_at = self._rewind_at = 0.0
        self._failing_since: float | None = None
        self._races_lost = 0
        self._is_asked_to_stop = False
        self._is_stopping = False
        self._late_outcomes = 0

    def stop(self) -> None:
        self._is_asked_to_stop = self._vacancies.is_withdrawn = True
        self._queue.put(None)

    @property
    def _must_begin_stopping(self) -> bool:
        return self._is_asked_to_stop and not self._is_stopping

    @property
    def _has_work(self) -> bool:
        return bool(self._running or self._ended or self._in_doubt or self._starts_in_doubt)

    def _wake(self) -> None:
        if not self._has_news:
            self._has_news = True
            self._queue.put(None)

    def run(self) -> None:
        """Raises WorkerFailed, once the attempts in flight are checkpointed, if it runs out of threads."""
        finished = threading.Event()
        if not self._until_idle:
            threading.Thread(target=self._listen, args=[finished], name="fsm-listen", daemon=True).start()
            self._catalog.vacancies.append(self._vacancies)
            self._settings.presence.sign_on()
        try:
            with children_stoppable(), self._catalog.backend.subscription(self._wake):
                while (nap := self._turn()) is not None:
                    self._collect(nap)
            if not self._until_idle and self._failing_since is None:
                self._settings.presence.sign_off(self._settings.lease)
        finally:
            finished.set()
            self._vacancies.offer(0)
            self._catalog.vacancies = [each for each in self._catalog.vacancies if each is not self._vacancies]
            # After a second Ctrl-C, a step's thread may still be in a turn.
            self._executor.is_shut = True
            for job in list(self._running):
                self._executor.abandon(job)
            _tell_settled([*self._running, *self._ended])
            self._executor.close()
            self._await_late_outcomes()
        if self._failure:
            raise self._failure

    def _turn(self) -> float | None:
        """How long to wait before the next turn, or None if the work is over."""
        if self._must_begin_stopping:
            self._is_stopping = True
            log.info(
                "worker stopping when its attempts end (%d in flight); a second signal stops it now",
                len(self._running),
            )
        if self._is_stopping and not self._has_work:
            return _SHORTEST_NAP if self._vacancies.offer(0) else None
        try:
            while self._starts_in_doubt:
                if self._committer.confirm_start(self._starts_in_doubt[-1]):
                    self._go_on_with(self._starts_in_doubt[-1])
                self._starts_in_doubt.pop()
            self._renew_presence()
            round = self._commit()
            self._follow_up(round)
            self._tick(round)
        except SetAside:
            self._must_look, self._races_lost = True, 0
            return 0
        except Collision as collision:
            self._must_look, self._races_lost = True, self._races_lost + 1
            return self._after_failure(collision) if self._races_lost > _MOST_RACES_LOST else 0
        except StorageError as error:
            return self._after_failure(error)
        self._races_lost = 0
        if self._failing_since is not None:
            log.info("the database answers again")
            self._failing_since = None
        self._fail_without_threads()
        if not (self._running or self._ended) and (self._is_stopping or self._until_idle):
            is_idle = round.checks_running and not round.decisions and self._next_look() > round.now
            if self._is_stopping:
                return 0
            if is_idle and not (
                self._committer.decider.awaits_a_lock or self._await_late_outcomes() or self._feed()
            ):
                return None
            # A last look, since a step may itself have started or commanded an instance.
            self._must_look = True
            return 0 if round.decisions else _SHORTEST_NAP
        return self._nap(round)

    def _seconds_to_presence(self) -> float:
        declares_nothing = self._settings.root or (self._settings.minds and not self._catalog.registered)
        counts = not (declares_nothing or self._is_stopping)
        return self._settings.presence.seconds_left() if counts else math.inf

    def _renew_presence(self) -> None:
        if self._seconds_to_presence() > 0:
            return
        self._must_look = True
        try:
            self._settings.presence.renew(self.actor, self._settings.lease)
        except StorageError:
            if self._failing_since is not None:
                raise
            # It is safe to repeat, and one lost reply must not end a run that has no work in hand yet.
            self._settings.presence.renew(self.actor, self._settings.lease)

    def _fail_without_threads(self) -> None:
        can_wait = not self._until_idle or (not self._agenda.heads and not self._agenda.is_stale)
        why = self._slots.stall.why_give_up(self._now, can_wait=can_wait or self._agenda.ready_at() > self._now)
        if self._executor.is_out_of_threads:
            why = "the system lets it start no more threads"
        if why and not self._is_asked_to_stop:
            self._failure = WorkerFailed(f"the worker has given up, and its program needs a restart: {why}")
            self.stop()

    def _feed(self) -> bool:
        """Whether a subscription has handled a record, which may have made more work."""
        settings = self._settings
        return not settings.root and settings.subscriptions.drain(
            settings.lease, self.actor, settings.event_loop, lambda: self._is_asked_to_stop
        )

    def _await_late_outcomes(self) -> bool:
        """Whether any has been stored since it last asked."""
        before, self._late_outcomes = self._late_outcomes, self._settings.stragglers.settle(_LATE_SECONDS)
        return before != self._late_outcomes

    def _commit(self) -> Round:
        if round := self._in_doubt:
            has_landed = self._committer.has_landed(round)
            self._in_doubt = None
            if has_landed:
                return round
        is_polling = self._must_look or time.monotonic() >= self._next_poll()
        is_last_look = self._until_idle and not (self._running or self._ended)
        rewinds = is_polling and (is_last_look or time.monotonic() >= self._rewind_at)
        if is_polling:
            self._must_look = self._has_news = False
            self._polled_at = time.monotonic()
            self._agenda.forget(bookmarks_too=rewinds)
        # Unless it may have work to claim, the round leaves the vacant slots to starts.
        free, shut_out = self._free_slots()
        vacant = 0 if shut_out else self._vacant_slots(free)
        booked = self._vacancies.offer(vacant)
        round = Round(
            ended=list(self._ended),
            running=list(self._running),
            free_slots=free - max(vacant, booked),
            takes_timers=not self._is_stopping,
            checks_running=is_polling,
            agenda=self._agenda,
            overdue=self._settings.stragglers.tokens() if self._settings.stragglers else (),
            barred=self._slots.bar(self._running, self._ended, self._agenda, self._now),
            shut_out=shut_out,
            has_news=self._has_news,
            makes_offers=not self._until_idle,
        )
        self._settings.hooks.before_round(round)
        try:
            self._committer.commit(round)
        except StorageError as error:
            self._agenda = Agenda()
            self._vacancies.offer(0)
            is_in_doubt = not isinstance(error, Collision)
            if is_in_doubt and round.is_one_statement:
                round.leave_unconfirmed()
            elif is_in_doubt and round.is_written and round.decisions:
                self._in_doubt = round
            raise
        if rewinds:
            took = time.monotonic() - self._polled_at
            self._rewind_at = self._polled_at + min(took / _SHARE_FOR_REWINDS, _LONGEST_BETWEEN_REWINDS)
        return round

    def _follow_up(self, round: Round) -> None:
        self._settings.hooks.after_round(round)
        dealt_with = {*round.settled, *round.late}
        self._ended = list(filterfalse(dealt_with.__contains__, self._ended))
        _tell_settled(dealt_with)
        for job in (*round.begun, *round.renewed):
            job.lease_ends_at = round.leases_end_at
        for job in round.begun:
            self._running.add(job)
            self._executor.submit(job)
        for job in round.cancelled:
            job.context.cancelled = True
            if self._executor.abandon(
                job, partial(job.not_called, "its instance was cancelled"), if_uncalled=True
            ):
                self._take(job)
        for job in round.taken_over:
            if self._executor.abandon(job):
                log.warning("%r was taken over by another worker during %s", job.snapshot.id, job.call.policy.step)
                self._running.discard(job)
        for job in round.late:
            # Nothing of a transactional step comes late, and one that timed out still has its outcome to come.
            if job.outcome and not (job.is_committing or job.is_abandoned):
                self._settings.stragglers.report(job, job.outcome, self.actor)
        decisions = round.confirmed + round.decisions
        self._settings.meter.note(round.settled, decisions)
        report(flattened(decisions))
        self._now, self._now_at = round.now, time.monotonic()
        self._slots.follow(round, self._running, self._ended)
        self._vacancies.bookmarks = self._agenda.bookmarks
        free, shut_out = self._free_slots()
        self._vacancies.offer(0 if shut_out else self._vacant_slots(free))

    def _tick(self, round: Round) -> None:
        """After the round, so that an instance which ends at the very time of a tick does not overlap it."""
        if self._agenda.tick_at <= round.now and not self._is_stopping:
            self._must_look = True
            set_aside = self._committer.decider.schedules_set_aside
            schedules.start_due(self._catalog, idle_timeout(self._settings.lease), set_aside)

    def _after_failure(self, error: StorageError) -> float:
        """Outcomes stay in hand: it is the commit that is tried again, never the step."""
        self._must_look = True
        self._failing_since = self._failing_since or time.monotonic()
        failing_for = time.monotonic() - self._failing_since
        is_out_of_time = not self._has_work or failing_for > self._settings.lease / SECOND
        if is_out_of_time and (self._until_idle or self._is_stopping):
            raise error
        log.warning("the database failed, trying again: %s", error)
        # Not in `_collect`, which each outcome and each piece of news would cut short.
        time.sleep(min(max(failing_for / 2, 0.05), 1))
        return 0

    def _free_slots(self) -> tuple[int, Collection[str]]:
        return (0, ()) if self._is_stopping else self._slots.free(self._running, self._now)

    def _vacant_slots(self, free: int) -> int:
        """Those that no earlier work is known to want."""
        now = self._now + int((time.monotonic() - self._now_at) * SECOND)
        is_quiet = not (self._has_news or self._until_idle) and self._agenda.has_nothing_due(now)
        return max(free - len(self._ended), 0) if is_quiet else 0

    def _next_look(self) -> float:
        agenda = self._agenda
        if self._is_stopping:
            return math.inf
        if not agenda.heads:
            return 0 if agenda.is_stale and self._free_slots()[0] else min(agenda.due_at, agenda.tick_at)
        free, shut_out = self._free_slots()
        slot_at = agenda.ready_at(shut_out) if free else self._slots.spare_at(self._running)
        return min(agenda.due_at, agenda.tick_at, slot_at)

    def _next_poll(self) -> float:
        return self._polled_at + min(self._settings.poll / SECOND, _BETWEEN_LOOKS if self._has_news else math.inf)

    def _nap(self, round: Round) -> float:
        shortest = 0 if round.decisions or round.has_missed else _SHORTEST_NAP
        now = time.monotonic()
        until_next = 0 if self._ended else (self._next_look() - round.now) / SECOND
        nap = min(self._next_poll() - now, self._seconds_to_presence(), max(until_next, shortest))
        if self._running:
            # One that has not been called yet may be at any moment, and then has its whole timeout.
            nap = min(nap, min(map(_gives_up_at, self._running)) - now, min(map(_timeout, self._running)))
        if self._running or self._settings.stragglers or self._slots.stall.has_begun:
            nap = min(nap, self._settings.lease / SECOND / 4)
        return max(nap, 0)

    def _collect(self, nap: float) -> None:
        """Wait for the first thing to happen, then take all that is ready and no more."""
        inbox, queue = self._inbox, self._queue
        inbox.wake_at = time.monotonic() + nap
        try:
            item = inbox.wait()
            # News can wait for the next look, and an attempt that a start has begun needs no round until it ends.
            while not (isinstance(item, Job) or self._must_begin_stopping):
                if item:
                    inbox.wake_at = min(inbox.wake_at, time.monotonic() + self._take_over(item))
                inbox.wake_at = min(inbox.wake_at, self._next_poll())
                item = inbox.wait()
            while True:
                if isinstance(item, Job):
                    self._take(item)
                elif item:
                    self._take_over(item)
                if queue.empty():
                    if not self._running:
                        return
                    # Not a wait: it only lets threads that are ready to report go first.
                    time.sleep(0)
                item = queue.get_nowait()
        except Empty:
            pass
        self._time_out()

    def _end_on_its_thread(self, job: Job) -> None:
        """Several attempts that end together share a commit, so only one that runs alone is settled here."""
        if len(self._running) > 1 or self._is_asked_to_stop or not self._inbox.stand_in(self._turn_after, job):
            self._queue.put(job)

    def _turn_after(self, job: Job) -> float:
        self._take(job)
        return self._turn() or 0

    def _take_over(self, booking: Booking) -> float:
        """Returns in how many seconds its attempt must be looked after."""
        self._vacancies.clear(booking)
        if booking.is_stored and time.monotonic() - booking.at < self._settings.lease / SECOND / 4:
            return self._go_on_with(booking)
        # The database must be asked, and may be down. The next turn asks until it answers.
        self._starts_in_doubt.append(booking)
        return 0

    def _go_on_with(self, booking: Booking) -> float:
        job = self._committer.job_of_a_start(booking)
        assert booking.decision
        self._running.add(job)
        self._executor.submit(job)
        report([booking.decision])
        return min(job.timeout, self._settings.lease / SECOND / 4)

    def _take(self, job: Job) -> None:
        self._running.discard(job)
        if job.committed is None:
            self._ended.append(job)
            return
        self._must_look = True
        self._settings.meter.note([job], [job.committed])
        report(flattened([job.committed]))

    def _time_out(self) -> None:
        clock = self._catalog.database.clock
        now, fake_now = time.monotonic(), to_micros(clock.now()) if clock else -math.inf
        for job in [job for job in self._running if job.give_up_at <= now or job.times_out_at <= fake_now]:
            if self._executor.abandon(job, job.timed_out):
                self._take(job)

    def _listen(self, finished: threading.Event) -> None:
        while not finished.is_set():
            try:
                self._catalog.backend.listen(self._wake, finished)
            except StorageError as error:
                log.debug("cannot listen for news, so only polling: %s", error)
                finished.wait(1)


def _tell_settled(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if job.settled:
            job.settled.set()

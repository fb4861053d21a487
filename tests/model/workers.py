"""The real worker with no threads: it commits, and its calls go on, only when the test says so."""

from dataclasses import replace

from greenlet import greenlet

from fsm_engine.clock import span
from fsm_engine.store.db.database import Collision
from fsm_engine.worker.attempts.executor import Executor
from fsm_engine.worker.attempts.stragglers import Stragglers
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.rounds.committer import Committer
from tests.model.ledger import LEASE


class HandDriven(Loop):
    def __init__(self, engine, name, slots, on_begin):
        self._stragglers = _Stragglers(engine._catalog)
        settings = replace(engine._settings(slots, LEASE, poll="100w"), stragglers=self._stragglers)
        super().__init__(engine._catalog, settings, until_idle=False)
        self.name = self._actor = name
        self._committer = Committer(engine._catalog, name, span(LEASE), None)
        self._executor = _Hands(self._take, None, self._stragglers, name, None, None, engine._database.clock)
        self._executor.on_begin = on_begin
        self.attempts = self._executor.attempts = {}
        """Each job's entry in the ledger."""
        self.in_flight = self._executor.in_flight = {}
        """Each job's call. One that was given up stays until it ends, as a thread would."""

    def commit(self, *, looks):
        """Unless it `looks`, it goes by what it last knew of the database."""
        self._must_look |= looks
        try:
            round = self._commit()
        except Collision as collision:
            # The one race that can be lost here. The real loop then looks, and tries again.
            assert "has just been retired" in str(collision)
            self._must_look = True
            round = self._commit()
        self._follow_up(round)

    def time_out(self):
        """Returns the attempts that it gave up."""
        already = len(self._ended)
        self._time_out()
        # They come out of a set.
        self._ended[already:] = sorted(self._ended[already:], key=lambda job: self.attempts[job].number)
        return [self.attempts[job] for job in self._ended[already:]]

    def late_outcomes(self):
        """The attempts whose outcomes can be stored now. Each is stored when the next is asked for."""
        waiting = self._stragglers.waiting
        for job in sorted(waiting, key=lambda job: self.attempts[job].number):
            if job.settled is None or job.settled.is_set():
                yield self.attempts[job]
                self._stragglers._store(job, waiting.pop(job), self.name)


class _Hands(Executor):
    """A greenlet stands in for each thread. It runs until the service asks how the call ends."""

    def submit(self, job):
        self.attempts[job] = self.on_begin(job)
        call = self.in_flight[job] = greenlet(self._run)
        call.attempt = self.attempts[job]
        call.switch(job)

    def _run(self, job):
        outcome = self._call(job)
        del self.in_flight[job]
        self.attempts[job].has_ended = True
        if outcome:
            self._report(job, outcome)


class _Stragglers(Stragglers):
    def __init__(self, catalog):
        super().__init__(catalog)
        self.waiting = {}

    def _store_in_background(self, job, outcome, actor):
        self.waiting[job] = outcome

"""The real worker's loop with no threads: it commits, and its attempts end, only when the test says so."""

from fsm_engine.clock import span
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.rounds import Committer
from tests.model.ledger import LEASE


class HandDriven(Loop):
    def __init__(self, engine, name, slots, on_begin):
        settings = engine._settings(slots, LEASE, poll="100w")
        super().__init__(engine._catalog, settings, until_idle=False)
        self.name = self._actor = name
        self._committer = Committer(engine._catalog, name, span(LEASE), None)
        self._executor.close()
        self._executor = _Hands(on_begin)
        self.in_flight = self._executor.in_flight
        """Each job's entry in the ledger. One that was given up stays until it ends, as a thread would."""

    def commit(self, *, looks):
        """Unless it `looks`, it goes by what it last knew of the database."""
        self._must_look |= looks
        self._follow_up(self._commit())

    def time_out(self):
        """Returns the attempts that it gave up."""
        already = len(self._ended)
        self._time_out()
        # They come out of a set.
        self._ended[already:] = sorted(self._ended[already:], key=lambda job: self.in_flight[job].number)
        return [self.in_flight[job] for job in self._ended[already:]]

    def report(self, job, outcome):
        del self.in_flight[job]
        if job.is_abandoned:
            self._note_late(job, outcome)
        else:
            job.end(outcome)
            self._take(job)


class _Hands:
    """In the place of the executor."""

    def __init__(self, on_begin):
        self.in_flight = {}
        self._on_begin = on_begin

    def submit(self, job):
        self.in_flight[job] = self._on_begin(job)

    def abandon(self, job):
        is_news = job in self.in_flight and not job.is_abandoned
        job.is_abandoned |= is_news
        return is_news


def call(job):
    """Its lookup, if one is owed, and then its step."""
    outcome = None
    while outcome is None:
        try:
            outcome = job.returned(job.prepare()())
        except Exception as error:
            outcome = job.raised(error)
    return outcome

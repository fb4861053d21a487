"""Keeping an attempt that may kill the worker apart from those that would suffer most by it."""

from collections.abc import Iterable

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.steps.needs import KEEPS_OUT, Company
from fsm_engine.worker.attempts.jobs import Job

_PATIENCE = 10 * SECOND


class Turns:
    """Suspects and `at_most_once` attempts take turns, so that a stream of either does not starve the other."""

    def __init__(self) -> None:
        self._last_turn_at: Micros = 0
        self._is_making_way = False
        self._blocked_at: Micros = 0

    def barred(self, running: Iterable[Job], ended: Iterable[Job], suspect_at: float, now: Micros) -> set[Company]:
        """What the next round does not begin. `suspect_at` is when the first suspect in the queues is due."""
        in_flight = {job.call.company for job in running}
        # An outcome that is not committed yet would die with the worker too.
        present = in_flight | {job.call.company for job in ended}
        if Company.SUSPECT in present:
            self._end_turn(now)
        has_waited = now >= max(suspect_at, self._last_turn_at) + _PATIENCE
        self._is_making_way = has_waited and (self._is_making_way or Company.FRAGILE in present)
        barred = {each for company in in_flight for each in KEEPS_OUT[company]}
        if any(present):
            barred.add(Company.SUSPECT)
            self._blocked_at = now
        if self._is_making_way:
            barred.add(Company.FRAGILE)
        return barred

    def none_came(self, now: Micros, *, is_idle: bool) -> None:
        """There was room for a suspect, so its pool is full. The way stays open a while for a free place."""
        if is_idle or now >= self._blocked_at + _PATIENCE:
            self._end_turn(now)

    def _end_turn(self, now: Micros) -> None:
        self._last_turn_at, self._is_making_way = now, False

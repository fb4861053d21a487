"""Telling the server's time without asking, for the decisions that a single statement writes.

An estimate is the last reading, carried on by this host's stopwatch from when that question was sent. So it is
not behind a steady clock. The statement writes nothing unless the server's clock has reached the estimate.
"""

import time

from msgspec import Struct

from fsm_engine.clock import SECOND, Micros

_LONGEST_USE = SECOND


class Moment(Struct):
    """On this host. The stopwatch stands still while the host sleeps, and the calendar may be set."""

    stopwatch: Micros
    calendar: Micros


def moment() -> Moment:
    return Moment(time.monotonic_ns() // 1000, time.time_ns() // 1000)


class ServerTime:
    def __init__(self) -> None:
        self._reading: tuple[Micros, Moment] | None = None

    def estimate(self, at: Moment) -> Micros | None:
        """None if the server must be asked."""
        if (reading := self._reading) is None:
            return None
        then, asked_at = reading
        passed = at.stopwatch - asked_at.stopwatch
        is_fresh = passed < _LONGEST_USE and abs(at.calendar - asked_at.calendar) < _LONGEST_USE
        return then + passed if is_fresh else None

    def note(self, reading: Micros, asked_at: Moment) -> None:
        """The question that took least time to arrive gives the closest estimates, so that one is kept."""
        known, waited = self.estimate(asked_at), time.monotonic_ns() // 1000 - asked_at.stopwatch
        if known is None or not reading - waited <= known <= reading:
            self._reading = reading, asked_at

    def forget(self) -> None:
        self._reading = None

"""Skipping time."""

import threading
from datetime import UTC, datetime, timedelta

from fsm_engine import harness
from fsm_engine.clock import parse_time, to_micros
from fsm_engine.durations import Duration
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.runtime import arguments


class FakeClock:
    """`Engine(url, clock=FakeClock())` takes all its time from this."""

    def __init__(self, start: datetime | str | None = None) -> None:
        """Starts at `start` (in UTC, if it has no offset), or else at the present second."""
        try:
            self._now = parse_time(start or datetime.now(UTC).replace(microsecond=0)).astimezone(UTC)
        except ValueError as error:
            raise InvalidInput(f"start: {error}") from None
        self._lock = threading.Lock()

    def now(self) -> datetime:
        return self._now

    def advance(self, duration: Duration) -> None:
        with self._lock:
            self._now += timedelta(microseconds=arguments.duration(duration, "duration"))


def run_for(engine: Engine, duration: Duration) -> None:
    """Move the engine's fake clock on by `duration`, stopping to work at every timer, retry and tick."""
    clock = harness.clock(engine)
    if not isinstance(clock, FakeClock):
        raise InvalidInput("run_for needs an engine that was made with clock=FakeClock()")
    end = to_micros(clock.now()) + arguments.duration(duration, "duration")
    while True:
        engine.run_until_idle()
        now, due_at = to_micros(clock.now()), harness.next_due(engine)
        if now >= end:
            return
        clock.advance(timedelta(microseconds=max(min(end, due_at) - now, 0)))

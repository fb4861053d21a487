"""Keys that are drawn ahead, so that a run of encrypted starts takes one round trip each, as plain ones do.

A spare key is only good while no row has a higher one, or rows would not be numbered in the order of their making.
The insert checks that. When it fails, another host is inserting too, and for a while none is drawn ahead.
"""

import threading
import time
from collections.abc import Callable

_AT_ONCE = 32
# Too short for a server to restart in, after which it might give the same numbers out again.
_GOOD_FOR_SECONDS = 0.2
_BUSY_SECONDS, _PAUSE_SECONDS = 0.01, 10.0


class SpareNumbers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spare: list[int] = []
        self._drawn_at = self._asked_at = self._paused_until = 0.0

    def take(self, draw: Callable[[int], list[int]]) -> tuple[int, bool]:
        """A number, and whether it is a spare one."""
        with self._lock:
            now, asked_before = time.monotonic(), self._asked_at
            self._asked_at = now
            if self._spare and now < self._drawn_at + _GOOD_FOR_SECONDS:
                return self._spare.pop(), True
        is_a_run = self._paused_until < now < asked_before + _BUSY_SECONDS
        first, *spare = sorted(draw(_AT_ONCE if is_a_run else 1))
        with self._lock:
            self._spare, self._drawn_at = spare[::-1], now
        return first, False

    def give_up(self) -> None:
        with self._lock:
            self._spare, self._paused_until = [], time.monotonic() + _PAUSE_SECONDS

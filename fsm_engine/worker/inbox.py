"""What a worker's loop waits on, and the baton that lets a step's thread take a turn in its place.

Waking a thread is slow, and a lone instance would wake two for each step. So while the loop's own thread waits, it
puts the baton down. The thread on which the only attempt has ended may pick it up, commit the round and go on to
the next step. The loop's own thread still wakes for all else, timeouts too.
"""

import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from fsm_engine.runtime.vacancies import Booking
from fsm_engine.worker.attempts.jobs import Job

Item = Job | Booking | None
"""A job that has ended, a start's booking, or None for news."""

_CLOSE_ENOUGH_SECONDS = 0.001


class Inbox:
    """It begins with the baton in the hands of the loop's own thread."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[Item] = SimpleQueue()
        """Any thread may put, and a signal handler too."""
        self.wake_at = 0.0
        self._baton = threading.Lock()
        self._baton.acquire()
        self._is_waiting = False
        self._pid = os.getpid()
        self._error: BaseException | None = None

    def wait(self) -> Item:
        """Raises Empty at `wake_at`. It also raises what a stand-in has."""
        timeout = max(self.wake_at - time.monotonic(), 0)
        self._is_waiting = True
        try:
            self._baton.release()
            return self.queue.get(timeout=timeout)
        finally:
            self._is_waiting = False
            self._baton.acquire()
            if self._error:
                raise self._error

    def stand_in(self, turn: Callable[[Job], float], job: Job) -> bool:
        """Whether this thread has taken the turn, which returns how long the next may wait."""
        # A step that forks may return in the child too.
        is_free = self._is_waiting and self.queue.empty() and os.getpid() == self._pid
        if not (is_free and self._baton.acquire(blocking=False)):
            return False
        try:
            wake_at = turn(job) + time.monotonic()
            if wake_at < self.wake_at - _CLOSE_ENOUGH_SECONDS:
                self.wake_at = wake_at
                self.queue.put(None)
        except BaseException as error:
            self._error, self._is_waiting = error, False
            self.queue.put(None)
        finally:
            self._baton.release()
        return True

"""The bound on threads that hang. Only a new process is rid of them."""

import logging

from fsm_engine.clock import SECOND, Micros
from fsm_engine.worker.attempts.stragglers import Stragglers

log = logging.getLogger("fsm_engine.worker")

_LOWEST_BOUND = 100
_LONGEST_STALL = 600 * SECOND


class Stall:
    def __init__(self, stragglers: Stragglers, concurrency: int) -> None:
        self._stragglers = stragglers
        self._bound = max(2 * concurrency, _LOWEST_BOUND)
        self._since: Micros | None = None

    @property
    def has_begun(self) -> bool:
        """Meanwhile the worker begins no attempt."""
        return len(self._stragglers.hung) >= self._bound

    def why_give_up(self, now: Micros, *, can_wait: bool) -> str | None:
        if not self.has_begun:
            self._since = None
            return None
        why = f"{len(self._stragglers.hung):,} attempts are over, but their threads still run"
        if self._since is None:
            self._since = now
            log.error("the worker begins no more attempts: %s", why)
        return (
            None
            if can_wait and now < self._since + _LONGEST_STALL
            else f"{why}; give their network calls timeouts"
        )

"""Requests that wait for something to take: steps to work on, or a feed's records."""

import asyncio
import time
from collections.abc import Callable, Hashable
from datetime import timedelta
from typing import Literal, TypeVar, get_args
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from fsm_engine.clock import span
from fsm_engine.support.polling import pauses

Found = TypeVar("Found")
Kind = Literal["work", "feed"]

_THREADS = 4


class LongPolls:
    """Those that want the same stand in a line, and only the first looks for it. None holds a thread."""

    def __init__(self) -> None:
        self._lines = WeakValueDictionary[object, asyncio.Lock]()
        # Each kind has its own, so that a slow feed holds up no step.
        self._limiters = {kind: (CapacityLimiter(_THREADS), CapacityLimiter(_THREADS)) for kind in get_args(Kind)}
        self.is_closing = False

    async def claim(
        self, request: Request, kind: Kind, wanted: Hashable, look: Callable[[], list[Found]], wait: timedelta
    ) -> list[Found]:
        """It looks until it finds something, or `wait` is over."""
        give_up_at, (turns, threads) = time.monotonic() + wait.total_seconds(), self._limiters[kind]
        # One that will not wait must not be kept in a line either.
        key = (asyncio.get_running_loop(), kind, wanted) if wait else object()
        line = self._lines.setdefault(key, asyncio.Lock())
        try:
            async with asyncio.timeout(wait.total_seconds() or None):
                await line.acquire()
        except TimeoutError:
            return []
        try:
            for pause, _ in pauses(span(timedelta(seconds=max(give_up_at - time.monotonic(), 0)))):
                await asyncio.sleep(pause)
                async with turns:
                    # Only now, since its turn may have been long in coming. What nobody gets would stay leased.
                    if self.is_closing or await request.is_disconnected():
                        return []
                    if found := await to_thread.run_sync(look, limiter=threads):
                        return found
        finally:
            line.release()
        return []

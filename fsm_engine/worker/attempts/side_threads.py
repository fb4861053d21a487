"""The threads of `asyncio.to_thread`, on a worker's own event loop.

In asyncio's shared pool, a few calls that hang would hold up every async step, and nothing would say which attempt
is still at work there.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any

StartThread = Callable[[str, Callable[[], None]], bool]
"""Takes its name and its work. False if the system refuses."""

_MOST_THREADS = 32


class SideThreads:
    """Those of one attempt. Each ends when no call waits for it, and none holds up the exit of the process."""

    def __init__(self, start_thread: StartThread) -> None:
        self._start_thread = start_thread
        self.unfinished: set[Future[Any]] = set()
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._threads = 0
        self._lock = threading.Lock()

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future = Future[Any]()
        with self._lock:
            self._threads += self._threads < _MOST_THREADS and self._start_thread("fsm-side", self._serve)
            if not self._threads:
                raise RuntimeError("can't start new thread")
            self._waiting.append((future, call))
            self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                future, call = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)


of_this_attempt: ContextVar[SideThreads] = ContextVar("side_threads")


class ToEachItsOwn(ThreadPoolExecutor):
    """An event loop accepts no other class as its default executor. The pool itself is never used."""

    def __init__(self, start_thread: StartThread) -> None:
        super().__init__()
        self._of_no_attempt = SideThreads(start_thread)

    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        return of_this_attempt.get(self._of_no_attempt).submit(partial(function, *args, **keywords))

"""An engine's subscriptions, and the threads that a worker gives them."""

import logging
import math
import threading
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import FsmError, StorageError
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.feeds import feeds
from fsm_engine.support.forks import ForkAware
from fsm_engine.support.threads import in_a_thread
from fsm_engine.worker.feeds.subscriber import Subscriber, Subscription

log = logging.getLogger("fsm_engine.worker")

_IDLE_SECONDS, _AFTER_A_FAULT_SECONDS, _WARN_EVERY_SECONDS = 0.1, 0.5, 60


class Subscriptions(ForkAware):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._all: dict[str, Subscription] = {}
        self.after_fork_in_child()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._starters: list[Callable[[str], None]] = []
        self._lock = threading.Lock()
        # Slow handlers must leave connections for transactional steps.
        self._loans = threading.Semaphore(max(self._backend.most_loans // 2, 1))

    def add(self, subscription: Subscription) -> None:
        """It takes the place of an earlier one of that name. Workers that are running take it up."""
        with self._lock:
            is_new = (name := subscription.terms.name) not in self._all
            self._all = {**self._all, name: subscription}
            for start in self._starters if is_new else ():
                start(name)

    @contextmanager
    def running(self, lease: Micros, actor: str, event_loop: AbstractEventLoop | None) -> Iterator[None]:
        """At the end, each handler has until its lease would lapse to finish the record in hand."""
        stopping, threads = threading.Event(), list[threading.Thread]()

        def serve(name: str) -> None:
            while not stopping.is_set():
                subscription = self._all[name]
                subscriber = Subscriber(self._backend, self._loans, subscription, lease, actor, event_loop)
                _serve(subscriber, stopping, partial(self._is_current, subscription))

        def start(name: str) -> None:
            threads.append(threading.Thread(target=serve, args=[name], name="fsm-feed", daemon=True))
            threads[-1].start()

        with self._lock:
            self._starters.append(start)
            for name in self._all:
                start(name)
        try:
            yield
        finally:
            stopping.set()
            self._starters = [each for each in self._starters if each is not start]
        give_up_at = time.monotonic() + lease / SECOND
        for thread in threads:
            thread.join(max(give_up_at - time.monotonic(), 0))

    def _is_current(self, subscription: Subscription) -> bool:
        return self._all[subscription.terms.name] is subscription

    def drain(
        self, lease: Micros, actor: str, event_loop: AbstractEventLoop | None, must_stop: Callable[[], bool]
    ) -> bool:
        """For a run until idle. Returns whether any record was handled."""
        outcomes = list[bool]()

        def drain_one(subscription: Subscription) -> None:
            subscriber = Subscriber(self._backend, self._loans, subscription, lease, actor, event_loop)
            with subscriber.at_work():
                try:
                    while not must_stop() and subscriber.work(must_stop):
                        outcomes.append(True)
                except StorageError:
                    raise
                except FsmError as error:
                    log.warning("%s", error)

        for subscription in self._all.values():
            # The caller's thread may be running an event loop, and then no async handler could run there.
            in_a_thread(partial(drain_one, subscription), Future(), "fsm-feed").result()
        return any(outcomes)

    def next_retry_at(self, transaction: Transaction) -> float:
        failing = (each for each in feeds.stored(transaction) if each.retry_at) if self._all else ()
        return min((each.free_at for each in failing if each.name in self._all), default=math.inf)


def _serve(subscriber: Subscriber, stopping: threading.Event, is_current: Callable[[], bool]) -> None:
    warned_at = -math.inf
    with subscriber.at_work():
        while is_current() and not stopping.is_set():
            try:
                if not subscriber.work(stopping.is_set):
                    stopping.wait(_IDLE_SECONDS)
            except Collision:
                stopping.wait(_IDLE_SECONDS)
            except Exception as error:
                if time.monotonic() >= warned_at + _WARN_EVERY_SECONDS:
                    name, is_a_bug = subscriber.reader.terms.name, not isinstance(error, FsmError)
                    log.warning("the feed %r must wait: %s", name, error, exc_info=is_a_bug)
                    warned_at = time.monotonic()
                stopping.wait(_AFTER_A_FAULT_SECONDS)

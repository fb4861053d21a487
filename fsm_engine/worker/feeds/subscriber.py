"""Handing a feed's records to its handler."""

import asyncio
import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.durations import show_duration
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.steps.retries import DEFAULT_TIMEOUT
from fsm_engine.runtime.feeds.reader import BATCH, FeedReader
from fsm_engine.runtime.feeds.registry import Terms
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Collision
from fsm_engine.store.db.steps_transaction import Loan, TransactionEnded
from fsm_engine.store.feeds.backlog import Entry
from fsm_engine.worker.rounds.leases import idle_timeout

log = logging.getLogger("fsm_engine.worker")

Handler = Callable[..., object]

_SECONDS_IN_A_TRANSACTION = 0.02
# A writer that has waited for long asks SQLite again every 0.1 seconds.
_LONGEST_PAUSE_SECONDS = 0.15


class Subscription(NamedTuple):
    terms: Terms
    handler: Handler
    is_transactional: bool


def require_fit(handler: object, is_transactional: bool) -> None:
    takes = ["record", "connection"] if is_transactional else ["record"]
    if not callable(handler):
        raise InvalidInput(f"handler must be a function of ({', '.join(takes)})")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise InvalidInput("handler must not be a generator, since calling one does nothing")
    if is_transactional and inspect.iscoroutinefunction(handler):
        raise InvalidInput("a transactional handler must be a plain function, since its connection is not async")
    try:
        # Some built-in functions do not say what they take.
        with suppress(ValueError):
            inspect.signature(handler).bind(*takes)
    except TypeError as error:
        raise InvalidInput(f"handler is called with ({', '.join(takes)}), but: {error}") from None


class _Outcome(NamedTuple):
    """Of one transaction, which commits unless there is a failure."""

    called: int
    failure: Failure | None = None
    is_of_the_last: bool = True
    """False if it may have been the fault of any of the records."""


class _TakenOver(Exception):
    pass


class Subscriber:
    def __init__(
        self,
        backend: Backend,
        loans: threading.Semaphore,
        subscription: Subscription,
        lease: Micros,
        actor: str,
        event_loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self.reader = FeedReader(backend, subscription.terms, lease, actor)
        self._backend, self._loans, self._lease, self._event_loop = backend, loans, lease, event_loop
        self._handler = subscription.handler
        self._handle = self._in_transactions if subscription.is_transactional else self._one_by_one
        self._runner = asyncio.Runner()

    def work(self, must_stop: Callable[[], bool]) -> bool:
        """On one batch. False if it has handled no record."""
        entries = self.reader.next_entries(BATCH) if self.reader.take() else []
        return bool(entries) and self._handle(entries, must_stop)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        with closing(self._runner), self.reader.kept_alive():
            yield

    def _one_by_one(self, entries: list[Entry], must_stop: Callable[[], bool]) -> bool:
        for position, entry in enumerate(entries):
            try:
                if inspect.isawaitable(result := self._handler(entry.record)):
                    self._await(result)
            except BaseException as error:
                self._fail(entry, Failure.of(error))
                return position > 0
            self.reader.note_handled(entry)
            if must_stop() or not self.reader.token:
                break
        return True

    def _await(self, result: Awaitable[object]) -> None:
        async def wait() -> None:
            await result

        if self._event_loop:
            asyncio.run_coroutine_threadsafe(wait(), self._event_loop).result()
        else:
            self._runner.run(wait())

    def _fail(self, entry: Entry, failure: Failure) -> None:
        backoff, record = self.reader.fail(failure), entry.record
        log.warning(
            "the handler of the feed %r failed on version %d of %r, and is tried again in %s\n%s",
            *(self.reader.terms.name, record.version, record.instance_id),
            *(show_duration(timedelta(microseconds=backoff)), failure.traceback or failure.message),
        )

    def _in_transactions(self, entries: list[Entry], must_stop: Callable[[], bool]) -> bool:
        """Many records to a commit. If one fails, those before it are handled again, without it."""
        done, end, most, failure = 0, len(entries), len(entries), None
        while done < end and self.reader.token and not must_stop():
            began_at = time.monotonic()
            try:
                outcome = self._transact(entries[done : min(done + most, end)])
            except BaseException as error:
                # It may have committed all the same.
                self.reader.token = None
                if isinstance(error, _TakenOver):
                    return done > 0
                raise
            if outcome.failure is None:
                done += outcome.called
                self.reader.note_committed(entries[done - 1])
            elif outcome.is_of_the_last or outcome.called == 1:
                end, failure = done + outcome.called - 1, outcome.failure
            else:
                most = 1
            if self._backend.has_one_writer:
                # Writers in other processes only look now and then whether the database is free.
                time.sleep(min((time.monotonic() - began_at) / 2, _LONGEST_PAUSE_SECONDS))
        if failure and done == end:
            self._fail(entries[end], failure)
        return done > 0

    def _transact(self, entries: list[Entry]) -> _Outcome:
        """On another thread, which is left behind if the handler never returns."""
        outcome = Future[_Outcome]()

        def run() -> None:
            try:
                ended = self._under_a_time_limit(entries, outcome)
                outcome.set_result(ended)
            except InvalidStateError:
                pass
            except BaseException as error:
                with suppress(InvalidStateError):
                    outcome.set_exception(error)

        with self._loans:
            threading.Thread(target=run, name="fsm-feed-transaction", daemon=True).start()
            return outcome.result()

    def _under_a_time_limit(self, entries: list[Entry], outcome: Future[_Outcome]) -> _Outcome:
        limit = self._backend.longest_loan(DEFAULT_TIMEOUT, self._lease)
        called, ending = list[Entry](), threading.Lock()

        def give_up(loan: Loan) -> None:
            if ending.acquire(blocking=False):
                loan.revoke()
                failure = Failure.named(
                    "StepTimeout", f"it took longer than {show_duration(limit)}, and was rolled back"
                )
                outcome.set_result(_Outcome(len(called), failure))

        with self._backend.lend(limit.total_seconds()) as loan:
            timer = threading.Timer(limit.total_seconds(), give_up, [loan])
            timer.daemon = True
            timer.start()
            failure = self._call(loan, entries, called)
            timer.cancel()
            if not ending.acquire(blocking=False):
                return outcome.result()
            return _Outcome(len(called), failure) if failure else self._commit(loan, called)

    def _call(self, loan: Loan, entries: list[Entry], called: list[Entry]) -> Failure | None:
        """Up to the first that fails. A savepoint for each would take longer than a usual handler does."""
        until = time.monotonic() + _SECONDS_IN_A_TRANSACTION
        for entry in entries:
            called.append(entry)
            try:
                if inspect.isawaitable(self._handler(entry.record, loan.connection)):
                    raise TypeError("a transactional handler must not return an awaitable")
            except BaseException as error:
                return Failure.of(error)
            if time.monotonic() > until:
                break
        return None

    def _commit(self, loan: Loan, called: list[Entry]) -> _Outcome:
        loan.take_back()
        try:
            loan.require_intact()
            with self._backend.finish(loan, idle_timeout(self._lease)) as transaction:
                if not self.reader.commit_with(transaction, called[-1]):
                    raise _TakenOver
        except TransactionEnded as error:
            return _Outcome(len(called), Failure.of(error), is_of_the_last=False)
        except StorageError as error:
            if loan.connection.invalidated or isinstance(error, Collision) or self._backend.is_outage(error):
                raise
            # Such as a deferred constraint. Should it have committed after all, the place is no longer ours.
            return _Outcome(len(called), Failure.of(error), is_of_the_last=False)
        return _Outcome(len(called))

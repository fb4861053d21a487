"""The engine's calls as coroutines. None blocks the caller's event loop."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar
from weakref import WeakValueDictionary

from fsm_engine.durations import Duration
from fsm_engine.engine import Engine
from fsm_engine.models import AuditRecord, EarlyEvent, Instance, OpenTask, Page
from fsm_engine.queries import views
from fsm_engine.queries.audit_query import AuditQuery
from fsm_engine.queries.following import FOLLOW_SECONDS
from fsm_engine.queries.paging import PAGE_SIZE, Query
from fsm_engine.queries.selection import Selection
from fsm_engine.runtime import arguments
from fsm_engine.runtime.feeds.registry import ALERT_AFTER
from fsm_engine.support.polling import pauses
from fsm_engine.worker.handle import run_until_idle_on_this_loop

Given = ParamSpec("Given")
Answer = TypeVar("Answer")
Item = TypeVar("Item")
Wrapper = TypeVar("Wrapper")

# Writes may all be waiting for a lock that a coroutine holds, and that one's reads must still get a thread.
Lane = Literal["read", "write", "long"]
_THREADS: dict[Lane, int] = {"read": 8, "write": 8, "long": 1_000}
_turns = WeakValueDictionary[int, asyncio.Lock]()


@cache
def _threads(lane: Lane, pid: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_THREADS[lane], f"fsm-aio-{lane}")


async def _off_the_loop(lane: Lane, call: Callable[[], Answer]) -> Answer:
    threads = _threads(lane, os.getpid())
    return await asyncio.get_running_loop().run_in_executor(threads, contextvars.copy_context().run, call)


def _awaitable(
    method: Callable[Concatenate[Any, Given], Answer], lane: Lane
) -> Callable[Concatenate[Any, Given], Coroutine[Any, Any, Answer]]:
    @wraps(method)
    async def twin(self: Any, /, *given: Given.args, **named: Given.kwargs) -> Answer:
        call: partial[Answer] = partial(getattr(self._blocking, method.__name__), *given, **named)
        host: Any = named.get("connection")
        if hasattr(host, "session_factory"):
            # A scoped session would stand for another session on another thread.
            host = host()
            call = partial(call, connection=host)
        if host is None:
            return await _off_the_loop("long" if named.get("wait") else lane, call)
        # Calls that are gathered on one connection would nest in each other's savepoints.
        turn = _turns.setdefault(id(host), asyncio.Lock())
        async with turn:
            if hasattr(host, "run_sync"):
                answer: Answer = await host.run_sync(lambda connection: call(connection=connection))
                return answer
            return await _off_the_loop("long", call)

    return twin


def _at_once(
    method: Callable[Concatenate[Any, Given], Answer], wrap: Callable[[Answer], Wrapper]
) -> Callable[Concatenate[Any, Given], Wrapper]:
    @wraps(method)
    def twin(self: Any, /, *given: Given.args, **named: Given.kwargs) -> Wrapper:
        return wrap(method(self._blocking, *given, **named))

    return twin


class AsyncQuery(Generic[Item]):
    """A lazy query, with `async for` and `await`."""

    def __init__(self, blocking: Query[Item]) -> None:
        self._blocking = blocking

    def __await__(self) -> Generator[Any, None, Self]:
        """Making one reads nothing, but every other call of `aio` is awaited, so this may be too."""
        return asyncio.sleep(0, self).__await__()

    async def __aiter__(self) -> AsyncIterator[Item]:
        cursor = None
        while True:
            page = await self.page(cursor=cursor)
            for item in page.items:
                yield item
            if (cursor := page.next_cursor) is None:
                return

    async def count(self) -> int:
        return await _off_the_loop("read", self._blocking.count)

    async def page(
        self, size: int = PAGE_SIZE, cursor: str | None = None, *, newest_first: bool = False
    ) -> Page[Item]:
        return await _off_the_loop("read", partial(self._blocking.page, size, cursor, newest_first=newest_first))


class AsyncSelection(AsyncQuery[Instance]):
    """As a Selection, with `async for` and `await`."""

    groups = _awaitable(Selection.groups, "read")
    pause = _awaitable(Selection.pause, "long")
    resume = _awaitable(Selection.resume, "long")
    retry_now = _awaitable(Selection.retry_now, "long")
    cancel = _awaitable(Selection.cancel, "long")
    change_revision = _awaitable(Selection.change_revision, "long")
    erase = _awaitable(Selection.erase, "long")


class AsyncAuditQuery(AsyncQuery[AuditRecord]):
    """As an AuditQuery, with `async for` and `await`."""

    _blocking: AuditQuery

    async def follow(
        self, name: str | None = None, *, alert_after: Duration = ALERT_AFTER
    ) -> AsyncGenerator[AuditRecord, None]:
        lane: Lane = "read" if name is None else "long"
        pages = await _off_the_loop(lane, partial(self._blocking._followed_pages, name, alert_after))
        # A task may be cancelled while its thread is still reading.
        turn = threading.Lock()

        def in_turn(call: Callable[[], Answer]) -> Answer:
            with turn:
                return call()

        try:
            while (page := await _off_the_loop(lane, lambda: in_turn(partial(next, pages, None)))) is not None:
                for record in page:
                    yield record
                if not page:
                    await asyncio.sleep(FOLLOW_SECONDS)
        finally:
            await _off_the_loop(lane, partial(in_turn, pages.close))


class AsyncEngine:
    """`engine.aio`. A command whose task is cancelled may take effect all the same."""

    def __init__(self, blocking: Engine) -> None:
        self._blocking = blocking

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    close = _awaitable(Engine.close, "long")
    load = _awaitable(Engine.load, "long")
    register = _awaitable(Engine.register, "long")
    definition = _awaitable(Engine.definition, "read")
    processes = _awaitable(Engine.processes, "read")

    start = _awaitable(Engine.start, "write")
    start_many = _awaitable(Engine.start_many, "long")
    fire = _awaitable(Engine.fire, "write")
    send = _awaitable(Engine.send, "write")
    send_to = _awaitable(Engine.send_to, "write")
    pause = _awaitable(Engine.pause, "write")
    resume = _awaitable(Engine.resume, "write")
    repair = _awaitable(Engine.repair, "write")
    cancel = _awaitable(Engine.cancel, "write")
    retry_now = _awaitable(Engine.retry_now, "write")
    erase = _awaitable(Engine.erase, "long")
    pause_pool = _awaitable(Engine.pause_pool, "write")
    resume_pool = _awaitable(Engine.resume_pool, "write")

    get = _awaitable(Engine.get, "read")
    find = _awaitable(Engine.find, "read")
    allowed_events = _awaitable(Engine.allowed_events, "read")
    next_actions = _awaitable(Engine.next_actions, "read")
    history = _awaitable(Engine.history, "read")
    refusals = _awaitable(Engine.refusals, "read")
    context_at = _awaitable(Engine.context_at, "read")
    checkpoints = _awaitable(Engine.checkpoints, "read")
    instances = _at_once(Engine.instances, AsyncSelection)
    audit = _at_once(Engine.audit, AsyncAuditQuery)
    tasks = _at_once(Engine.tasks, AsyncQuery[OpenTask])
    early_events = _at_once(Engine.early_events, AsyncQuery[EarlyEvent])
    stats = _awaitable(Engine.stats, "long")
    verify = _awaitable(Engine.verify, "long")

    subscribe = _awaitable(Engine.subscribe, "write")
    feeds = _awaitable(Engine.feeds, "long")
    skip_record = _awaitable(Engine.skip_record, "write")
    drop_feed = _awaitable(Engine.drop_feed, "write")
    run_watchdog = _awaitable(Engine.run_watchdog, "long")
    alerts = _awaitable(Engine.alerts, "read")
    acknowledge = _awaitable(Engine.acknowledge, "write")
    unacknowledge = _awaitable(Engine.unacknowledge, "write")
    health = _awaitable(Engine.health, "read")
    prune = _awaitable(Engine.prune, "long")

    worker = _at_once(Engine.worker, lambda worker: worker)

    async def wait(self, id: str, timeout: Duration | None = None) -> Instance:
        """As `Engine.wait`. Between looks it holds no thread."""
        longest = None if timeout is None else arguments.duration(timeout, "timeout")
        look = partial(views.at_rest, self._blocking._database, arguments.instance_id(id))
        for pause, _ in pauses(longest):
            await asyncio.sleep(pause)
            if isinstance(found := await _off_the_loop("read", look), Instance):
                return found
        raise TimeoutError(f"{id!r} is still {found}")

    async def run_until_idle(self) -> None:
        """As `Engine.run_until_idle`, with async steps on the caller's loop."""
        await run_until_idle_on_this_loop(self._blocking._catalog, self._blocking._settings())

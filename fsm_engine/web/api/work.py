"""The routes of external workers. A token travels only in a body, so it reaches no URL and no log."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Annotated, Any
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel

from fsm_engine import admin
from fsm_engine.clock import span
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.support.polling import pauses
from fsm_engine.web.api import bodies, own_steps
from fsm_engine.web.api.posts import LONGEST_WAIT, Given, arguments, post
from fsm_engine.web.callers import valid_step
from fsm_engine.web.given import TheCaller, TheEngine
from fsm_engine.web.rights import needs

_SHORTEST_LEASE, _LONGEST_LEASE = timedelta(milliseconds=1), timedelta(days=1)
_THREADS = 4
_NAMELESS = "external worker"

Look = Callable[[], list[admin.WorkItem]]

router = APIRouter(prefix="/work", tags=["work"])


class Claimed(BaseModel):
    items: list[admin.WorkItem]


class Beat(BaseModel):
    cancelled: bool


class Received(BaseModel): ...


class LongPolls:
    """Claims for the same steps stand in a line, and only the first looks for work. None holds a thread."""

    def __init__(self) -> None:
        self._lines = WeakValueDictionary[object, asyncio.Lock]()
        self._turns, self._threads = CapacityLimiter(_THREADS), CapacityLimiter(_THREADS)
        self.is_closing = False

    async def claim(
        self, request: Request, steps: frozenset[str], look: Look, wait: timedelta
    ) -> list[admin.WorkItem]:
        give_up_at = time.monotonic() + wait.total_seconds()
        if not wait:
            return await self._look(request, look) or []
        line = self._lines.setdefault((asyncio.get_running_loop(), steps), asyncio.Lock())
        try:
            async with asyncio.timeout(wait.total_seconds()):
                await line.acquire()
        except TimeoutError:
            return []
        try:
            for pause, _ in pauses(span(timedelta(seconds=max(give_up_at - time.monotonic(), 0)))):
                await asyncio.sleep(pause)
                if (items := await self._look(request, look)) != []:
                    return items or []
        finally:
            line.release()
        return []

    async def _look(self, request: Request, look: Look) -> list[admin.WorkItem] | None:
        """None if it is to get no more work."""
        async with self._turns:
            # Only now, since its turn may have been long in coming. Work that nobody gets would be left in doubt.
            if self.is_closing or await request.is_disconnected():
                return None
            return await to_thread.run_sync(look, limiter=self._threads)


@post(router, "/claim", bodies.Claim, response_model_exclude_unset=True)
@needs("work")
async def claim(
    request: Request, engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Claim)]
) -> Claimed:
    """Begin attempts at these steps. With `wait`, it answers as soon as there is one."""
    body = bodies.Claim(**given)
    steps = own_steps.to_claim(caller, map(_step, body.steps))
    wait = _duration(body.wait, "wait", timedelta(), LONGEST_WAIT)
    lease = span(_duration(body.lease, "lease", _SHORTEST_LEASE, _LONGEST_LEASE))
    look = partial(admin.claim_work, engine, steps, body.limit, lease, admin.actor(body.actor or _NAMELESS))
    polls: LongPolls = request.app.state.long_polls
    return Claimed(items=await polls.claim(request, steps, look, wait))


@post(router, "/heartbeat", bodies.Heartbeat)
@needs("work")
def heartbeat(engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Heartbeat)]) -> Beat:
    """Extend the lease, and save the progress. If it is `cancelled`, stop the work and report a failure."""
    own_steps.require_for_report(engine, caller, given["token"])
    return Beat(cancelled=admin.heartbeat(engine, given["token"], given.get("progress")))


@post(router, "/complete", bodies.Complete)
@needs("work")
def complete(
    engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Complete)]
) -> Received:
    """A repeat changes nothing, and a late success counts."""
    own_steps.require_for_report(engine, caller, given["token"])
    admin.complete_work(engine, given["token"], given.get("result"))
    return Received()


@post(router, "/fail", bodies.Fail)
@needs("work")
def fail(engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Fail)]) -> Received:
    body = bodies.Fail(**given)
    own_steps.require_for_report(engine, caller, body.token)
    # A worker's error may well quote the item that it was given.
    type, message = (
        text.replace(body.token, "***") if body.token else text
        for text in (body.type or "Error", body.message or "")
    )
    admin.fail_work(engine, body.token, type, message, bool(body.permanent), body.retry_after)
    return Received()


def _step(text: str) -> str:
    try:
        return valid_step(text)
    except ValueError as error:
        raise InvalidInput(f"steps: write each as step or process/step: {error}") from None


def _duration(value: Any, what: str, shortest: timedelta, longest: timedelta) -> timedelta:
    try:
        duration = parse_duration(value)
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None
    if not shortest <= duration <= longest:
        raise InvalidInput(f"{what}: it must be from {show_duration(shortest)} to {show_duration(longest)}")
    return duration

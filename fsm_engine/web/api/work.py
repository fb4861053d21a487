"""The routes of external workers. A token travels only in a body, so it reaches no URL and no log."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel

from fsm_engine import admin
from fsm_engine.errors import InvalidInput
from fsm_engine.web.api import bodies, own_steps
from fsm_engine.web.api.long_polls import LongPolls
from fsm_engine.web.api.posts import Given, arguments, lease_in, post, wait_in
from fsm_engine.web.callers import valid_step
from fsm_engine.web.given import TheCaller, TheEngine
from fsm_engine.web.rights import needs

_NAMELESS = "external worker"

router = APIRouter(prefix="/work", tags=["work"])


class Claimed(BaseModel):
    items: list[admin.work.WorkItem]


class Beat(BaseModel):
    cancelled: bool


class Received(BaseModel): ...


@post(router, "/claim", bodies.Claim, response_model_exclude_unset=True)
@needs("work")
async def claim(
    request: Request, engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Claim)]
) -> Claimed:
    """Begin attempts at these steps. With `wait`, it answers as soon as there is one."""
    body = bodies.Claim(**given)
    steps = own_steps.to_claim(caller, map(_step, body.steps))
    wait, lease = wait_in(body.wait), lease_in(body.lease)
    look = partial(
        admin.work.claim, engine, steps, body.limit, lease, admin.context.actor(body.actor or _NAMELESS)
    )
    polls: LongPolls = request.app.state.long_polls
    return Claimed(items=await polls.claim(request, "work", steps, look, wait))


@post(router, "/heartbeat", bodies.Heartbeat)
@needs("work")
def heartbeat(engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Heartbeat)]) -> Beat:
    """Extend the lease, and save the progress. If it is `cancelled`, stop the work and report a failure."""
    own_steps.require_for_report(engine, caller, given["token"])
    return Beat(cancelled=admin.work.heartbeat(engine, given["token"], given.get("progress")))


@post(router, "/complete", bodies.Complete)
@needs("work")
def complete(
    engine: TheEngine, caller: TheCaller, given: Annotated[Given, arguments(bodies.Complete)]
) -> Received:
    """A repeat changes nothing, and a late success counts."""
    own_steps.require_for_report(engine, caller, given["token"])
    admin.work.complete(engine, given["token"], given.get("result"))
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
    admin.work.fail(engine, body.token, type, message, bool(body.permanent), body.retry_after)
    return Received()


def _step(text: str) -> str:
    try:
        return valid_step(text)
    except ValueError as error:
        raise InvalidInput(f"steps: write each as step or process/step: {error}") from None

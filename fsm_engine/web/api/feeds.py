"""The routes of feeds. A token travels only in a body, so it reaches no URL and no log."""

from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.models import AuditRecord, Feed, Page
from fsm_engine.web.api import bodies
from fsm_engine.web.api.long_polls import LongPolls
from fsm_engine.web.api.posts import Given, arguments, lease_in, post, wait_in
from fsm_engine.web.given import Segment, TheCaller, TheEngine
from fsm_engine.web.rights import needs

_NAMELESS = "HTTP reader"

router = APIRouter(prefix="/feeds", tags=["feeds"])


class Polled(BaseModel):
    records: list[AuditRecord]
    token: str | None = Field(description="Acknowledge it once all are handled. It is null if there are none.")


class Skipped(BaseModel):
    instance_id: str
    version: int


class Done(BaseModel): ...


@router.get("")
@needs("read", "follow")
def list_feeds(engine: TheEngine) -> Page[Feed]:
    """All are on the first page."""
    return Page(items=engine.feeds(), next_cursor=None)


@post(router, "/{name}/poll", bodies.Poll)
@needs("follow")
async def poll_feed(
    request: Request,
    engine: TheEngine,
    caller: TheCaller,
    name: Segment,
    given: Annotated[Given, arguments(bodies.Poll)],
) -> Polled:
    """Its next records. A new name makes a feed. With `wait`, it answers as soon as there is one."""
    body = bodies.Poll(**given)
    wait, lease, filters = wait_in(body.wait), lease_in(body.lease), body.keywords(of=bodies.FeedFilters)
    feed = await to_thread.run_sync(partial(admin.feeds.ensure_own, engine, name, body.alert_after, **filters))

    def look() -> list[Polled]:
        found = admin.feeds.poll(engine, feed, body.size, lease, admin.context.actor(caller.name or _NAMELESS))
        return [Polled(records=found.records, token=found.token)] if found else []

    polls: LongPolls = request.app.state.long_polls
    return next(iter(await polls.claim(request, "feed", feed.name, look, wait)), Polled(records=[], token=None))


@post(router, "/{name}/acknowledge", bodies.Report)
@needs("follow")
def acknowledge_feed(engine: TheEngine, name: Segment, given: Annotated[Given, arguments(bodies.Report)]) -> Done:
    """Move it past the records that came with the token. A repeat changes nothing."""
    admin.feeds.acknowledge(engine, name, given["token"])
    return Done()


@post(router, "/{name}/skip", bodies.Skip)
@needs("operate")
def skip_record(engine: TheEngine, name: Segment, given: Annotated[Given, arguments(bodies.Skip)]) -> Skipped:
    """Move it past its next record, unhandled."""
    id, version = engine.skip_record(name, **given)
    return Skipped(instance_id=id, version=version)


@post(router, "/{name}/drop", bodies.Acting)
@needs("operate")
def drop_feed(engine: TheEngine, name: Segment, given: Annotated[Given, arguments(bodies.Acting)]) -> Done:
    """Forget its place. The next poll of that name begins anew."""
    engine.drop_feed(name, **given)
    return Done()

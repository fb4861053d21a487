"""The routes that change something."""

from functools import partial
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.durations import parse_duration
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, InvalidTransition
from fsm_engine.models import Alert, BulkResult, Instance, PoolUse, SendResult, SendToResult
from fsm_engine.queries.filters import InstanceFilters, narrows
from fsm_engine.support import links
from fsm_engine.support.people import Person
from fsm_engine.web import actors, deciding
from fsm_engine.web.api import bodies
from fsm_engine.web.api.posts import LONGEST_WAIT, Given, arguments, post
from fsm_engine.web.callers import Caller
from fsm_engine.web.discretion import told
from fsm_engine.web.given import Segment, TheCaller, TheEngine
from fsm_engine.web.rendering import prefix
from fsm_engine.web.rights import needs, require

router = APIRouter(tags=["commands"])


@post(
    router,
    "/processes/{name}/instances",
    bodies.Start,
    status_code=201,
    responses={200: {"model": Instance, "description": "It had been started already"}},
)
@needs("start")
def start(
    request: Request,
    response: Response,
    engine: TheEngine,
    caller: TheCaller,
    name: Segment,
    given: Annotated[Given, arguments(bodies.Start)],
) -> Instance:
    if given.get("state") is not None or given.get("vars") is not None:
        require(caller, "operate", to="a start with `state` or `vars`")
    started = admin.commands.start(engine, name, **given)
    [instance] = started.instances
    response.status_code = 201 if started.new else 200
    response.headers["Location"] = f"{prefix(request)}/api/v1{links.instance(instance.id)}"
    return told(caller, instance)


@post(router, "/instances/{id:path}/fire", bodies.Fire)
@needs("signal", "role")
async def fire(
    request: Request,
    engine: TheEngine,
    caller: TheCaller,
    id: Segment,
    given: Annotated[Given, arguments(bodies.Fire)],
) -> Instance:
    """Apply an event now, or refuse it. With a role and no `signal`, only an event that decides a task."""
    given["roles"] = actors.vouched(caller, given.get("roles"), "body.roles")
    try:
        wait = parse_duration(given.get("wait", 0))
    except ValueError as error:
        raise InvalidInput(f"wait: {error}") from None
    if wait > LONGEST_WAIT:
        raise InvalidInput(f"wait: at most {LONGEST_WAIT.seconds}s over HTTP; `send` keeps an event for longer")
    if not caller.may("signal"):
        return told(caller, await to_thread.run_sync(_decide, engine, caller, id, given))
    # Those that wait have threads of their own, or they could hold up every page and /healthz.
    limiter = request.app.state.waiting_calls if wait else None
    return told(caller, await to_thread.run_sync(partial(engine.fire, id, **given), limiter=limiter))


def _decide(engine: Engine, caller: Caller, id: str, given: Given) -> Instance:
    """It never waits: an open task has no step in its way, and waiting would hold up the steps of others."""
    person = Person(given["actor"], given["roles"])
    rest: Given = {name: given.get(name) for name in ("data", "key", "expected_version", "note")}
    if caller.may("read"):
        return admin.commands.fire(
            engine, id, given["event"], only_for_a_task=True, **person._asdict(), **rest
        ).instance
    return deciding.fire_discreetly(engine, person, id, given["event"], **rest).instance


@post(router, "/instances/{id:path}/send", bodies.Send)
@needs("signal")
def send(
    engine: TheEngine, caller: TheCaller, id: Segment, given: Annotated[Given, arguments(bodies.Send)]
) -> SendResult:
    """Apply an event now if a row takes it; else keep it until one does."""
    sent = engine.send(id, **given)
    return sent.model_copy(update={"instance": sent.instance and told(caller, sent.instance)})


@post(router, "/processes/{name}/send-to", bodies.SendTo)
@needs("signal")
def send_to(
    engine: TheEngine, caller: TheCaller, name: Segment, given: Annotated[Given, arguments(bodies.SendTo)]
) -> SendToResult:
    """`send` to the instance that holds a value. With none, keep the event until one does."""
    if given.get("or_start") is not None:
        require(caller, "start", to="`or_start`")
    sent = engine.send_to(name, **given)
    return sent.model_copy(update={"instance": sent.instance and told(caller, sent.instance)})


@post(router, "/instances/{id:path}/pause", bodies.Pause)
@needs("operate")
def pause(engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Pause)]) -> Instance:
    return engine.pause(id, **given)


@post(router, "/instances/{id:path}/resume", bodies.Resume)
@needs("operate")
def resume(engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Resume)]) -> Instance:
    return engine.resume(id, **given)


@post(router, "/instances/{id:path}/retry-now", bodies.Pause)
@needs("operate")
def retry_now(engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Pause)]) -> Instance:
    """End its backoff."""
    return engine.retry_now(id, **given)


@post(router, "/instances/{id:path}/cancel", bodies.Cancel)
@needs("operate")
def cancel(engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Cancel)]) -> Instance:
    return engine.cancel(id, **given)


@post(router, "/instances/{id:path}/repair", bodies.Repair)
@needs("operate")
def repair(engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Repair)]) -> Instance:
    return engine.repair(id, **given)


@post(router, "/instances/{id:path}/change-revision", bodies.ChangeRevision)
@needs("operate")
def change_revision(
    engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.ChangeRevision)]
) -> BulkResult:
    """A dry run answers with why it would be skipped. Otherwise that is a refusal."""
    result = admin.commands.change_revision(engine, id, **given)
    if result.skipped and not given.get("dry_run"):
        raise InvalidTransition(f"cannot change the revision of {id!r}: {next(iter(result.skipped.values()))}")
    return result


@post(router, "/instances/{id:path}/erase", bodies.Erase)
@needs("operate")
def erase(
    engine: TheEngine, id: Segment, given: Annotated[Given, arguments(bodies.Erase)]
) -> Instance | BulkResult:
    """Remove the values of a finished tree, for good. A dry run answers as in bulk."""
    return (
        admin.commands.try_erase(engine, id, **given) if given.pop("dry_run", False) else engine.erase(id, **given)
    )


@post(router, "/bulk/resume", bodies.BulkResume)
@needs("operate")
def bulk_resume(engine: TheEngine, given: Annotated[Given, arguments(bodies.BulkResume)]) -> BulkResult:
    return _in_bulk(engine, "resume", given)


@post(router, "/bulk/pause", bodies.Bulk)
@needs("operate")
def bulk_pause(engine: TheEngine, given: Annotated[Given, arguments(bodies.Bulk)]) -> BulkResult:
    return _in_bulk(engine, "pause", given)


@post(router, "/bulk/retry-now", bodies.Bulk)
@needs("operate")
def bulk_retry_now(engine: TheEngine, given: Annotated[Given, arguments(bodies.Bulk)]) -> BulkResult:
    return _in_bulk(engine, "retry_now", given)


@post(router, "/bulk/cancel", bodies.BulkCancel)
@needs("operate")
def bulk_cancel(engine: TheEngine, given: Annotated[Given, arguments(bodies.BulkCancel)]) -> BulkResult:
    return _in_bulk(engine, "cancel", given)


@post(router, "/bulk/change-revision", bodies.BulkChangeRevision)
@needs("operate")
def bulk_change_revision(
    engine: TheEngine, given: Annotated[Given, arguments(bodies.BulkChangeRevision)]
) -> BulkResult:
    return _in_bulk(engine, "change_revision", given)


@post(router, "/bulk/erase", bodies.BulkErase)
@needs("operate")
def bulk_erase(engine: TheEngine, given: Annotated[Given, arguments(bodies.BulkErase)]) -> BulkResult:
    """Those that match and have not finished are listed as skipped, since their values stay."""
    return _in_bulk(engine, "erase", given)


def _in_bulk(engine: Engine, command: str, given: Given) -> BulkResult:
    filters = {name: given.pop(name) for name in [*InstanceFilters.model_fields, "labels"] if name in given}
    if not (given.pop("all", False) or narrows(filters)):
        raise InvalidInput(
            f'give a filter such as `process` or `status`, or "all": true to {command} every instance'
        )
    if command != "erase" and filters.get("finished") is None and not filters.get("status"):
        # They take no command, and each would be listed as skipped.
        filters["finished"] = False
    selection, labels = engine.instances(**filters), filters.get("labels") or ()
    # A misspelt name must not pass for a command that had nothing to do.
    admin.processes.refuse_misspelt(engine, filters.get("process"), filters.get("state"))
    result: BulkResult = getattr(selection, command)(**given)
    if not result.matched:
        admin.processes.refuse_misspelt(engine, filters.get("process"), label=labels)
    return result


@post(router, "/pools/{name}/pause", bodies.Signed)
@needs("operate")
def pause_pool(engine: TheEngine, name: Segment, given: Annotated[Given, arguments(bodies.Signed)]) -> PoolUse:
    return engine.pause_pool(name, **given)


@post(router, "/pools/{name}/resume", bodies.Signed)
@needs("operate")
def resume_pool(engine: TheEngine, name: Segment, given: Annotated[Given, arguments(bodies.Signed)]) -> PoolUse:
    return engine.resume_pool(name, **given)


@post(router, "/alerts/{id}/acknowledge", bodies.Signed)
@needs("operate")
def acknowledge(engine: TheEngine, id: int, given: Annotated[Given, arguments(bodies.Signed)]) -> Alert:
    return engine.acknowledge(id, **given)


@post(router, "/alerts/{id}/unacknowledge", bodies.Acting)
@needs("operate")
def unacknowledge(engine: TheEngine, id: int, given: Annotated[Given, arguments(bodies.Acting)]) -> Alert:
    return engine.unacknowledge(id, **given)

"""The routes that change something."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fsm_engine import admin
from fsm_engine.durations import parse_duration
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, InvalidTransition, NotFound
from fsm_engine.models import Alert, BulkResult, Instance, SendResult
from fsm_engine.queries.filters import InstanceFilters, narrows
from fsm_engine.support import links
from fsm_engine.web.api import bodies
from fsm_engine.web.given import Segment, TheCaller, TheEngine, json_body
from fsm_engine.web.rendering import prefix

Route = TypeVar("Route", bound=Callable[..., Any])

_LONGEST_WAIT = timedelta(seconds=60)

router = APIRouter(tags=["commands"])


def _post(path: str, model: type[bodies.Acting], **options: Any) -> Callable[[Route], Route]:
    """FastAPI's own reading of a body would round long numbers, and come before the check of the token."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return router.post(path, openapi_extra={"requestBody": {"content": content}}, **options)


def _arguments(model: type[bodies.Acting]) -> Any:
    async def read(caller: TheCaller, body: Annotated[dict[str, Any], Depends(json_body)]) -> dict[str, Any]:
        try:
            given = model.model_validate(body).keywords()
        except ValidationError as error:
            raise RequestValidationError(
                [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
            ) from None
        if caller.name and given.get("actor") not in (None, caller.name):
            raise InvalidInput(f"body.actor: the actor is {caller.name!r}, who is signed in; use `note` instead")
        return given | {"actor": caller.name or given.get("actor")}

    return Depends(read)


Given = dict[str, Any]


@_post(
    "/processes/{name}/instances",
    bodies.Start,
    status_code=201,
    responses={200: {"model": Instance, "description": "It had been started already"}},
)
def start(
    request: Request,
    response: Response,
    engine: TheEngine,
    name: Segment,
    given: Annotated[Given, _arguments(bodies.Start)],
) -> Instance:
    started = admin.start(engine, name, **given)
    [instance] = started.instances
    response.status_code = 201 if started.new else 200
    response.headers["Location"] = f"{prefix(request)}/api/v1{links.instance(instance.id)}"
    return instance


@_post("/instances/{id:path}/fire", bodies.Fire)
async def fire(
    request: Request, engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Fire)]
) -> Instance:
    """Apply an event now, or refuse it."""
    try:
        wait = parse_duration(given.get("wait", 0))
    except ValueError as error:
        raise InvalidInput(f"wait: {error}") from None
    if wait > _LONGEST_WAIT:
        raise InvalidInput(f"wait: at most {_LONGEST_WAIT.seconds}s over HTTP; `send` keeps an event for longer")
    # Those that wait have threads of their own, or they could hold up every page and /healthz.
    limiter = request.app.state.waiting_calls if wait else None
    return await to_thread.run_sync(partial(engine.fire, id, **given), limiter=limiter)


@_post("/instances/{id:path}/send", bodies.Send)
def send(engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Send)]) -> SendResult:
    """Apply an event now if a row takes it; else keep it until one does."""
    return engine.send(id, **given)


@_post("/instances/{id:path}/pause", bodies.Pause)
def pause(engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Pause)]) -> Instance:
    return engine.pause(id, **given)


@_post("/instances/{id:path}/resume", bodies.Resume)
def resume(engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Resume)]) -> Instance:
    return engine.resume(id, **given)


@_post("/instances/{id:path}/cancel", bodies.Cancel)
def cancel(engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Cancel)]) -> Instance:
    return engine.cancel(id, **given)


@_post("/instances/{id:path}/repair", bodies.Repair)
def repair(engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.Repair)]) -> Instance:
    return engine.repair(id, **given)


@_post("/instances/{id:path}/change-revision", bodies.ChangeRevision)
def change_revision(
    engine: TheEngine, id: Segment, given: Annotated[Given, _arguments(bodies.ChangeRevision)]
) -> BulkResult:
    """A dry run answers with why it would be skipped. Otherwise that is a refusal."""
    result = admin.change_revision(engine, id, **given)
    if result.skipped and not given.get("dry_run"):
        raise InvalidTransition(f"cannot change the revision of {id!r}: {next(iter(result.skipped.values()))}")
    return result


@_post("/bulk/resume", bodies.BulkResume)
def bulk_resume(engine: TheEngine, given: Annotated[Given, _arguments(bodies.BulkResume)]) -> BulkResult:
    return _in_bulk(engine, "resume", given)


@_post("/bulk/pause", bodies.Bulk)
def bulk_pause(engine: TheEngine, given: Annotated[Given, _arguments(bodies.Bulk)]) -> BulkResult:
    return _in_bulk(engine, "pause", given)


@_post("/bulk/cancel", bodies.BulkCancel)
def bulk_cancel(engine: TheEngine, given: Annotated[Given, _arguments(bodies.BulkCancel)]) -> BulkResult:
    return _in_bulk(engine, "cancel", given)


@_post("/bulk/change-revision", bodies.BulkChangeRevision)
def bulk_change_revision(
    engine: TheEngine, given: Annotated[Given, _arguments(bodies.BulkChangeRevision)]
) -> BulkResult:
    return _in_bulk(engine, "change_revision", given)


def _in_bulk(engine: Engine, command: str, given: Given) -> BulkResult:
    filters = {name: given.pop(name) for name in [*InstanceFilters.model_fields, "labels"] if name in given}
    if not (given.pop("all", False) or narrows(filters)):
        raise InvalidInput(
            f'give a filter such as `process` or `status`, or "all": true to {command} every instance'
        )
    if filters.get("finished") is None and not filters.get("status"):
        # They take no command, and each would be listed as skipped.
        filters["finished"] = False
    selection = engine.instances(**filters)
    # A misspelt name must not pass for a command that had nothing to do.
    for why in admin.unknown_names(engine, filters.get("process"), state=filters.get("state")).values():
        raise NotFound(why)
    result: BulkResult = getattr(selection, command)(**given)
    return result


@_post("/alerts/{id}/acknowledge", bodies.Signed)
def acknowledge(engine: TheEngine, id: int, given: Annotated[Given, _arguments(bodies.Signed)]) -> Alert:
    return engine.acknowledge(id, **given)


@_post("/alerts/{id}/unacknowledge", bodies.Acting)
def unacknowledge(engine: TheEngine, id: int, given: Annotated[Given, _arguments(bodies.Acting)]) -> Alert:
    return engine.unacknowledge(id, **given)

"""What every route with a body shares."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fsm_engine.clock import Micros, span
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.web import actors
from fsm_engine.web.api import bodies
from fsm_engine.web.filters import Arguments
from fsm_engine.web.given import TheCaller, json_body

Route = TypeVar("Route", bound=Callable[..., Any])
Given = dict[str, Any]

LONGEST_WAIT = timedelta(seconds=60)
_SHORTEST_LEASE, _LONGEST_LEASE = timedelta(milliseconds=1), timedelta(days=1)


def post(router: APIRouter, path: str, model: type[Arguments], **options: Any) -> Callable[[Route], Route]:
    """FastAPI's own reading of a body would round long numbers, and come before the check of the token."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return router.post(path, openapi_extra={"requestBody": {"content": content}}, **options)


def arguments(model: type[Arguments]) -> Any:
    async def read(caller: TheCaller, body: Annotated[dict[str, Any], Depends(json_body)]) -> dict[str, Any]:
        try:
            given = model.model_validate(body).keywords()
        except ValidationError as error:
            raise RequestValidationError(
                [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
            ) from None
        if not issubclass(model, bodies.Acting):
            return given
        return given | {"actor": actors.named(caller, given.get("actor"), "body")}

    return Depends(read)


def wait_in(value: bodies.Duration) -> timedelta:
    return _duration(value, "wait", timedelta(), LONGEST_WAIT)


def lease_in(value: bodies.Duration) -> Micros:
    return span(_duration(value, "lease", _SHORTEST_LEASE, _LONGEST_LEASE))


def _duration(value: bodies.Duration, what: str, shortest: timedelta, longest: timedelta) -> timedelta:
    try:
        duration = parse_duration(value)
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None
    if not shortest <= duration <= longest:
        raise InvalidInput(f"{what}: it must be from {show_duration(shortest)} to {show_duration(longest)}")
    return duration

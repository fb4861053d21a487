"""What every route with a body shares."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fsm_engine.web import actors
from fsm_engine.web.api import bodies
from fsm_engine.web.given import TheCaller, json_body

Route = TypeVar("Route", bound=Callable[..., Any])
Given = dict[str, Any]

LONGEST_WAIT = timedelta(seconds=60)


def post(router: APIRouter, path: str, model: type[bodies.Acting], **options: Any) -> Callable[[Route], Route]:
    """FastAPI's own reading of a body would round long numbers, and come before the check of the token."""
    content = {"application/json": {"schema": model.model_json_schema()}}
    return router.post(path, openapi_extra={"requestBody": {"content": content}}, **options)


def arguments(model: type[bodies.Acting]) -> Any:
    async def read(caller: TheCaller, body: Annotated[dict[str, Any], Depends(json_body)]) -> dict[str, Any]:
        try:
            given = model.model_validate(body).keywords()
        except ValidationError as error:
            raise RequestValidationError(
                [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
            ) from None
        return given | {"actor": actors.named(caller, given.get("actor"), "body")}

    return Depends(read)

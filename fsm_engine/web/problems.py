"""Refusals: a problem document (RFC 9457) for a program, and a page for a person."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

import fsm_engine
from fsm_engine import admin, errors
from fsm_engine.web import discretion
from fsm_engine.web.access import authenticator_of
from fsm_engine.web.pages.sign_in import sign_in_page
from fsm_engine.web.rendering import own_path, page

MEDIA_TYPE = "application/problem+json"
_STATUSES: dict[type[Exception], int] = {
    admin.context.Forbidden: 403,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.InvalidTransition: 409,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.DefinitionError: 422,
    RequestValidationError: 422,
    errors.StorageError: 503,
}
_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz")
_MOST_REPORTED = 20


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str | None = Field(default=None, description="The name of the engine's error, such as VersionConflict.")
    allowed: list[str] | None = Field(default=None, description="With InvalidTransition, what is not refused.")
    instance_id: str | None = Field(default=None, description="With AlreadyExists, who holds the identifier.")


def problem_of(error: Exception) -> Problem:
    code: str | None = next(
        (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in fsm_engine.__all__),
        type(error).__name__,
    )
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    detail = str(error)
    if isinstance(error, HTTPException):
        code, status, detail = None, error.status_code, str(error.detail)
    elif isinstance(error, admin.context.Forbidden):
        code = None
    elif isinstance(error, RequestValidationError):
        code, detail = "InvalidInput", "\n".join(map(_described, error.errors()[:_MOST_REPORTED]))
    allowed = error.allowed if isinstance(error, errors.InvalidTransition) else None
    holder = error.instance_id if isinstance(error, errors.AlreadyExists) else None
    title = HTTPStatus(status).phrase
    return Problem(title=title, status=status, detail=detail, code=code, allowed=allowed, instance_id=holder)


def respond(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.FsmError) and (caller := getattr(request.state, "fsm_caller", None)):
        error = discretion.refusal(caller, error)
    problem = problem_of(error)
    if own_path(request).startswith(_FOR_PROGRAMS):
        if problem.detail == problem.title:
            problem.detail = f"there is no such route for {request.method}; /api/v1/openapi.json lists them"
        response = as_document(problem)
    elif problem.status == 401 and authenticator_of(request).tokens:
        response = sign_in_page(request)
    else:
        response = page(request, "problem.html", problem.status, refusal=problem)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def as_document(problem: Problem) -> Response:
    return Response(json.dumps(problem.model_dump(exclude_none=True)), problem.status, media_type=MEDIA_TYPE)


def _described(detail: dict[str, Any]) -> str:
    where, name = (*detail["loc"], "")[:2]
    what = "this is required" if detail["type"] == "missing" else detail["msg"]
    return f"{where}{f'.{name:.100}' if name else ''}: {what}"

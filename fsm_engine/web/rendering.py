"""Turning a template into a page. Everything that it prints is escaped."""

from functools import partial
from typing import Any
from urllib.parse import quote

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fsm_engine import models
from fsm_engine.clock import to_datetime
from fsm_engine.narration import effects, phrases
from fsm_engine.support import links
from fsm_engine.web.access import authenticator_of

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fsm_engine.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(advice=effects.ADVICE, links=links, models=models)
_TEMPLATES.filters.update(
    age=phrases.age,
    counted=phrases.counted,
    counted_step=phrases.counted_step,
    from_micros=to_datetime,
    length_of_time=phrases.length,
    moment=phrases.moment,
    number="{:,}".format,
    value=partial(phrases.value, rest_in="the API"),
)


def prefix(request: Request) -> str:
    """Where the app is mounted."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def own_path(request: Request) -> str:
    """Below the prefix, and ready to go in a link."""
    path: str = request.scope["path"]
    return quote(path.removeprefix(request.scope.get("root_path", "").rstrip("/")), safe="/%")


def href(request: Request, path: str, /, **parameters: object) -> str:
    return prefix(request) + links.with_query(path, **parameters)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    def here(**changes: object) -> str:
        query = request.query_params
        return href(
            request, own_path(request), **{name: query.getlist(name) for name in query} | {"done": None} | changes
        )

    html = _TEMPLATES.get_template(template).render(
        href=partial(href, request),
        here=here,
        path=own_path(request),
        visitor=getattr(request.state, "fsm_caller", None),
        has_tokens=bool(authenticator_of(request).tokens),
        **values,
    )
    return HTMLResponse(html, status)


def see_other(request: Request, path: str, /, **parameters: object) -> Response:
    return RedirectResponse(href(request, path, **parameters), 303)

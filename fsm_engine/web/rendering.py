"""Turning a template into a page. Everything that it prints is escaped."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fsm_engine import admin, models
from fsm_engine.clock import to_datetime
from fsm_engine.narration import effects, outcomes, phrases, pools, progress, settings, story, waits
from fsm_engine.support import links
from fsm_engine.web import actors, readable, receipts, records, rights, wording
from fsm_engine.web.access import authenticator_of

_OF_AN_OUTCOME = {"done": None, "unsent": None}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fsm_engine.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(advice=effects.ADVICE, links=links, models=models, story=story)
_TEMPLATES.globals.update(
    rights_of=rights.in_words, pools=pools, bar_of=progress.bar_of, settings_of=settings.declared
)
_TEMPLATES.globals.update(happenings=records.happenings, longest_lag=admin.feeds.LONGEST_LAG)
_TEMPLATES.tests.update(for_external_worker=waits.is_for_external_worker, held=pools.is_held)
_TEMPLATES.globals.update(
    new_key=receipts.new_key,
    doubt=outcomes.doubt,
    overridden=outcomes.overridden,
    default_actor=partial(admin.context.actor, None),
)
_TEMPLATES.filters.update(
    age=phrases.age,
    counted=phrases.counted,
    counted_step=phrases.counted_step,
    from_micros=to_datetime,
    length_of_time=phrases.length,
    label=readable.label,
    moment=phrases.moment,
    number="{:,}".format,
    refusal=wording.refusal,
    rough_length=phrases.rough_length,
    value=partial(phrases.value, rest_in="the API"),
    with_code=wording.with_code,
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


def page(
    request: Request, template: str, status: int = 200, /, *, pins: Mapping[str, object] = {}, **values: Any
) -> Response:
    """`pins` say what the person has seen. The page's links to itself, and its refreshes, carry them along."""
    query = {name: request.query_params.getlist(name) for name in request.query_params}

    def here(**changes: object) -> str:
        return href(request, own_path(request), **query | {**pins} | _OF_AN_OUTCOME | changes)

    outcome = {name: query.get(name) for name in _OF_AN_OUTCOME}
    visitor = getattr(request.state, "fsm_caller", None)
    html = _TEMPLATES.get_template(template).render(
        {"problem": None, "faults": {}, "typed": {}} | values,
        href=partial(href, request),
        here=here,
        path=own_path(request),
        refresh=here(**outcome),
        unpinned=here(**dict.fromkeys(pins)),
        was_unsent="unsent" in query,
        visitor=visitor,
        # A page about a database that does not answer must not wait for it again.
        copy=admin.context.copy_mark(request.app.state.engine) if visitor and status < 500 else None,
        has_tokens=bool(authenticator_of(request).tokens),
        acting_as=actors.remembered(request),
    )
    return HTMLResponse(html, status)


def see_other(request: Request, path: str, /, **parameters: object) -> Response:
    return RedirectResponse(href(request, path, **parameters), 303)


def after_form(request: Request, form: Mapping[str, str], path: str, /, **parameters: object) -> Response:
    response = see_other(request, path, **parameters)
    if not request.state.fsm_caller.name:
        # A blank field is not sent on, so a form says whether it had one for the roles.
        for field in ("actor", "roles") if "asks_roles" in form else ("actor",):
            name, value = actors.COOKIES[field], actors.as_cookie(form, field)
            response.set_cookie(name, value, path=prefix(request) or "/", httponly=True, samesite="lax")
    return response

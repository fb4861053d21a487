"""A command for everything that matches: first its preview, and then its outcome."""

from datetime import timedelta
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.models import BulkResult
from fsm_engine.web.filters import InstanceQuery
from fsm_engine.web.given import Form, TheCaller, TheEngine
from fsm_engine.web.problems import Problem, problem_of
from fsm_engine.web.rendering import page

router = APIRouter()

Command = Literal["resume", "pause", "cancel"]
Filters = Annotated[InstanceQuery, Query()]

_MOST_TRIED, _MOST_SKIPS_SHOWN = 5_000, 20


@router.get("/bulk/{command}")
def preview(request: Request, engine: TheEngine, command: Command, query: Filters) -> Response:
    return _preview(request, engine, command, query, {}, None)


@router.post("/bulk/{command}")
def carry_out(
    request: Request, engine: TheEngine, caller: TheCaller, command: Command, query: Filters, form: Form
) -> Response:
    options: dict[str, dict[str, Any]] = {
        "resume": {"rate": form.get("rate")},
        "pause": {},
        "cancel": {"undo": "no_undo" not in form},
    }
    try:
        if not (form.get("count", "").isdecimal() and len(form["count"]) < 19 and "until" in form):
            raise InvalidInput("confirm the count first")
        # So it reaches no more than were shown, and none that was started since.
        selection = engine.instances(**_unfinished(query, until=form["until"], limit=int(form["count"])))
        result = getattr(selection, command)(actor=caller.name, note=form.get("note"), **options[command])
    except InvalidInput as error:
        return _preview(request, engine, command, query, form, problem_of(error))
    return _page(request, 200, command, query, result, is_done=True)


def _preview(
    request: Request,
    engine: Engine,
    command: Command,
    query: InstanceQuery,
    typed: dict[str, str],
    problem: Problem | None,
) -> Response:
    until = query.until or (engine._insight.now() + timedelta(microseconds=1)).isoformat()
    selection = engine.instances(**_unfinished(query, until=until))
    count = selection.count()
    if is_tried := count <= _MOST_TRIED:
        result = getattr(selection, command)(dry_run=True)
    else:
        result = BulkResult(matched=count, changed=count, skipped={})
    values = {"until": until, "is_tried": is_tried, "typed": typed, "problem": problem}
    return _page(request, problem.status if problem else 200, command, query, result, is_done=False, **values)


def _unfinished(query: InstanceQuery, **changes: Any) -> dict[str, Any]:
    if query.finished:
        raise InvalidInput("finished instances take no command")
    return query.for_the_engine(finished=False, **changes)


def _page(
    request: Request, status: int, command: Command, query: InstanceQuery, result: BulkResult, **values: Any
) -> Response:
    skips = list(islice(result.skipped.items(), _MOST_SKIPS_SHOWN))
    return page(
        request,
        "bulk.html",
        status,
        command=command,
        filters=query.keywords(),
        result=result,
        skips=skips,
        **values,
    )

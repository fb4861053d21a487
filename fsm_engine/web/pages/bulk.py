"""A command for everything that matches: first its preview, and then its outcome.

The form carries the instances that were previewed. So the command reaches no other, even if it is sent twice.
"""

from itertools import accumulate, islice, pairwise
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, TooLarge
from fsm_engine.models import BulkResult
from fsm_engine.web.filters import InstanceQuery
from fsm_engine.web.given import Form, TheCaller, TheEngine, number_in
from fsm_engine.web.problems import Problem, problem_of
from fsm_engine.web.rendering import page

router = APIRouter()

Command = Literal["resume", "pause", "cancel"]
Filters = Annotated[InstanceQuery, Query()]

_MOST, _MOST_TRIED, _MOST_NAMED = 100_000, 5_000, 10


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
        previewed = admin.among(engine.instances(**_filters(query)), _unpacked(form.get("previewed", "")))
        result = getattr(previewed, command)(actor=caller.name, note=form.get("note"), **options[command])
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
    selection = engine.instances(**_filters(query))
    matched = admin.oldest_ids(selection, _MOST + 1)
    if len(matched) > _MOST:
        raise TooLarge(f"more than {_MOST:,} instances match; narrow the filters, or use `fsm {command}`")
    is_tried = len(matched) <= _MOST_TRIED
    trial = BulkResult(matched=0, changed=0, skipped={})
    if is_tried:
        trial = getattr(admin.among(selection, matched), command)(dry_run=True)
    chosen = {uid: id for uid, id in matched.items() if id not in trial.skipped}
    return _page(
        request,
        problem.status if problem else 200,
        command,
        query,
        BulkResult(matched=len(matched), changed=len(chosen), skipped=trial.skipped, stays=trial.stays),
        is_done=False,
        is_tried=is_tried,
        named=list(islice(chosen.values(), _MOST_NAMED)),
        previewed=_packed(list(chosen)),
        typed=typed,
        problem=problem,
    )


def _filters(query: InstanceQuery) -> dict[str, Any]:
    """Finished instances take no command, and may be millions. But a limit counts them, as it did in the list."""
    return query.for_the_engine() if query.limit or query.finished else query.for_the_engine(finished=False)


def _packed(uids: list[int]) -> str:
    """The gaps between them are short."""
    return ".".join(str(uid - before) for before, uid in pairwise([0, *uids]))


def _unpacked(text: str) -> list[int]:
    uids = list(accumulate(number_in(gap, "preview") for gap in text.split(".", _MOST - 1)))
    if uids[-1] >= 2**63:
        raise InvalidInput("the form has no valid preview")
    return uids


def _page(
    request: Request, status: int, command: Command, query: InstanceQuery, result: BulkResult, **values: Any
) -> Response:
    values |= {"command": command, "filters": query.keywords(), "result": result}
    return page(request, "bulk.html", status, skips=list(islice(result.skipped.items(), _MOST_NAMED)), **values)

"""The list of instances."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, NotFound
from fsm_engine.models import Instance, Page, Status
from fsm_engine.web.filters import InstanceQuery
from fsm_engine.web.given import TheEngine
from fsm_engine.web.problems import problem_of
from fsm_engine.web.rendering import page

router = APIRouter()

PAGE_SIZE, _MOST_COUNTED = 50, 1_000
_LIVE = {*Status} - {Status.COMPLETED, Status.CANCELLED}


class Search(InstanceQuery):
    q: str | None = None
    """An id, or a label as name=value."""
    cursor: str | None = None


@router.get("/instances")
def instances(request: Request, engine: TheEngine, search: Annotated[Search, Query()]) -> Response:
    status, found = 200, dict[str, Any]()
    try:
        found = _found(engine, search)
    except InvalidInput as error:
        # With the form, so that the filter can be put right.
        status, found["problem"] = 422, problem_of(error)
    given = search.keywords()
    return page(
        request,
        "instances.html",
        status,
        given=given,
        processes=engine.processes(),
        now=admin.now(engine),
        **found,
    )


def _found(engine: Engine, search: Search) -> dict[str, Any]:
    if search.q:
        named = _with_id(engine, search.q)
        if named or "=" not in search.q:
            return {"found": Page(items=named, next_cursor=None), "count": len(named), "is_by_id": True}
        name, _, value = search.q.partition("=")
        search = search.model_copy(update={"label": [*search.label, f"{name.strip()}={value.strip()}"]})
    filters = search.for_the_engine
    listed = admin.in_outline(engine.instances(**filters()), "labels")
    found = listed.page(PAGE_SIZE, search.cursor, newest_first=not search.limit)
    is_live = search.finished is False or search.status in _LIVE or search.reason or search.error or search.alert
    most = search.limit or (None if is_live else _MOST_COUNTED + 1)
    count = engine.instances(**filters(limit=most)).count()
    is_capped = count == most and not search.limit
    return {
        "found": found,
        "count": count - is_capped,
        "is_capped": is_capped,
        "is_by_id": False,
        "has_unfinished": not search.finished and bool(engine.instances(**filters(finished=False))),
        "only_branches_match": not count and bool(engine.instances(**filters(branches=True))),
        "filters": search.keywords(of=InstanceQuery),
    }


def _with_id(engine: Engine, text: str) -> list[Instance]:
    for id in dict.fromkeys([text, text.strip()]):
        with suppress(NotFound, InvalidInput):
            return [engine.get(id)]
    return []

"""The alerts, and acknowledging them."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response

from fsm_engine.web.filters import AlertFilters
from fsm_engine.web.given import Form, TheCaller, TheEngine, number_in
from fsm_engine.web.rendering import page, see_other

router = APIRouter()

_PAGE_SIZE = 50
_OF_A_CAUSE = ("process", "state", "kind", "error")


class View(AlertFilters):
    cursor: str | None = None
    done: int | None = None
    """How many have just been acknowledged."""


@router.get("/alerts")
def alerts(request: Request, engine: TheEngine, view: Annotated[View, Query()]) -> Response:
    filters = view.keywords(of=AlertFilters)
    causes = engine._insight.causes() if view.open and not view.instance else []
    return page(
        request,
        "alerts.html",
        view=view,
        given=filters,
        causes=[
            each
            for each in causes
            if all(filters.get(name) in (None, getattr(each, name)) for name in _OF_A_CAUSE)
        ],
        found=engine._insight.alerts(**filters).page(_PAGE_SIZE, view.cursor, newest_first=True),
        processes=engine.processes(),
        watchdog_is_stale=engine.health().is_stale,
        now=engine._insight.now(),
    )


@router.post("/alerts")
def acknowledge(
    request: Request, engine: TheEngine, caller: TheCaller, view: Annotated[View, Query()], form: Form
) -> Response:
    if "cause" in form:
        cause = dict(parse_qsl(form["cause"]))
        alike = engine._insight.alerts(open=True, **{name: cause.get(name, "") for name in _OF_A_CAUSE})
        # Those that opened after the page was drawn have been seen by nobody.
        newest = number_in(cause.get("newest"), "cause")
        ids = [id for id in alike.unacknowledged_ids() if id <= newest]
    else:
        ids = [number_in(form.get("alert"), "alert")]
    engine._acknowledge_all(ids, caller.name, form.get("note"))
    return see_other(request, "/alerts", **view.keywords() | {"done": len(ids)})

"""The alerts, and acknowledging them."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response

from fsm_engine import admin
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
    causes = admin.alert_causes(engine) if view.open and not view.instance else []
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
        found=admin.alerts(engine, **filters).page(_PAGE_SIZE, view.cursor, newest_first=True),
        processes=engine.processes(),
        health=engine.health(),
        now=admin.now(engine),
    )


@router.post("/alerts")
def acknowledge(
    request: Request, engine: TheEngine, caller: TheCaller, view: Annotated[View, Query()], form: Form
) -> Response:
    if "cause" in form:
        cause = dict(parse_qsl(form["cause"]))
        alike = admin.alerts(engine, open=True, **{name: cause.get(name, "") for name in _OF_A_CAUSE})
        # Those that opened after the page was drawn have been seen by nobody.
        newest = number_in(cause.get("newest"), "cause")
        ids = [id for id in alike.unacknowledged_ids() if id <= newest]
    else:
        ids = [number_in(form.get("alert"), "alert")]
    admin.acknowledge_all(engine, ids, actor=caller.name, note=form.get("note"))
    return see_other(request, "/alerts", **view.keywords() | {"done": len(ids)})

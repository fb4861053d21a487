"""The events that `send_to` has kept, and that no instance has been given."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from fsm_engine.engine import Engine
from fsm_engine.web.filters import EarlyEventFilters
from fsm_engine.web.given import TheEngine
from fsm_engine.web.pages.searching import Paged, search
from fsm_engine.web.rendering import page
from fsm_engine.web.rights import needs

router = APIRouter()


class View(EarlyEventFilters, Paged): ...


@router.get("/early-events")
@needs("read")
def early_events(request: Request, engine: TheEngine) -> Response:
    status, values = search(request, engine, View, partial(_find, engine))
    return page(request, "early_events.html", status, **values)


def _find(engine: Engine, view: View) -> dict[str, Any]:
    events = engine.early_events(**view.keywords(of=EarlyEventFilters))
    return {"found": view.sheet(events, newest_first=True), "count": events.count()}

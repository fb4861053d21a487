"""One process: where its instances are and how long they wait, its table, and its revisions."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.definition import branches
from fsm_engine.definition.schema import Definition, State
from fsm_engine.queries.process_detail import OF_OTHERS, Place
from fsm_engine.web.drawing import draw
from fsm_engine.web.given import Segment, TheEngine
from fsm_engine.web.rendering import page
from fsm_engine.web.rights import needs

router = APIRouter()


@router.get("/processes/{name}")
@needs("read")
def process(request: Request, engine: TheEngine, name: Segment, revision: int | None = None) -> Response:
    detail = admin.processes.detail(engine, name, revision)
    strays = sorted(name for name, place in detail.places.items() if name.endswith(OF_OTHERS) and place.live)
    failed = [name for name, place in detail.places.items() if place.failed]
    return page(
        request,
        "process.html",
        detail=detail,
        definition=detail.definition,
        only_revision=revision,
        tasks=list(_tasks(detail.definition)),
        drawing=draw(detail.definition, strays, with_figures=True),
        slowest=sorted(detail.places.items(), key=lambda each: _how_slow(each[1], detail.now), reverse=True),
        # A state is also red if one of its branches is.
        failing={*failed, *(name.partition("/")[0] for name in failed if not name.endswith(OF_OTHERS))},
        now=detail.now,
    )


def _tasks(definition: Definition, path: str = "") -> Iterator[tuple[str, State]]:
    """Those of its branches too, each by its path."""
    for name, state in definition.states.items():
        if state.task:
            yield path + name, state
        for branch in branches.declared(state):
            yield from _tasks(branches.as_definition(definition, name, branch), f"{path}{name}/{branch}/")


def _how_slow(place: Place, now: datetime) -> tuple[timedelta, timedelta]:
    return now - (place.since or now), place.percentile(95) if place.lengths else timedelta()

"""The live workers, the pools and the schedules."""

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.web.given import TheEngine
from fsm_engine.web.rendering import page

router = APIRouter()


@router.get("/workers")
def workers(request: Request, engine: TheEngine) -> Response:
    capacity = admin.capacity(engine)
    return page(request, "workers.html", capacity=capacity, now=capacity.now)

"""The routes that monitoring systems call."""

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from fsm_engine.errors import StorageError
from fsm_engine.metrics import registry_of
from fsm_engine.web.given import TheEngine
from fsm_engine.web.rights import Open, is_open, needs

health, metrics = APIRouter(), APIRouter()


@health.api_route("/healthz", methods=["GET", "HEAD"])
@is_open(Open.TO_ALL)
def healthz(request: Request) -> dict[str, str]:
    """Open to all, so it tells nothing of the database or its contents."""
    try:
        is_stale = request.app.state.engine.health().is_stale
    except StorageError:
        raise HTTPException(503, "the database does not answer") from None
    if is_stale:
        raise HTTPException(503, "the watchdog has made no pass in the last 5 minutes")
    return {"status": "ok"}


@metrics.get("/metrics")
@needs("read")
def scrape(engine: TheEngine) -> Response:
    return Response(generate_latest(registry_of(engine)), media_type=CONTENT_TYPE_LATEST)

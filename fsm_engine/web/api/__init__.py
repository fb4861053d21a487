"""The HTTP API. Each route is one call of the engine, with the same names."""

from typing import Any

from fastapi import APIRouter, Request

from fsm_engine.web import problems
from fsm_engine.web.api import commands, feeds, reads, tasks, work
from fsm_engine.web.rendering import prefix
from fsm_engine.web.rights import needs

_REFUSED = {
    "description": "Refused",
    "content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}},
}

router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": _REFUSED, 503: _REFUSED},
    generate_unique_id_function=lambda route: route.name,
)
router.include_router(commands.router)
router.include_router(reads.router)
router.include_router(tasks.router)
router.include_router(feeds.router)
router.include_router(work.router)


@router.get("/openapi.json", include_in_schema=False)
@needs("read", "start", "signal", "follow", "work", "role")
def openapi(request: Request) -> dict[str, Any]:
    document = request.app.openapi()
    return {
        **document,
        "servers": [{"url": prefix(request) or "/"}],
        "security": [{"token": []}],
        "components": {
            **document["components"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }

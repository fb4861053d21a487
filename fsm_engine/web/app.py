"""Putting the app together."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from fsm_engine.engine import Engine
from fsm_engine.errors import FsmError
from fsm_engine.web import api, probes, problems
from fsm_engine.web.access import Authenticate, Authenticator, admit
from fsm_engine.web.api.long_polls import LongPolls
from fsm_engine.web.envelope import Envelope
from fsm_engine.web.given import refuse_repeats
from fsm_engine.web.pages import (
    alerts,
    audit,
    bulk,
    early_events,
    erasure,
    feeds,
    inbox,
    instance,
    instances,
    outcome,
    overview,
    process,
    sign_in,
    workers,
)

_MOST_WAITING_CALLS = 40


def build(engine: Engine, authenticate: Authenticate | None, allowed_hosts: Iterable[str]) -> FastAPI:
    app = FastAPI(
        title="fsm-engine",
        version=version("fsm-engine"),
        # So there is no Swagger page either, which would load its scripts from outside.
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(admit)],
        # Or each refresh of a page would be a trace, with its query in it, and exceptions would go out unmasked.
        telemetry={"exclude": lambda scope: scope.get("method") != "POST", "logs": False},
    )
    app.state.engine = engine
    app.state.authenticator = Authenticator(authenticate, allowed_hosts)
    app.state.waiting_calls = CapacityLimiter(_MOST_WAITING_CALLS)
    app.state.long_polls = LongPolls()

    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.include_router(probes.health, include_in_schema=False)
    app.include_router(sign_in.router, include_in_schema=False)
    strict = [Depends(refuse_repeats)]
    app.include_router(api.router, dependencies=strict)
    app.include_router(probes.metrics, dependencies=strict, include_in_schema=False)
    of_instances = instances, instance, erasure, bulk, outcome
    for page in overview, process, *of_instances, alerts, early_events, audit, feeds, workers, inbox:
        app.include_router(page.router, dependencies=strict, include_in_schema=False)

    for kind in FsmError, HTTPException, RequestValidationError:
        app.add_exception_handler(kind, problems.respond)
    app.add_middleware(Envelope)
    return app

"""The live workers, the pools and the schedules, and pausing and resuming a pool."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import FsmError, InvalidInput, NotFound, VersionConflict
from fsm_engine.models import PoolUse
from fsm_engine.narration import pools
from fsm_engine.narration.story import Line
from fsm_engine.web import actors, faults, receipts
from fsm_engine.web.given import Form, TheCaller, TheEngine
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs

router = APIRouter()


@router.get("/workers")
@needs("read")
def workers(request: Request, engine: TheEngine) -> Response:
    return _page(request, engine, {}, None)


@router.post("/workers")
@needs("operate")
def command(request: Request, engine: TheEngine, caller: TheCaller, form: Form) -> Response:
    receipt = Receipt(key=receipts.key_in(form), command="pool")
    if not (query := receipts.repeat_of(request, engine, form, receipt)):
        try:
            with receipts.writing(engine, receipt):
                receipt.line = _press(engine, form, actors.of_form(caller, form))
        except (InvalidInput, NotFound, VersionConflict) as refusal:
            return _page(request, engine, form, refusal)
    return after_form(request, form, "/workers", **query or {"done": receipt.key})


def _press(engine: Engine, form: Mapping[str, str], actor: str | None) -> Line:
    if ("pause" in form) == ("resume" in form):
        raise InvalidInput("the form must name one pool, to pause or to resume")
    note = form.get("note")
    if "pause" in form:
        return pools.of_pause(*admin.pools.pause(engine, form["pause"], actor=actor, note=note))
    seen, _, name = form["resume"].partition(" ")

    def check(use: PoolUse) -> None:
        if seen != _sighting(use):
            raise VersionConflict(f"The pool {name} has changed while you were looking. {pools.why_held(use)}")

    return pools.of_resume(*admin.pools.resume(engine, name, actor=actor, note=note, check=check))


def _sighting(use: PoolUse) -> str:
    """A resume must not end a pause, or lift a halt, that its page did not show."""
    return f"{use.changed_at.timestamp() if use.changed_at else 0}/{use.paused:d}/{use.breaker == 'halted':d}"


def _page(request: Request, engine: Engine, typed: Mapping[str, str], refusal: FsmError | None) -> Response:
    capacity, problem = admin.figures.capacity(engine), problem_of(refusal) if refusal else None
    receipt = receipts.find(engine, request.query_params.get("done"))
    return page(
        request,
        "workers.html",
        problem.status if problem else 200,
        capacity=capacity,
        now=capacity.now,
        sighting=_sighting,
        receipt=receipt if receipt and receipt.command == "pool" else None,
        problem=problem,
        typed=typed,
        faults=faults.by_field(refusal, {"note": "note", "actor": "actor"}) if refusal else {},
    )

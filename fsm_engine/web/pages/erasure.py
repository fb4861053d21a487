"""Erasing one finished instance, after a page that says what that means."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, FsmError, InvalidInput, InvalidTransition
from fsm_engine.support import links
from fsm_engine.web import actors, faults, receipts
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine, number_in
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs

router = APIRouter()


@router.get("/erase/{id:path}")
@needs("operate")
def ask(request: Request, engine: TheEngine, id: Segment) -> Response:
    return _page(request, engine, id, {}, None)


@router.post("/erase/{id:path}")
@needs("operate")
def erase(request: Request, engine: TheEngine, caller: TheCaller, id: Segment, seen: str, form: Form) -> Response:
    version = number_in(seen, "seen")
    receipt = Receipt(key=receipts.key_in(form), command="erase", instance_id=engine.get(id).id)
    if not receipts.repeat_of(request, engine, form, receipt):
        try:
            with receipts.writing(engine, receipt):
                engine.erase(
                    id, expected_version=version, actor=actors.of_form(caller, form), note=form.get("note")
                )
        except (Conflict, InvalidInput, InvalidTransition) as refusal:
            return _page(request, engine, id, form, refusal)
    # An erasure takes the digest off its own receipt too, so a repeat cannot be told to be `unsent`.
    return after_form(request, form, links.instance(id), done=receipt.key)


def _page(
    request: Request, engine: Engine, id: str, typed: Mapping[str, str], refusal: FsmError | None
) -> Response:
    trial = admin.commands.try_erase(engine, id)
    return page(
        request,
        "erase.html",
        problem_of(refusal).status if refusal else 200,
        instance=admin.instances.detail(engine, id, up_to_version=1, checkpoints_skipped=0, seen=None).instance,
        kept=trial.kept,
        obstacle=next(iter(trial.skipped.values()), None),
        problem=refusal and problem_of(refusal),
        typed=typed,
        faults=faults.by_field(refusal, {"note": "note", "actor": "actor"}) if refusal else {},
    )

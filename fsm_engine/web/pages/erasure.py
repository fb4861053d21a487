"""Erasing one finished instance, after a page that says what that means."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, FsmError, InvalidInput, InvalidTransition
from fsm_engine.support import links
from fsm_engine.web import actors, faults, receipts
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine, number_in
from fsm_engine.web.pages import keeping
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
    version, instance = number_in(seen, "seen"), engine.get(id)
    keep = keeping.ticked(form) if instance.erased_at else keeping.chosen(form)
    receipt = Receipt(key=receipts.key_in(form), command="erase", instance_id=instance.id)
    if not receipts.repeat_of(request, engine, form, receipt):
        try:
            with receipts.writing(engine, receipt):
                actor, note = actors.of_form(caller, form), form.get("note")
                engine.erase(id, keep=keep, expected_version=version, actor=actor, note=note)
        except (Conflict, InvalidInput, InvalidTransition) as refusal:
            return _page(request, engine, id, form, refusal)
    # An erasure takes the digest off its own receipt too, so a repeat cannot be told to be `unsent`.
    return after_form(request, form, links.instance(id), done=receipt.key)


def _page(
    request: Request, engine: Engine, id: str, typed: Mapping[str, str], refusal: FsmError | None
) -> Response:
    instance = engine.get(id)
    # One that is erased already can still lose what it has kept.
    trial = admin.commands.try_erase(engine, id, keep=[] if instance.erased_at else None)
    kept = dict.fromkeys([*instance.input, *instance.labels], 1) if instance.erased_at else trial.kept
    return page(
        request,
        "erase.html",
        problem_of(refusal).status if refusal else 200,
        instance=instance,
        names=keeping.offered([instance], kept),
        kept=kept,
        obstacle=next(iter(trial.skipped.values()), None),
        problem=refusal and problem_of(refusal),
        typed=typed,
        faults=faults.by_field(refusal, {"note": "note", "actor": "actor"}) if refusal else {},
    )

"""One instance: what has happened to it, and what can be done to it now.

The page's form is bound to what the page first showed, which its `seen` names. A refresh never renews that.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.admin.instances import Sighting
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, FsmError, InvalidInput, InvalidTransition, NotFound, VersionConflict
from fsm_engine.models import AuditRecord, Instance, WaitKind
from fsm_engine.narration import outcomes, story
from fsm_engine.queries.instance_detail import CHECKPOINTS, InstanceDetail
from fsm_engine.support import links
from fsm_engine.web import faults, receipts, records
from fsm_engine.web.callers import Caller
from fsm_engine.web.drawing import draw
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine, numbers_in
from fsm_engine.web.pages import buttons
from fsm_engine.web.problems import problem_of
from fsm_engine.web.receipts import Receipt
from fsm_engine.web.rendering import after_form, page
from fsm_engine.web.rights import needs, require

router = APIRouter()

_BRANCHES = 25


class View(BaseModel):
    """Which part of each long list is shown."""

    up_to: int | None = Field(default=None, ge=1, lt=2**31)
    version: int | None = None
    """Of the context."""
    checkpoints: int = Field(default=0, ge=0, lt=2**31)
    cursor: str | None = None
    back: bool = False
    """These two are of the branches."""
    seen: str | None = None
    done: str | None = None

    @property
    def sighting(self) -> Sighting:
        return Sighting(*numbers_in(self.seen, "seen", 1, 3))


@router.get("/instances/{id:path}")
@needs("read")
def show(request: Request, engine: TheEngine, id: Segment, view: Annotated[View, Query()]) -> Response:
    return _page(request, engine, id, view, {}, None)


@router.post("/instances/{id:path}")
@needs("read+signal")
def command(
    request: Request, engine: TheEngine, caller: TheCaller, id: Segment, view: Annotated[View, Query()], form: Form
) -> Response:
    (command, _, event), seen = form.get("command", "").partition("/"), view.sighting
    require(caller, buttons.right_for(command), to="that button")
    receipt = Receipt(key=receipts.key_in(form), command=command, instance_id=engine.get(id).id, event=event)
    if not (query := receipts.repeat_of(request, engine, form, receipt)):
        try:
            with receipts.writing(engine, receipt):
                buttons.press(engine, receipt, form, seen, caller)
        except (Conflict, InvalidInput, InvalidTransition) as refusal:
            return _page(request, engine, id, view, form, refusal)
    return after_form(request, form, links.instance(id), **query or {"done": receipt.key})


def _page(
    request: Request, engine: Engine, id: str, view: View, typed: Mapping[str, str], refusal: FsmError | None
) -> Response:
    seen = view.sighting if view.seen else None
    detail = admin.instances.detail(
        engine, id, up_to_version=view.up_to, checkpoints_skipped=view.checkpoints, seen=seen
    )
    instance, refused = detail.instance, _refused(detail, typed, refusal) if refusal else {}
    # The refusal says what has changed, so from here on the person has seen that.
    seen = detail.sighting if seen is None or isinstance(refusal, VersionConflict) else seen
    pins = {"seen": seen.text}
    receipt = receipts.find(engine, view.done)
    # Only the inbox's have an actor, and they are for that person alone.
    receipt = receipt if receipt and receipt.instance_id == instance.id and not receipt.actor else None
    present = {"input": instance.input, "vars": instance.vars, "steps": instance.steps}
    waits = detail.next_actions.waits_for if detail.next_actions else []
    branches = admin.selections.in_outline(engine.instances(parent=id), "item")
    return page(
        request,
        "instance.html",
        refused["problem"].status if refused else 200,
        pins=pins,
        detail=detail,
        instance=instance,
        view=view,
        checkpoints_at_once=CHECKPOINTS,
        drawing=detail.definition and draw(detail.definition),
        timeline=list(_timeline(detail.records)),
        is_own_task=_is_own_task(engine, request.state.fsm_caller, detail),
        context=present if view.version is None else engine.context_at(id, view.version),
        branches=admin.selections.sheet(
            branches, _BRANCHES, view.cursor, newest_first=False, turns_back=view.back
        ),
        failed_branches=engine.instances(parent=id, status="error").count() if instance.branches else 0,
        parent=engine.get(instance.parent_id) if instance.parent_id in detail.kin_in_sight else None,
        waits=[wait for wait in waits if wait.kind is not WaitKind.PERSON],
        pool_uses=admin.pools.uses(engine) if any(wait.kind is WaitKind.POOL for wait in waits) else {},
        buttons=buttons,
        can=detail.next_actions and buttons.offered(detail.next_actions, request.state.fsm_caller),
        outcome=receipt and _outcome(receipt, instance),
        just_pressed=_just_pressed(receipt, typed, refusal),
        now=admin.context.now(engine),
        **pins | refused,
    )


def _is_own_task(engine: Engine, caller: Caller, detail: InstanceDetail) -> bool:
    if not (detail.task and caller.roles):
        return False
    try:
        admin.instances.task_detail(
            engine, engine.tasks(actor=caller.name, roles=caller.roles), detail.instance.id
        )
    except NotFound:
        return False
    return True


def _refused(detail: InstanceDetail, typed: Mapping[str, str], refusal: FsmError) -> dict[str, Any]:
    events = detail.definition.events if detail.definition else {}
    fields = (buttons.field_name(event, *each) for event in events for each in events[event].items())
    if isinstance(refusal, VersionConflict):
        typed = {name: value for name, value in typed.items() if name not in buttons.CONSENTS}
    marked = faults.by_field(refusal, buttons.places(typed, fields))
    return {"problem": problem_of(refusal), "typed": typed, "faults": marked}


def _outcome(receipt: Receipt, instance: Instance) -> tuple[story.Line, bool]:
    """With whether the command was carried out."""
    if receipt.trouble:
        return receipt.trouble, False
    if receipt.command == "erase":
        return story.Line("Erased.", "good"), True
    if receipt.is_erased:
        return receipts.ERASED, True
    line = outcomes.of_command(receipt.fate or receipt.command, receipt.event, receipt.state, instance)
    return line, receipt.fate != "lost"


def _just_pressed(receipt: Receipt | None, typed: Mapping[str, str], refusal: FsmError | None) -> str | None:
    """Unless it still means what it did. A repair says all that it does in its own fields."""
    if isinstance(refusal, VersionConflict):
        return typed.get("command")
    if receipt and receipt.command != "repair":
        return "/".join(filter(None, (receipt.command, receipt.event)))
    return None


def _timeline(oldest_first: Sequence[AuditRecord]) -> Iterator[tuple[AuditRecord, list[story.Line]]]:
    began_at: datetime | None = None
    for record in oldest_first:
        yield record, records.happenings(record, began_at) or [story.Line(record.trigger)]
        began_at = record.at if "began" in record.detail else began_at

"""One instance: what has happened to it, and what can be done to it now."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import Conflict, InvalidInput, InvalidTransition
from fsm_engine.models import AuditRecord
from fsm_engine.narration import outlook, story
from fsm_engine.support import links
from fsm_engine.web.drawing import draw
from fsm_engine.web.given import Form, Segment, TheCaller, TheEngine
from fsm_engine.web.pages import buttons
from fsm_engine.web.problems import Problem, problem_of
from fsm_engine.web.rendering import page, see_other

router = APIRouter()

_BRANCHES = 25


class View(BaseModel):
    """Which part of each long list is shown."""

    up_to: int | None = Field(default=None, ge=1, lt=2**31)
    version: int | None = None
    """Of the context."""
    checkpoints: int = Field(default=0, ge=0, lt=2**31)
    branches: str | None = None
    done: str | None = None


@router.get("/instances/{id:path}")
def show(request: Request, engine: TheEngine, id: Segment, view: Annotated[View, Query()]) -> Response:
    return _page(request, engine, id, view, {}, None)


@router.post("/instances/{id:path}")
def command(request: Request, engine: TheEngine, caller: TheCaller, id: Segment, form: Form) -> Response:
    try:
        done = buttons.press(engine, id, form, caller.name or form.get("actor"))
    except (Conflict, InvalidInput, InvalidTransition) as refusal:
        return _page(request, engine, id, View(), form, problem_of(refusal))
    return see_other(request, links.instance(id), done=done)


def _page(
    request: Request, engine: Engine, id: str, view: View, typed: dict[str, str], problem: Problem | None
) -> Response:
    detail = admin.instance_detail(engine, id, up_to_version=view.up_to, checkpoints_skipped=view.checkpoints)
    instance = detail.instance
    present = {"input": instance.input, "vars": instance.vars, "steps": instance.steps}
    waits = detail.next_actions.waits_for if detail.next_actions else []
    return page(
        request,
        "instance.html",
        problem.status if problem else 200,
        detail=detail,
        instance=instance,
        view=view,
        drawing=detail.definition and draw(detail.definition),
        timeline=list(_timeline(detail.records)),
        context=present if view.version is None else engine.context_at(id, view.version),
        branches=admin.in_outline(engine.instances(parent=id), "item").page(_BRANCHES, view.branches),
        parent=instance.parent_id and engine.get(instance.parent_id),
        waits=[wait for wait in waits if wait.kind in outlook.BESIDE_THE_STATUS],
        buttons=buttons,
        can=detail.next_actions and buttons.offered(detail.next_actions),
        typed=typed,
        problem=problem,
        done=buttons.DONE.get(view.done or ""),
        now=admin.now(engine),
    )


def _timeline(records: Sequence[AuditRecord]) -> Iterator[tuple[AuditRecord, list[story.Line]]]:
    began_at: datetime | None = None
    for record in records:
        yield record, list(story.happenings(record, began_at)) or [story.Line(record.trigger)]
        began_at = record.at if "began" in record.detail else began_at

"""The caller's own inbox. A task is decided with `fire`."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.models import OpenTask, Page
from fsm_engine.queries.task_query import TaskQuery
from fsm_engine.web import actors
from fsm_engine.web.api.reads import Paging
from fsm_engine.web.callers import Caller
from fsm_engine.web.filters import InQuery
from fsm_engine.web.given import Segment, TheCaller, TheEngine
from fsm_engine.web.rights import needs

router = APIRouter(tags=["tasks"])


class Asking(InQuery):
    actor: str | None = Field(default=None, description="Only where no token names the caller.")
    role: list[str] = Field(default=[], description="Only where no token names the caller. May be repeated.")

    def inbox(self, engine: Engine, caller: Caller, process: str | None = None) -> TaskQuery:
        actor, roles = actors.named(caller, self.actor, "query"), actors.vouched(caller, self.role, "query.role")
        return engine.tasks(actor=actor, roles=roles, process=process)


class InboxPaging(Asking, Paging):
    process: str | None = None


class TaskInFull(BaseModel):
    task: OpenTask
    description: str | None
    data: dict[str, Any] = Field(description="The instance's `input`, `vars` and `item`, where it has them.")
    fields: dict[str, dict[str, dict[str, Any]]] = Field(description="By event, as the definition declares them.")
    version: int = Field(description="As `expected_version`, it refuses a `fire` after any change.")


@router.get("/tasks")
@needs("role", "read+signal")
def list_tasks(engine: TheEngine, caller: TheCaller, query: Annotated[InboxPaging, Query()]) -> Page[OpenTask]:
    """Those that the caller may decide now, soonest due first."""
    return query.inbox(engine, caller, query.process).page(**query.keywords(of=Paging))


@router.get("/tasks/{id:path}")
@needs("role", "read+signal")
def get_task(engine: TheEngine, caller: TheCaller, id: Segment, query: Annotated[Asking, Query()]) -> TaskInFull:
    """By its instance's id. One that the caller may not decide now is not found."""
    found = admin.instances.task_detail(engine, query.inbox(engine, caller), id)
    fields = {
        event: {name: spec.model_dump(exclude_unset=True) for name, spec in specs.items()}
        for event, specs in found.fields.items()
    }
    return TaskInFull(
        task=found.task, description=found.description, data=found.data, fields=fields, version=int(found.sighting)
    )

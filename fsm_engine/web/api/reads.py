"""The routes that only read."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.definition.schema import canonical
from fsm_engine.models import Alert, AuditRecord, Instance, LiveWorker, NextActions, Page, Stats
from fsm_engine.queries.paging import PAGE_SIZE
from fsm_engine.web.filters import AlertFilters, AuditFilters, InQuery, InstanceQuery
from fsm_engine.web.given import Segment, TheEngine
from fsm_engine.web.rights import needs

router = APIRouter(tags=["reads"])


class Paging(InQuery):
    size: int = Field(default=PAGE_SIZE, ge=1, le=1000)
    cursor: str | None = Field(default=None, description="The `next_cursor` of the page before.")
    newest_first: bool = False


class InstancePaging(InstanceQuery, Paging): ...


class AuditPaging(AuditFilters, Paging): ...


class AlertPaging(AlertFilters, Paging): ...


class StatsQuery(InQuery):
    process: str | None = None
    whole_history: bool = False


class Process(BaseModel):
    name: str
    revision: int
    description: str | None


class ProcessInFull(Process):
    definition: dict[str, Any]


@router.get("/instances")
@needs("read")
def list_instances(engine: TheEngine, query: Annotated[InstancePaging, Query()]) -> Page[Instance]:
    return engine.instances(**query.for_the_engine()).page(**query.keywords(of=Paging))


@router.get("/instances/{id:path}/history")
@needs("read")
def history(engine: TheEngine, id: Segment, query: Annotated[Paging, Query()]) -> Page[AuditRecord]:
    return engine.audit(instance=engine.get(id).id).page(**query.keywords())


@router.get("/instances/{id:path}/next-actions")
@needs("read")
def next_actions(engine: TheEngine, id: Segment) -> NextActions:
    """What it waits for, and each command and event that would be accepted now."""
    return engine.next_actions(id)


@router.get("/instances/{id:path}")
@needs("read")
def get_instance(engine: TheEngine, id: Segment) -> Instance:
    return engine.get(id)


@router.get("/audit")
@needs("read")
def audit(engine: TheEngine, query: Annotated[AuditPaging, Query()]) -> Page[AuditRecord]:
    return engine.audit(**query.keywords(of=AuditFilters)).page(**query.keywords(of=Paging))


@router.get("/alerts")
@needs("read")
def list_alerts(engine: TheEngine, query: Annotated[AlertPaging, Query()]) -> Page[Alert]:
    return admin.alerts(engine, **query.keywords(of=AlertFilters)).page(**query.keywords(of=Paging))


@router.get("/stats")
@needs("read")
def stats(engine: TheEngine, query: Annotated[StatsQuery, Query()]) -> Stats:
    """Of the finished instances it covers the latest 10,000 to start, unless `whole_history` is given."""
    return engine.stats(query.process, whole_history=query.whole_history)


@router.get("/workers")
@needs("read")
def list_workers(engine: TheEngine) -> Page[LiveWorker]:
    """Those that are live. All are on the first page."""
    return Page(items=admin.capacity(engine).workers, next_cursor=None)


@router.get("/processes")
@needs("read")
def list_processes(engine: TheEngine) -> Page[Process]:
    """All are on the first page."""
    current = [admin.current_revision(engine, name) for name in engine.processes()]
    items = [Process(name=each.name, revision=number, description=each.description) for number, each in current]
    return Page(items=items, next_cursor=None)


@router.get("/processes/{name}")
@needs("read")
def get_process(engine: TheEngine, name: Segment) -> ProcessInFull:
    revision, definition = admin.current_revision(engine, name)
    return ProcessInFull(
        name=definition.name,
        revision=revision,
        description=definition.description,
        definition=canonical(definition),
    )

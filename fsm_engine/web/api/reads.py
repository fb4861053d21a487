"""The routes that only read."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from fsm_engine import admin
from fsm_engine.definition.schema import canonical
from fsm_engine.errors import InvalidInput, NotFound
from fsm_engine.models import (
    Alert,
    AuditRecord,
    EarlyEvent,
    Instance,
    LiveWorker,
    NextActions,
    Page,
    Refusal,
    Stats,
)
from fsm_engine.narration.proofs import Proof
from fsm_engine.queries.paging import PAGE_SIZE
from fsm_engine.web.filters import AlertFilters, AuditFilters, EarlyEventFilters, InQuery, InstanceQuery
from fsm_engine.web.given import Segment, TheEngine
from fsm_engine.web.rights import needs

router = APIRouter(tags=["reads"])

_IDENTIFIER = {
    "name": "identifier",
    "in": "query",
    "required": True,
    "description": "One name and its value, such as ?customer=7.",
    "explode": True,
    "schema": {"type": "object", "additionalProperties": {"type": "string"}},
}


class Paging(InQuery):
    size: int = Field(default=PAGE_SIZE, ge=1, le=1000)
    cursor: str | None = Field(default=None, description="The `next_cursor` of the page before.")
    newest_first: bool = False


class InstancePaging(InstanceQuery, Paging): ...


class AuditPaging(AuditFilters, Paging): ...


class AlertPaging(AlertFilters, Paging): ...


class EarlyEventPaging(EarlyEventFilters, Paging): ...


class InstancePage(Page[Instance]):
    stopped_after: int | None = Field(
        description="How many instances `where` had read when it stopped short. `next_cursor` searches on."
    )


class StatsQuery(InQuery):
    process: str | None = None
    whole_history: bool = False


class Process(BaseModel):
    name: str
    revision: int
    description: str | None


class ProcessInFull(Process):
    definition: dict[str, Any]
    proofs: list[Proof]


@router.get("/instances")
@needs("read")
def list_instances(engine: TheEngine, query: Annotated[InstancePaging, Query()]) -> InstancePage:
    selection = admin.selections.for_a_request(engine.instances(**query.for_the_engine()))
    found = admin.selections.sheet(
        selection, query.size, query.cursor, newest_first=query.newest_first, turns_back=False
    )
    return InstancePage(items=found.items, next_cursor=found.next_cursor, stopped_after=found.stopped_after)


@router.get("/instances/{id:path}/history")
@needs("read")
def history(engine: TheEngine, id: Segment, query: Annotated[Paging, Query()]) -> Page[AuditRecord]:
    return engine.audit(instance=engine.get(id).id).page(**query.keywords())


@router.get("/instances/{id:path}/next-actions")
@needs("read")
def next_actions(engine: TheEngine, id: Segment) -> NextActions:
    """What it waits for, and each command and event that would be accepted now."""
    return engine.next_actions(id)


@router.get("/instances/{id:path}/refusals")
@needs("read")
def refusals(engine: TheEngine, id: Segment) -> Page[Refusal]:
    """The last 100 events that its tasks and its `refuse` rows turned down. All are on the first page."""
    return Page(items=engine.refusals(id), next_cursor=None)


@router.get("/instances/{id:path}")
@needs("read")
def get_instance(engine: TheEngine, id: Segment) -> Instance:
    return engine.get(id)


@router.get("/audit")
@needs("read")
def audit(engine: TheEngine, query: Annotated[AuditPaging, Query()]) -> Page[AuditRecord]:
    return engine.audit(**query.for_the_engine()).page(**query.keywords(of=Paging))


@router.get("/alerts")
@needs("read")
def list_alerts(engine: TheEngine, query: Annotated[AlertPaging, Query()]) -> Page[Alert]:
    return admin.alerts.query(engine, **query.keywords(of=AlertFilters)).page(**query.keywords(of=Paging))


@router.get("/early-events")
@needs("read")
def list_early_events(engine: TheEngine, query: Annotated[EarlyEventPaging, Query()]) -> Page[EarlyEvent]:
    """What `send-to` has kept, and no instance has been given."""
    return engine.early_events(**query.keywords(of=EarlyEventFilters)).page(**query.keywords(of=Paging))


@router.get("/stats")
@needs("read")
def stats(engine: TheEngine, query: Annotated[StatsQuery, Query()]) -> Stats:
    """Of the finished instances it covers the latest 10,000 to start, unless `whole_history` is given."""
    return engine.stats(query.process, whole_history=query.whole_history)


@router.get("/workers")
@needs("read")
def list_workers(engine: TheEngine) -> Page[LiveWorker]:
    """Those that are live. All are on the first page."""
    return Page(items=admin.figures.capacity(engine).workers, next_cursor=None)


@router.get("/processes")
@needs("read")
def list_processes(engine: TheEngine) -> Page[Process]:
    """All are on the first page."""
    current = [admin.processes.current_revision(engine, name) for name in engine.processes()]
    items = [Process(name=each.name, revision=number, description=each.description) for number, each in current]
    return Page(items=items, next_cursor=None)


@router.get("/processes/{name}/find", openapi_extra={"parameters": [_IDENTIFIER]})
@needs("read")
def find(request: Request, engine: TheEngine, name: Segment) -> Instance:
    """The unfinished instance that holds a value."""
    if len(pairs := request.query_params.multi_items()) != 1:
        raise InvalidInput("query: give one identifier and its value, such as ?customer=7")
    [(identifier, value)] = pairs
    if holder := engine.find(name, {identifier: value}):
        return holder
    raise NotFound(f"no unfinished instance of {name!r} holds {identifier} {value!r}")


@router.get("/processes/{name}")
@needs("read")
def get_process(engine: TheEngine, name: Segment) -> ProcessInFull:
    revision, definition = admin.processes.current_revision(engine, name)
    return ProcessInFull(
        name=definition.name,
        revision=revision,
        description=definition.description,
        definition=canonical(definition),
        proofs=admin.processes.proofs(engine, name),
    )

"""Reads about one instance and its task."""

from collections.abc import Collection, Iterable
from typing import Any

from fsm_engine.engine import Engine
from fsm_engine.machine.events.tasks import personal_key
from fsm_engine.models import AuditRecord, Instance, OpenTask
from fsm_engine.narrowed import opened, with_instance
from fsm_engine.queries import narrowing, views
from fsm_engine.queries.instance_detail import InstanceDetail, latest_records
from fsm_engine.queries.task_query import TaskDetail, TaskQuery
from fsm_engine.runtime import arguments
from fsm_engine.runtime.sighting import Sighting as Sighting
from fsm_engine.store.events import mailbox
from fsm_engine.store.reads.inbox import of_instance as task_of_instance
from fsm_engine.store.writes import audit, checkpoints
from fsm_engine.store.writes.instances import bare_by_id


def detail(
    engine: Engine, id: str, *, up_to_version: int | None, checkpoints_skipped: int, seen: Sighting | None
) -> InstanceDetail:
    engine, within = with_instance(engine, id), opened(engine)[1]
    with engine._database.read() as transaction:
        return InstanceDetail(engine._catalog, transaction, id, up_to_version, checkpoints_skipped, seen, within)


def latest_history(
    engine: Engine, instance: Instance, most: int | None
) -> tuple[list[AuditRecord], dict[tuple[int, str], Any]]:
    """Its latest records or all of them, oldest first, and their checkpoints' results by visit and kind."""
    with engine._database.read() as transaction:
        uid, last = views.find(transaction, instance.id).uid, instance.version
        if most:
            records = latest_records(transaction, uid, last, most)
            finished = checkpoints.latest(transaction, uid, 0, most)
        else:
            records = [*audit.between(transaction, uid, 1, last)]
            finished = checkpoints.of_instance(transaction, uid)
    return records, {(each.visit, each.kind): each.result for each in finished}


def erased_among(engine: Engine, ids: Iterable[str | None]) -> set[str]:
    """For a page of what the caller has been shown of them."""
    with opened(engine)[0]._database.read() as transaction:
        found = (bare_by_id(transaction, id) for id in {*ids} if id)
        return {each.id for each in found if each and each.progress.erased_at is not None}


def task_detail(engine: Engine, inbox: TaskQuery, id: str) -> TaskDetail:
    engine, within = opened(engine)
    return (inbox if within is None else inbox._narrowed(processes=within))._detail(engine._catalog, id)


def task_for_roles(engine: Engine, id: str, roles: Collection[str]) -> OpenTask | None:
    """The instance's open task, if one of these roles would do. It may still bar the person who has them."""
    (engine, within), held = opened(engine), arguments.roles(roles)
    with engine._database.read() as transaction:
        uid = narrowing.uid_of(transaction, id, within)
        task = task_of_instance(transaction, uid) if uid else None
    return task if task and (not task.roles or held & {*task.roles}) else None


def has_decided(engine: Engine, id: str, event: str, actor: str, key: str | None) -> bool:
    """Whether this person's `fire` with that key has counted for a task."""
    (engine, within), key = opened(engine), arguments.event_key(key)
    if key is None:
        return False
    with engine._database.read() as transaction:
        uid = narrowing.uid_of(transaction, id, within)
        return bool(
            uid and mailbox.has_key(transaction, uid, arguments.name(event, "event"), personal_key(actor, key))
        )

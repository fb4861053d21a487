"""A `fire` by someone who may only decide tasks.

A task is their own if they have one of its roles, even though it may exclude them. One who may not read gets
the same answer about everything else, whether it exists or not.
"""

from typing import Any

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidTransition, NotAllowed, NotFound, VersionConflict
from fsm_engine.support.people import Person
from fsm_engine.support.text import composed


def fire_discreetly(
    engine: Engine,
    person: Person,
    id: str,
    event: str,
    data: Any = None,
    *,
    key: str | None = None,
    expected_version: int | None = None,
    note: str | None = None,
) -> admin.commands.Fired:
    event, actor = composed(event), admin.context.actor(person.actor)
    unknown = admin.commands.NoSuchTask(
        f"{id!r} has no task with the event {event!r} that {actor!r} may decide now"
    )
    # This only keeps the answers alike. What is allowed is settled under the instance's lock.
    task = admin.instances.task_for_roles(engine, id, person.roles)
    if not (task and event in task.events) and not admin.instances.has_decided(engine, id, event, actor, key):
        raise unknown
    signed: dict[str, Any] = {"expected_version": expected_version, "note": note, **person._asdict()}
    try:
        return admin.commands.fire(engine, id, event, data, key=key, only_for_a_task=True, **signed)
    except (admin.commands.NoSuchTask, NotFound):
        raise unknown from None
    except VersionConflict:
        raise VersionConflict(f"the task of {id!r} has changed since you saw it") from None
    except NotAllowed as refusal:
        raise NotAllowed(f"{actor!r} may not give {event!r}: {refusal.reason}") from None
    except InvalidTransition as refusal:
        why = refusal.reason or f"the task does not take {event!r} as things stand"
        raise InvalidTransition(why) from None

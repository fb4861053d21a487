"""What to tell someone whose event has met a task: that it needs more people, or why it is refused."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.cli.views.offers import Offers
from fsm_engine.errors import InvalidTransition, NotAllowed
from fsm_engine.machine.events.task_permission import FOR_WANT_OF_A_ROLE
from fsm_engine.models import Instance, Trigger
from fsm_engine.narration import approvals
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

# An approval that is not the last moves nothing, so few records can follow it.
_LATEST_RECORDS = 10


def still_needed(engine: Engine, instance: Instance, event: str, actor: str) -> str | None:
    """Of the event that `actor` has just fired. The log is asked, since others may have approved meanwhile."""
    from fsm_engine import admin

    records, _ = admin.instances.latest_history(engine, instance, _LATEST_RECORDS)
    for record in reversed(records):
        if record.actor == actor and record.detail.get("event", {}).get("name") == composed(event):
            if record.trigger is Trigger.FORWARD:
                return still_needed(engine, engine.get(record.detail["branch"]), event, actor)
            if not record.detail.get("awaits_more"):
                return None
            approval = record.detail["approval"]
            return approvals.still_needed(event, len(approval["actors"]), approval["needed"])
    return None


def explained(
    refusal: InvalidTransition, engine: Engine, target: Target, id: str, event: str, roles: Sequence[str] | None
) -> InvalidTransition:
    """With a hint, if a task or a `refuse` row has made it. `roles` is None for an event that was sent."""
    message = str(refusal)
    if isinstance(refusal, NotAllowed):
        offers = Offers(engine, target, id)
        if roles is None:
            message += f"; see: {offers.to_fire(event) or target.command_line('show', id)}"
        elif (refusal.reason or "").startswith(FOR_WANT_OF_A_ROLE):
            message += _about_roles(roles, offers.task.roles if offers.task else [])
        else:
            message += "; --actor says who is acting"
    elif refusal.reason:
        # A row's text is written for a form, and names neither the event nor its fields.
        fields = engine.definition(engine.get(id).process).events.get(composed(event))
        message = f"{event} was refused: {message}" + (f" (--data takes: {listing(fields)})" if fields else "")
    return type(refusal)(message, refusal.allowed, refusal.reason)


def _about_roles(given: Sequence[str], wanted: Sequence[str]) -> str:
    near_miss = next(filter(None, (did_you_mean(role, wanted) for role in given)), "")
    return near_miss or f"; if you have it, add --role {shlex.quote(wanted[0]) if len(wanted) == 1 else 'ROLE'}"

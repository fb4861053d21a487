"""What to tell someone whose event a task or a `refuse` row has refused."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.cli.views.offers import Offers
from fsm_engine.errors import InvalidTransition, NotAllowed
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def explained(
    refusal: InvalidTransition, engine: Engine, target: Target, id: str, event: str, roles: Sequence[str] | None
) -> InvalidTransition:
    """With a hint, if a task or a `refuse` row has made it. `roles` is None for an event that was sent."""
    message = str(refusal)
    if isinstance(refusal, NotAllowed):
        if roles is None:
            message += f"; see: {Offers(engine, target, id).to_fire(event) or target.command_line('show', id)}"
        elif refusal.roles:
            message += _about_roles(roles, refusal.roles)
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

"""Keeping the inbox in step with the task of an instance."""

from contextlib import suppress

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine.decision import Listing
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import timers
from fsm_engine.machine.events.task_terms import Terms, terms
from fsm_engine.machine.events.tasks import digest_of
from fsm_engine.machine.instance import TaskProgress
from fsm_engine.machine.lifecycle import ACTIVE, FINAL
from fsm_engine.support.people import key_of


def relist(draft: Draft) -> None:
    """At the end of a decision: the inbox has the task for just as long as it can be decided."""
    progress, entry = draft.progress, None
    if draft.phase in FINAL or progress.is_cancelling:
        progress.task = None
    if progress.task and draft.phase in ACTIVE and timers.is_listening(draft):
        if progress.listed and draft.instance.is_bare:
            return
        with suppress(ExpressionError):
            entry = _listing(draft, progress.task, terms(draft))
    digest = digest_of(list(entry)) if entry else ""
    # What is stored of a damaged one may no longer say that it is listed.
    if digest != progress.listed or draft.instance.damage:
        progress.listed, draft.decision.listing = digest, entry or "withdrawn"


def _listing(draft: Draft, task: TaskProgress, current: Terms) -> Listing:
    done = [
        each for name, actors in task.approvals.items() if len(actors) < current.needed[name] for each in actors
    ]
    shown = {
        "state": draft.instance.state,
        "title": current.title,
        "roles": current.roles,
        "opened_at": task.opened_at,
        "needed": current.needed,
        "approvals": task.approvals,
    }
    return Listing(current.roles, sorted({*current.excluded, *map(key_of, done)}), current.due, shown)

"""Who may give the events of a task."""

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events.refusals import RefusedByTask
from fsm_engine.machine.events.task_terms import Terms, terms
from fsm_engine.machine.events.tasks import approvers, covers
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.support.people import key_of
from fsm_engine.support.text import listing

_ONLY_FIRE = "it decides a task, so a person must `fire` it"


def permit(draft: Draft, trigger: Fire) -> Terms | None:
    """Raises RefusedByTask. None if the terms read the result of work that is not done."""
    if trigger.roles is None:
        raise _refusal(draft, trigger, _ONLY_FIRE)
    try:
        current = terms(draft)
    except ExpressionError:
        return None
    actor, given = key_of(trigger.actor), approvers(draft, trigger.event)
    if actor in current.excluded:
        raise _refusal(draft, trigger, "the task excludes this person")
    if current.roles and trigger.roles.isdisjoint(current.roles):
        which = "the role" if len(current.roles) == 1 else "one of the roles"
        refusal = _refusal(draft, trigger, f"the task needs {which} {listing(current.roles)}")
        refusal.roles = current.roles
        raise refusal
    # If the number has been lowered to those that there are, any of them may confirm.
    if actor in map(key_of, given) and len(given) < current.needed[trigger.event]:
        raise _refusal(draft, trigger, "this person has given it already, and the task needs someone else")
    return current


def refuse_if_covered(draft: Draft, trigger: Send) -> None:
    if covers(draft, trigger.event) or _is_covered_above(draft, trigger.event):
        raise _refusal(draft, trigger, _ONLY_FIRE)


def require_ancestors_consent(draft: Draft, trigger: Fire) -> None:
    """For a row that has no task of its own."""
    if _is_covered_above(draft, trigger.event) and not trigger.has_satisfied_a_task:
        raise _refusal(draft, trigger, "the task of an ancestor covers it, and that task is not satisfied")


def _is_covered_above(draft: Draft, event: str) -> bool:
    return draft.instance.link is not None and event in draft.instance.link.guarded


def _refusal(draft: Draft, trigger: Fire | Send, why: str) -> RefusedByTask:
    message = f"{trigger.actor!r} may not {trigger.name} {trigger.event!r} at {draft.described()}: {why}"
    return RefusedByTask(message, draft.node.sendable, draft.instance, why)

"""Human tasks: opening one, and counting its approvals.

Theory of operation. A task opens when its state begins to take events, and ends with the visit. The instance
stores only its `TaskProgress`. Its terms are worked out from the values whenever they are needed, with
`now` fixed at its opening, so they follow the variables and never drift. The inbox is an index of those terms.
It grants nothing: every `fire` is checked against the instance, under its lock.
"""

import hashlib
from collections.abc import Callable

from fsm_engine.definition.expressions.templates import compile_template, parse
from fsm_engine.machine import visits
from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import mailbox, timers
from fsm_engine.machine.events.task_terms import Terms, terms
from fsm_engine.machine.instance import Event, TaskProgress
from fsm_engine.machine.triggers import Fire
from fsm_engine.models import Trigger
from fsm_engine.support.people import key_of
from fsm_engine.values import Value, encode


def covers(draft: Draft, event: str) -> bool:
    return draft.node.task is not None and event in draft.node.task.events


def keep_open(draft: Draft) -> None:
    """Before each move in a state with a task. Raises ExpressionError."""
    progress = draft.progress
    if not timers.is_listening(draft) or (progress.task and draft.instance.is_bare):
        return
    current = terms(draft)
    task = progress.task = progress.task or TaskProgress(draft.now)
    task.due = current.due
    if task.approvals:
        _follow_title(draft, task, digest_of(current.title))
    if any(key_of(actor) in current.excluded for actors in task.approvals.values() for actor in actors):
        _void(draft, task, lambda actor: key_of(actor) in current.excluded)


def _follow_title(draft: Draft, task: TaskProgress, title: str) -> None:
    """The title says what was approved. A timer that rewords it only escalates."""
    records = draft.decision.records
    is_escalation = bool(records) and records[-1].trigger is Trigger.TIMER
    if task.approved_title not in ("", title) and not is_escalation:
        _void(draft, task, lambda _: True)
    task.approved_title = title


def digest_of(value: Value) -> str:
    return hashlib.sha256(encode(value).encode()).hexdigest()[:16]


def personal_key(actor: str, key: str) -> str:
    """An approval's key is its giver's own, or two people who chose the same would count as one."""
    return hashlib.sha256(f"{key_of(actor)}\n{key}".encode()).hexdigest()


def approvers(draft: Draft, event: str) -> list[str]:
    return draft.progress.task.approvals.get(event, []) if draft.progress.task else []


def decide(draft: Draft, event: Event, current: Terms) -> bool:
    """Count it, and take its row if it is the last that is needed. False if no row would have it."""
    task = draft.progress.task = draft.progress.task or TaskProgress(draft.now)
    others = [each for each in approvers(draft, event.name) if key_of(each) != key_of(event.actor)]
    needed, roles = current.needed[event.name], isinstance(draft.trigger, Fire) and draft.trigger.roles
    approval = {
        "actors": [*others, event.actor],
        "needed": needed,
        "roles": sorted({*current.roles} & (roles or set())),
    }
    if len(others) + 1 >= needed:
        if not timers.take_event(draft, event, others, approval=approval):
            return False
        task.approvals = {name: actors for name, actors in task.approvals.items() if name != event.name}
    elif _has_a_row(draft, event, others):
        shown = mailbox.shown(event)
        draft.record(
            Trigger.EVENT, actor=event.actor, note=event.note, event=shown, approval=approval, awaits_more=True
        )
        task.approvals = {**task.approvals, event.name: [*others, event.actor]}
        task.approved_title = digest_of(current.title)
    else:
        return False
    return True


def _has_a_row(draft: Draft, event: Event, others: list[str]) -> bool:
    """Each approval must pass the rows by itself. A guard on `event.actors` can only judge the last."""
    scope = draft.scope(event=timers.as_read(event, others))
    for exit in draft.table.exits[draft.instance.state]:
        if (exit.kind, exit.key) == ("on", event.name):
            guard = parse(exit.row.when or "true")
            if any(path[:2] == ("event", "actors") for path in guard.references()):
                if exit.row.refuse is None:
                    return True
            elif guard(scope):
                if exit.row.refuse is not None:
                    raise visits.refusal(draft, compile_template(exit.row.refuse)(scope))
                return True
    return False


def void_approvals(draft: Draft, actor: str) -> None:
    """What was approved has been changed by hand. That goes for the tasks of its branches too."""
    if (task := draft.progress.task) and task.approvals:
        draft.need_values()
        _void(draft, task, lambda _: True)
    orders.give(draft, Order("void", actor))


def _void(draft: Draft, task: TaskProgress, is_void: Callable[[str], bool]) -> None:
    def those(fate: bool) -> dict[str, list[str]]:
        found = {
            name: [each for each in actors if is_void(each) is fate] for name, actors in task.approvals.items()
        }
        return {name: actors for name, actors in found.items() if actors}

    draft.annotate(approvals_voided=those(True))
    task.approvals = those(False)

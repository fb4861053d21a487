"""Human tasks: who may give a state's own events, and how many of them must.

Theory of operation. A task opens when its state begins to take events, and ends with the visit. The instance
stores only its `TaskProgress`. Its terms are worked out from the values whenever they are needed, with
`now` fixed at its opening, so they follow the variables and never drift. The inbox is an index of those terms.
It grants nothing: every `fire` is checked against the instance, under its lock.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from fsm_engine.clock import Micros, span, to_datetime, to_micros
from fsm_engine.definition.expressions.operations import Unfit, as_duration, as_text, as_time
from fsm_engine.definition.expressions.templates import ExpressionError, as_count, compile_template, parse
from fsm_engine.definition.short_texts import is_blank, short_text_of
from fsm_engine.machine import visits
from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.decision import Listing
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import mailbox, timers
from fsm_engine.machine.events.refusals import RefusedByTask
from fsm_engine.machine.instance import Event, TaskProgress
from fsm_engine.machine.lifecycle import ACTIVE, FINAL
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.models import Trigger
from fsm_engine.support.people import key_of
from fsm_engine.support.text import listing, storable
from fsm_engine.values import Value, encode

_LONGEST_TITLE = 300
_MOST_ROLES, _MOST_EXCLUDED = 100, 1_000
FOR_WANT_OF_A_ROLE = "the task needs"
_ONLY_FIRE = "it decides a task, so a person must `fire` it"


class Terms(NamedTuple):
    title: str
    roles: list[str]
    """Empty for anyone."""
    excluded: set[str]
    needed: dict[str, int]
    """For each of its events."""
    due: Micros | None


def covers(draft: Draft, event: str) -> bool:
    return draft.node.task is not None and event in draft.node.task.events


def terms(draft: Draft, **names: Value) -> Terms:
    """Raises ExpressionError."""
    rules, opened_at = draft.node.task, draft.progress.task.opened_at if draft.progress.task else draft.now
    assert rules is not None
    scope = draft.scope(**names | {"now": to_datetime(opened_at)})
    roles = _texts(rules.roles(scope), "roles", _MOST_ROLES) if rules.roles else []
    if rules.roles and not roles:
        raise ExpressionError("the task's `roles` are empty, so nobody could decide it")
    counts = dict.fromkeys(rules.events, 1) | rules.approvals(scope)
    needed = {event: as_count(count, f"the task's `approvals.{event}`") for event, count in counts.items()}
    return Terms(
        storable(" ".join(as_text(rules.title(scope)).split()), _LONGEST_TITLE),
        roles,
        set(map(key_of, _texts(rules.exclude(scope), "exclude", _MOST_EXCLUDED))),
        needed,
        _due(rules.due(scope), opened_at) if rules.due else None,
    )


def _texts(values: list[Value], key: str, most: int) -> list[str]:
    """An expression may give a list, or null for none."""
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    if len(flat) > most:
        raise ExpressionError(f"the task's `{key}` has {len(flat):,} entries; the limit is {most:,}")
    try:
        texts = [short_text_of(each, "each entry", quoting=False) for each in flat if not is_blank(each)]
    except ValueError as error:
        raise ExpressionError(f"the task's `{key}`: {error}") from None
    return list(dict.fromkeys(texts))


def _due(value: Value, opened_at: Micros) -> Micros | None:
    if value is None:
        return None
    if isinstance(value, str):
        with suppress(Unfit):
            value = as_duration(value)
    try:
        due = opened_at + span(value) if isinstance(value, timedelta) else to_micros(as_time(value))
        to_datetime(due)
    except (Unfit, OverflowError) as error:
        raise ExpressionError(f"the task's `due`: {error}") from None
    return due


def keep_open(draft: Draft) -> None:
    """Before each move in a state with a task. Raises ExpressionError."""
    progress = draft.progress
    if not timers.is_listening(draft) or (progress.task and draft.instance.is_bare):
        return
    current = terms(draft)
    task = progress.task = progress.task or TaskProgress(draft.now)
    task.due = current.due
    if task.approvals:
        _follow_title(draft, task, _digest(current.title))
    if any(key_of(actor) in current.excluded for actors in task.approvals.values() for actor in actors):
        _void(draft, task, lambda actor: key_of(actor) in current.excluded)


def _follow_title(draft: Draft, task: TaskProgress, title: str) -> None:
    """The title says what was approved. A timer that rewords it only escalates."""
    records = draft.decision.records
    is_escalation = bool(records) and records[-1].trigger is Trigger.TIMER
    if task.approved_title not in ("", title) and not is_escalation:
        _void(draft, task, lambda _: True)
    task.approved_title = title


def _digest(value: Value) -> str:
    return hashlib.sha256(encode(value).encode()).hexdigest()[:16]


def personal_key(actor: str, key: str) -> str:
    """An approval's key is its giver's own, or two people who chose the same would count as one."""
    return hashlib.sha256(f"{key_of(actor)}\n{key}".encode()).hexdigest()


def _is_covered_above(draft: Draft, event: str) -> bool:
    return draft.instance.link is not None and event in draft.instance.link.guarded


def refuse_if_covered(draft: Draft, trigger: Send) -> None:
    if covers(draft, trigger.event) or _is_covered_above(draft, trigger.event):
        raise _refusal(draft, trigger, _ONLY_FIRE)


def require_ancestors_consent(draft: Draft, trigger: Fire) -> None:
    """For a row that has no task of its own."""
    if _is_covered_above(draft, trigger.event) and not trigger.has_satisfied_a_task:
        raise _refusal(draft, trigger, "the task of an ancestor covers it, and that task is not satisfied")


def permit(draft: Draft, trigger: Fire) -> Terms | None:
    """Raises RefusedByTask. None if the terms read the result of work that is not done."""
    if trigger.roles is None:
        raise _refusal(draft, trigger, _ONLY_FIRE)
    try:
        current = terms(draft)
    except ExpressionError:
        return None
    actor, given = key_of(trigger.actor), _approvers(draft, trigger.event)
    if actor in current.excluded:
        raise _refusal(draft, trigger, "the task excludes this person")
    if current.roles and trigger.roles.isdisjoint(current.roles):
        which = "the role" if len(current.roles) == 1 else "one of the roles"
        raise _refusal(draft, trigger, f"{FOR_WANT_OF_A_ROLE} {which} {listing(current.roles)}")
    # If the number has been lowered to those that there are, any of them may confirm.
    if actor in map(key_of, given) and len(given) < current.needed[trigger.event]:
        raise _refusal(draft, trigger, "this person has given it already, and the task needs someone else")
    return current


def _refusal(draft: Draft, trigger: Fire | Send, why: str) -> RefusedByTask:
    message = f"{trigger.actor!r} may not {trigger.name} {trigger.event!r} at {draft.described()}: {why}"
    return RefusedByTask(message, draft.node.sendable, draft.instance, why)


def _approvers(draft: Draft, event: str) -> list[str]:
    return draft.progress.task.approvals.get(event, []) if draft.progress.task else []


def decide(draft: Draft, event: Event, current: Terms) -> bool:
    """Count it, and take its row if it is the last that is needed. False if no row would have it."""
    task = draft.progress.task = draft.progress.task or TaskProgress(draft.now)
    others = [each for each in _approvers(draft, event.name) if key_of(each) != key_of(event.actor)]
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
        task.approved_title = _digest(current.title)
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
    digest = _digest(list(entry)) if entry else ""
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

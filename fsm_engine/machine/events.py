"""The two ways to give an instance an event: `fire` is now or never, `send` is a mailbox."""

from fsm_engine.clock import Micros
from fsm_engine.definition.expressions import ExpressionError
from fsm_engine.errors import InvalidInput, InvalidTransition
from fsm_engine.machine import mailbox, waiting
from fsm_engine.machine.advance import advance, failure_from, outcome_comes_first
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.lifecycle import ACTIVE
from fsm_engine.machine.snapshot import Event
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.text import did_you_mean, listing


class Busy(InvalidTransition):
    """The instance's step is in the way, so the same event may be taken a moment later."""


def fire(table: Table, draft: Draft, trigger: Fire) -> None:
    _catch_up(table, draft, "fire")
    allowed = list(table.nodes[draft.instance.state].events)
    refusal = f"cannot fire {trigger.event!r} at {draft.described()}{_overtaken(draft)}"
    if trigger.event not in allowed:
        is_early = trigger.event in table.events_ahead(draft.instance.state)
        hint = "; a later state does, so `send` it" if is_early else did_you_mean(trigger.event, allowed)
        message = f"{refusal}: no row takes it; allowed here: {listing(allowed)}{hint}"
        raise (Busy if draft.instance.lease else InvalidTransition)(message, allowed)
    event = _validated(table, draft, trigger, None)
    if not _can_take(table, draft):
        raise Busy(f"{refusal}: its step has not finished; pass `wait`, or `send` the event", allowed)
    if not _take(table, draft, event) and draft.phase in ACTIVE:
        raise InvalidTransition(f"{refusal}: no row's `when` holds; allowed here: {listing(allowed)}", allowed)


def send(table: Table, draft: Draft, trigger: Send) -> None:
    _catch_up(table, draft, "send")
    ahead = table.events_ahead(draft.instance.state)
    if trigger.event not in ahead:
        raise InvalidTransition(
            f"cannot send {trigger.event!r} to {draft.described()}{_overtaken(draft)}: no state ahead has a row "
            f"for it; allowed from here on: {listing(ahead)}{did_you_mean(trigger.event, ahead)}",
            ahead,
        )
    event = _validated(table, draft, trigger, trigger.ttl)
    if not (_can_take(table, draft) and _take(table, draft, event)):
        mailbox.keep(table, draft, event)
        _remember_key(draft, event)


def _catch_up(table: Table, draft: Draft, command: str) -> None:
    """Let whatever happened before this event go first, although no worker has looked yet."""
    draft.check(command)
    if draft.phase not in ACTIVE or draft.instance.lease or outcome_comes_first(table, draft):
        return
    node = table.nodes[draft.instance.state]
    # Kept events were tried when the instance last moved, unless it stopped short for a caller of `fire`.
    may_differ_now = draft.instance.awaited_until is not None or node.guards_read_time
    has_untried = may_differ_now and any(mailbox.kept(draft, node.events))
    if has_untried or draft.progress.is_unfinished or waiting.has_due_timer(table, draft):
        advance(table, draft)
        try:
            draft.check(command)
        except InvalidTransition as refusal:
            raise InvalidTransition(f"{refusal}{_overtaken(draft)}", refusal.allowed) from None


def _overtaken(draft: Draft) -> str:
    before, after = draft.decision.before, draft.instance
    has_moved = (before.state, before.phase) != (after.state, after.phase)
    return f" (a timer or event in {before.state!r} came first)" if has_moved else ""


def _validated(table: Table, draft: Draft, trigger: Fire | Send, ttl: Micros | None) -> Event:
    data, _ = table.event_fields(trigger.event).validate(trigger.data, f"{trigger.event}: data", table.limits)
    lapses_at = None if ttl is None else draft.now + ttl
    return Event(trigger.event, data, trigger.actor, trigger.note, trigger.key, draft.now, lapses_at)


def _can_take(table: Table, draft: Draft) -> bool:
    is_free = draft.phase in ACTIVE and draft.instance.lease is None and not draft.progress.is_unfinished
    return is_free and waiting.is_listening(table, draft) and not outcome_comes_first(table, draft)


def _take(table: Table, draft: Draft, event: Event) -> bool:
    try:
        if not waiting.take_event(table, draft, event):
            return False
    except (ExpressionError, Halt) as error:
        if waiting.is_the_events_fault(error):
            raise InvalidInput(f"the data of {event.name!r} does not fit its row: {error}") from None
        draft.unrecorded["event"] = mailbox.shown(event)
        draft.fail(failure_from(error))
        return False
    _remember_key(draft, event)
    advance(table, draft)
    return True


def _remember_key(draft: Draft, event: Event) -> None:
    if event.key is not None:
        draft.decision.event_key = (event.name, event.key)

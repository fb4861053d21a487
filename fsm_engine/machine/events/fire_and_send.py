"""The two ways to give an instance an event: `fire` is now or never, `send` is a mailbox."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from msgspec import structs

from fsm_engine.clock import Micros
from fsm_engine.definition.branches import EACH
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput, InvalidTransition, NotAllowed
from fsm_engine.machine.advance import advance, failure_from, outcome_comes_first
from fsm_engine.machine.branches import addresses
from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import UNFINISHED, Search
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import mailbox, task_permission, task_terms, tasks, timers
from fsm_engine.machine.events.refusals import Refused
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Event, Snapshot
from fsm_engine.machine.lifecycle import ACTIVE, HELD
from fsm_engine.machine.reader import Arrivals, Reader, Routing
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Fire, Send
from fsm_engine.models import Trigger
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import admit


class NotTaken(InvalidTransition):
    """`allowed` names events, where a refusal by the lifecycle names commands."""

    guards: Sequence[str] = ()
    """Those of the rows for the event, none of which held."""


class Busy(NotTaken):
    """A step is in the way, so the same event may be taken a moment later."""

    awaited: int | None = None
    """The uid of the instance whose step it is, if that has a row for the event."""


class NoSuchTask(NotAllowed):
    """For an actor who may only decide tasks, and must learn nothing else of the instance."""


def fire(draft: Draft, trigger: Fire) -> None:
    if (cancelled := _route_to_branches(draft, trigger, is_closing=True)).decisions:
        return
    if cancelled.has_pending_cancel and draft.progress.is_cancelling:
        why = f"no branch whose cancel is pending takes it now; allowed here: {listing(cancelled.allowed)}"
        raise NotTaken(f"cannot fire {trigger.event!r} at {draft.described()}: {why}", cancelled.allowed)
    _catch_up(draft, "fire")
    instance, own = draft.instance, draft.node.events
    is_for_task = tasks.covers(draft, trigger.event)
    terms = task_permission.permit(draft, trigger) if is_for_task else None
    is_permitted = terms is not None or not is_for_task
    has_row = is_for_task or (trigger.event in own and not trigger.only_for_a_task)
    can_take = is_permitted and _can_take(draft)
    if has_row:
        if not is_for_task:
            task_permission.require_ancestors_consent(draft, trigger)
        event = _validated(draft.table, draft, trigger, None)
        if can_take and (_take(draft, event, terms) or draft.phase not in ACTIVE):
            return
    if terms:
        # Approvals are counted only for the task's own rows.
        trigger = structs.replace(trigger, has_satisfied_a_task=terms.needed[trigger.event] == 1)
    routing = _route_to_branches(draft, trigger) if is_permitted else Routing()
    if routing.decisions:
        return
    if routing.refusal and not routing.awaited:
        raise _passed_up(draft, routing.refusal)
    if trigger.only_for_a_task and not (is_for_task or routing.guards or routing.awaited):
        raise NoSuchTask(f"{instance.id!r} has no open task with the event {trigger.event!r}")
    allowed = list(dict.fromkeys([*own, *routing.allowed]))
    refusal = f"cannot fire {trigger.event!r} at {draft.described()}{_overtaken(draft)}"
    awaited = routing.awaited or (instance.uid if has_row and not can_take else None)
    if awaited:
        own_work = "its branches have" if draft.progress.join else "its step has"
        work = "a branch's step has" if routing.awaited else own_work
        advice = "pass `wait`" if is_for_task else "pass `wait`, or `send` the event"
        busy = Busy(f"{refusal}: {work} not finished; {advice}", allowed)
        busy.awaited = awaited
        raise busy
    if trigger.event in allowed:
        own_guards = [when for name, when in draft.node.guards if name == trigger.event]
        guards = own_guards or routing.guards
        why = "no row's `when` holds" if has_row else "none of its branches takes it now"
        hint = "" if has_row else "; to keep it for a branch that is not ready, `send` it"
        rest = f"; there are rows for: {listing(allowed)}{hint}"
        message = f"{refusal}: {why}{_needs(guards, trigger)}{rest}"
        # The branch that it is meant for may still be at its step.
        unmet = (Busy if routing.is_busy else NotTaken)(message, allowed)
        unmet.guards = guards
        raise unmet.or_discreetly(f"{refusal}: {why}{rest}")
    is_early = trigger.event in draft.table.ahead(instance.state).events
    hint = "; a state ahead does, so `send` it" if is_early else did_you_mean(trigger.event, allowed)
    message = f"{refusal}: no row takes it; allowed here: {listing(allowed)}{hint}"
    # Whether its step has begun yet, or is still queued, is a matter of timing.
    is_busy = instance.lease or routing.is_busy or (is_early and instance.ready_at is not None)
    raise (Busy if is_busy else NotTaken)(message, allowed)


def _passed_up(draft: Draft, refusal: Refused) -> Refused:
    refusal.places.append(draft.instance.uid)
    return refusal


def _needs(guards: Sequence[str], trigger: Fire) -> str:
    needs = " or ".join(f"`{guard:.200}`" for guard in guards[:3])
    actor = f", and the actor is {trigger.actor!r}" if "actor" in needs else ""
    return f" (it needs {needs}{actor})" if guards else ""


def send(draft: Draft, trigger: Send) -> None:
    cancelled = _route_to_branches(draft, trigger, is_closing=True)
    if draft.decision.has_taken_event:
        return
    if not (cancelled.has_pending_cancel and draft.progress.is_cancelling):
        _catch_up(draft, "send")
    join = draft.progress.join if cancelled.has_pending_cancel else None
    task_permission.refuse_if_covered(draft, trigger)
    event = _validated_for_later(draft, trigger, [draft.instance.state, *([join.state] if join else [])])
    has_row = trigger.event in draft.node.events
    if not (has_row and _can_take(draft) and _take(draft, _validated(draft.table, draft, trigger, None))):
        routing = _route_to_branches(draft, trigger)
        if routing.refusal and not (routing.decisions or routing.is_busy):
            raise _passed_up(draft, routing.refusal)
    if not draft.decision.has_taken_event:
        mailbox.keep(draft, replace(event, identifier=trigger.identifier))
        _remember_key(draft, trigger)


def _validated_for_later(draft: Draft, trigger: Send, states: list[str]) -> Event:
    """It must fit some table that may come to take it: the instance's own, or that of a process which it calls."""
    known, misfit = set[str](), None
    for owner, events in ahead(draft, *states):
        known.update(events)
        if trigger.event in events:
            try:
                event = _validated(owner, draft, trigger, trigger.ttl)
            except InvalidInput as error:
                misfit = misfit or error
                continue
            if any(draft.table.ahead(state).processes for state in states):
                # Whichever takes it types it by its own fields.
                return replace(event, data=admit(trigger.data or {}, "data", draft.table.limits))
            return event
    whom = f"{draft.described()}{_overtaken(draft)}" if draft.instance.id else repr(draft.table.process)
    raise misfit or InvalidTransition(
        f"cannot send {trigger.event!r} to {whom}: no state ahead has a row "
        f"for it; allowed from here on: {listing(sorted(known))}{did_you_mean(trigger.event, known)}",
        sorted(known),
    )


def for_a_future_holder(table: Table, trigger: Send, now: Micros, reader: Reader) -> Event:
    """As a new instance would keep it. Raises what `send` would."""
    draft = Draft(table, Snapshot.unborn(table, "", "", now, {}), trigger, now, reader, Arrivals())
    return _validated_for_later(draft, trigger, [draft.instance.state])


def ahead(draft: Draft, *states: str) -> Iterator[tuple[Table, list[str]]]:
    """From `states` on, each table that may come to take an event, with those that it has rows for."""
    to_search, called = [(draft.table, state) for state in states], set[str]()
    for owner, state in to_search:
        within = owner.ahead(state)
        yield owner, within.events
        for process in within.processes:
            if process not in called:
                # A child that is under way may be of any revision.
                older = draft.reader.revisions(process) if draft.progress.join else []
                callees = dict.fromkeys([draft.reader.callee(process), *older])
                to_search += [(each, each.definition.initial) for each in callees if isinstance(each, Table)]
        called.update(within.processes)


def _route_to_branches(draft: Draft, trigger: Fire | Send, *, is_closing: bool = False) -> Routing:
    """While a join is closing, only the branches whose cancel is pending take events."""
    join = draft.progress.join
    if not join or join.is_closing != is_closing or not join.count(*UNFINISHED) or draft.phase is HELD:
        return Routing()
    search = _search_for(draft, join, trigger) if join.addressed_by and not is_closing else None
    routing = draft.reader.route(draft.instance.uid, join.visit, trigger, search, only_cancelled=is_closing)
    if routing.decisions:
        draft.decision.others += routing.decisions
        last = routing.decisions[-1]
        draft.decision.has_taken_event = last.has_taken_event
        if last.has_taken_event or isinstance(trigger, Fire):
            taker = last.with_others()[-1].after
            draft.record(Trigger.FORWARD, note=trigger.note, event={"name": trigger.event}, branch=taker.id)
            if not last.has_taken_event:
                draft.open_record.detail["failed"] = True
        if last.has_taken_event:
            _remember_key(draft, trigger)
    return routing


def _search_for(draft: Draft, join: Join, trigger: Fire | Send) -> Search | None:
    branch = draft.table.branch(join.state, EACH)
    # A process that a branch calls has guards of its own.
    callees = (
        islice(ahead(draft, join.state), 1, None) if branch.ahead(branch.definition.initial).processes else ()
    )
    is_for_callee = any(trigger.event in events for _, events in callees)
    return None if is_for_callee else addresses.search_for(draft, join, trigger)


def _catch_up(draft: Draft, command: str) -> None:
    """Let whatever happened before this event go first, although no worker has looked yet."""
    draft.check(command)
    if draft.phase not in ACTIVE or draft.instance.lease or outcome_comes_first(draft):
        return
    node = draft.node
    # Kept events were tried when the instance last moved, unless it stopped short for a caller of `fire`.
    may_differ_now = draft.instance.awaited_until is not None or node.guards_read_time
    has_untried = may_differ_now and any(mailbox.kept(draft, node.sendable))
    if has_untried or draft.progress.cut_short or timers.has_due_timer(draft):
        advance(draft)
        try:
            draft.check(command)
        except InvalidTransition as refusal:
            raise InvalidTransition(f"{refusal}{_overtaken(draft)}", refusal.allowed) from None


def _overtaken(draft: Draft) -> str:
    before, after = draft.decision.before, draft.instance
    has_moved = (before.state, before.phase) != (after.state, after.phase)
    return f" (a timer or event in {before.state!r} came first)" if has_moved else ""


def _validated(table: Table, draft: Draft, trigger: Fire | Send, ttl: Micros | None) -> Event:
    data = table.event_fields(trigger.event).validate(trigger.data, f"{trigger.event}: data", table.limits)
    lapses_at = None if ttl is None else draft.now + ttl
    return Event(trigger.event, data, trigger.actor, trigger.note, draft.now, lapses_at)


def takes_events_now(table: Table, snapshot: Snapshot, now: Micros, reader: Reader) -> bool:
    """Whether a row of its own state could be taken at once."""
    return _can_take(Draft(table, snapshot, BaseTrigger(actor=ENGINE), now, reader, Arrivals()))


def _can_take(draft: Draft) -> bool:
    is_free = draft.phase in ACTIVE and draft.instance.lease is None and not draft.progress.cut_short
    return is_free and timers.is_listening(draft) and not outcome_comes_first(draft)


def _take(draft: Draft, event: Event, terms: task_terms.Terms | None = None) -> bool:
    """With `terms`, it decides a task."""
    try:
        if not (tasks.decide(draft, event, terms) if terms else timers.take_event(draft, event)):
            return False
    except (ExpressionError, Halt) as error:
        if timers.is_the_events_fault(error):
            misfit = f"the data of {event.name!r} does not fit its row"
            raise InvalidInput(f"{misfit}: {error}").or_discreetly(misfit) from None
        draft.unrecorded["event"] = mailbox.shown(event)
        draft.fail(failure_from(error))
        return False
    draft.decision.has_taken_event = True
    _remember_key(draft, draft.trigger)
    advance(draft)
    return True


def repeated_keys(trigger: Fire | Send) -> list[str]:
    """An instance that has one of these has had the event."""
    if trigger.key is None or isinstance(trigger, Send):
        return [] if trigger.key is None else [trigger.key]
    # Or a duplicate would tell such a caller of the keys that others have used.
    shared = [] if trigger.only_for_a_task else [trigger.key]
    return [tasks.personal_key(trigger.actor, trigger.key), *shared]


def _remember_key(draft: Draft, trigger: BaseTrigger) -> None:
    if isinstance(trigger, Fire | Send) and trigger.key is not None:
        records = (record for each in draft.decision.with_others() for record in each.records)
        is_approval = any("approval" in record.detail for record in records)
        key = tasks.personal_key(trigger.actor, trigger.key) if is_approval else trigger.key
        draft.decision.event_keys = [*draft.decision.event_keys, (trigger.event, key)]

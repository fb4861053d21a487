"""Events, timers and the deadline: which of them is taken, and when to look again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fsm_engine.clock import Micros, span, to_datetime, to_micros
from fsm_engine.definition.expressions.operations import Unfit, as_duration, as_time
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.machine import visits
from fsm_engine.machine.branches.join import Met
from fsm_engine.machine.commands import cancel
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import mailbox
from fsm_engine.machine.events.refusals import Refused
from fsm_engine.machine.failures import Halt, Unstorable
from fsm_engine.machine.instance import Event
from fsm_engine.machine.table import Alarm
from fsm_engine.machine.triggers import Cancel
from fsm_engine.models import Trigger
from fsm_engine.values import Value

_DEADLINE = -1


class _Due(NamedTuple):
    at: Micros
    timer: int


def set_up(draft: Draft) -> None:
    start_variables(draft)
    if draft.table.deadline:
        draft.progress.deadline = time_of(draft.table.deadline, draft, draft.instance.created_at)
    draft.progress.setup = "done"


def start_variables(draft: Draft) -> None:
    """Compute the starting value of each that has none."""
    starting = draft.table.starting_vars
    if unset := [name for name in starting if name not in draft.instance.vars]:
        scope = draft.scope()
        visits.assign(draft, visits.prepare(draft, [("set", {name: starting[name](scope) for name in unset})]))


def set_timers(draft: Draft) -> None:
    alarms, progress = draft.node.alarms, draft.progress
    if alarms and progress.timers is None:
        progress.timers = [time_of(alarm, draft, progress.entered.at) for alarm in alarms]


def time_of(alarm: Alarm, draft: Draft, start: Micros, **names: Value) -> Micros:
    value = alarm.time(draft.scope(**names))
    try:
        moment = start + span(as_duration(value)) if alarm.is_delay else to_micros(as_time(value))
        to_datetime(moment)
    except (Unfit, OverflowError) as error:
        raise ExpressionError(f"a timer's {'delay' if alarm.is_delay else 'time'}: {error}") from None
    return moment


def is_listening(draft: Draft) -> bool:
    join = draft.progress.join
    return not (join and join.is_closing) and draft.node.listens(draft.progress.is_done)


def next_timer(draft: Draft) -> _Due | None:
    """The earliest of those that can be taken now. Ties go in written order, the deadline first."""
    progress = draft.progress
    if progress.deadline is None and not progress.timers:
        return None
    if (node := draft.table.nodes.get(draft.instance.state)) and node.end:
        # It has met its deadline, and only waits for the branches that it has dismissed.
        return None
    timers = [] if progress.deadline is None else [_Due(progress.deadline, _DEADLINE)]
    if progress.timers and is_listening(draft):
        timers += [_Due(at, position) for position, at in enumerate(progress.timers) if at is not None]
    if progress.join and isinstance(progress.join.stage, Met):
        # The join came first, however late it was seen.
        timers = [timer for timer in timers if timer.at < progress.join.stage.counted_at]
    return min(timers, default=None)


def has_due_timer(draft: Draft) -> bool:
    timer = next_timer(draft)
    return timer is not None and timer.at <= draft.now


def take_earliest(draft: Draft) -> bool:
    """Take whichever happened first of the due timers and the kept events that a row accepts."""
    timer = next_timer(draft)
    if timer and (timer.at > draft.now or (draft.progress.join and draft.arrivals.has_more)):
        timer = None
    if (draft.progress.kept or draft.instance.root_uid) and is_listening(draft):
        for event in mailbox.kept(draft, draft.node.sendable):
            if timer and not _came_before(event, timer, draft):
                break
            if _take_kept(draft, event):
                return True
    if timer:
        _take_timer(draft, timer)
    return timer is not None


def _came_before(event: Event, timer: _Due, draft: Draft) -> bool:
    is_own, progress = event.holder == draft.instance.uid, draft.progress
    was_there = event.version < progress.entered.version if is_own else event.sent_at <= progress.entered.at
    was_there_first = was_there and timer.timer != _DEADLINE
    return event.sent_at < timer.at or (event.sent_at == timer.at and was_there_first)


def _take_kept(draft: Draft, event: Event) -> bool:
    if event.name in draft.table.definition.events:
        try:
            # It may have been kept for a called process, with other fields.
            data = draft.table.event_fields(event.name).validate(event.data, "data", draft.table.limits)
        except InvalidInput:
            return False
        event = replace(event, data=data)
    try:
        is_taken = take_event(draft, event)
    except Refused as refusal:
        # One in an ancestor's mailbox may be meant for another branch.
        if is_own := event.holder == draft.instance.uid:
            mailbox.drop_refused(draft, event, refusal.reason)
        return is_own
    except (ExpressionError, Halt) as error:
        if is_the_events_fault(error):
            # Its data is at fault. Left in the mailbox, it would fail every resume.
            mailbox.remove(draft, [event])
            draft.unrecorded["event"] = mailbox.shown(event)
        raise
    if is_taken:
        mailbox.remove(draft, [event])
    return is_taken


def is_the_events_fault(error: ExpressionError | Halt) -> bool:
    """Its row could not read its data, or could not store what it made of it."""
    return isinstance(error, Halt | Unstorable) or "event" in error.reads


def take_event(draft: Draft, event: Event, actors: Sequence[str] = (), **detail: Value) -> bool:
    """`actors` are those who gave it before. Raises Refused if its row does."""
    chosen = visits.choose(draft, "on", event.name, event=as_read(event, actors))
    if chosen:
        shown = mailbox.shown(event)
        visits.take(draft, chosen, Trigger.EVENT, actor=event.actor, note=event.note, event=shown, **detail)
    return chosen is not None


def as_read(event: Event, actors: Sequence[str]) -> dict[str, Value]:
    return {**mailbox.shown(event), "actors": [*actors, event.actor]}


def _take_timer(draft: Draft, due: _Due) -> None:
    progress, is_deadline = draft.progress, due.timer == _DEADLINE
    detail: dict[str, Value] = {"timer": "deadline" if is_deadline else due.timer, "due_at": to_datetime(due.at)}
    if is_deadline:
        chosen = visits.choose(draft, "deadline")
        progress.deadline = None
    else:
        chosen = visits.choose(draft, "after", str(due.timer))
        progress.timers = [None if each == due.timer else at for each, at in enumerate(progress.timers or ())]
    draft.as_of = min(draft.as_of, max(due.at, progress.entered.at))
    if chosen:
        visits.take(draft, chosen, Trigger.TIMER, actor=ENGINE, **detail)
    elif is_deadline:
        cancel.request(draft, Cancel(True, actor=ENGINE), **detail)
    else:
        draft.record(Trigger.TIMER, actor=ENGINE, skipped=True, **detail)

"""The one entry to the rules: (table, snapshot, trigger, now, reader) -> Decision."""

from collections.abc import Callable
from typing import Any, cast

from fsm_engine.clock import Micros
from fsm_engine.machine import indexing, lifecycle, triggers, visits
from fsm_engine.machine.advance import advance
from fsm_engine.machine.branches import messages, orders
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.commands import cancel, pause, repair
from fsm_engine.machine.commands.change_revision import revise
from fsm_engine.machine.commands.resume import resume
from fsm_engine.machine.commands.retry_now import retry_now
from fsm_engine.machine.commands.salvage import salvage
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import fire_and_send, mailbox, task_inbox, timers
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import ACTIVE, FINAL
from fsm_engine.machine.reader import Arrivals, Reader
from fsm_engine.machine.steps import checkpoints, late, outcomes
from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.machine.table import Table
from fsm_engine.machine.times import set_times
from fsm_engine.machine.triggers import BaseTrigger, Ending
from fsm_engine.models import Trigger

_NOTHING = Arrivals()


def decide(
    table: Table,
    snapshot: Snapshot,
    trigger: BaseTrigger,
    now: Micros,
    reader: Reader,
    arrivals: Arrivals = _NOTHING,
) -> Decision:
    """Changes none of its arguments. A refused command raises."""
    draft = Draft(table, snapshot, trigger, now, reader, arrivals)
    progress = draft.progress
    if progress.unreadable is not None and not progress.is_cancelling:
        salvage(draft)
    if arrivals.messages:
        _read_messages(draft)
    if progress.next_lapse is not None and not timers.has_due_timer(draft):
        mailbox.drop_lapsed(draft)
    _HANDLERS[type(trigger)](draft, trigger)
    if draft.table.is_indexed:
        indexing.at_the_end(draft)
    if draft.unrecorded:
        draft.record_attempt()
    if progress.next_lapse is not None and draft.phase not in FINAL:
        mailbox.drop_lapsed(draft)
    if progress.task or progress.listed or snapshot.damage:
        task_inbox.relist(draft)
    if join := progress.join:
        orders.pass_down(draft)
        progress.decide_again |= bool(join.orders)
    if snapshot.root_uid:
        messages.report(draft)
    set_times(draft)
    if not snapshot.uid:
        # Its kept events do not know their holder until they are read back.
        draft.instance.mailbox = None
    if draft.unborn:
        _start_unborn(draft)
    return draft.decision


def _read_messages(draft: Draft) -> None:
    messages.read(draft)
    # A command meets the instance as its messages have left it. The engine's own triggers move on anyway.
    is_command = not isinstance(draft.trigger, triggers.Wake | triggers.Ended)
    if is_command and draft.phase not in FINAL and not (draft.instance.lease or draft.instance.damage):
        advance(draft)


def _start_unborn(draft: Draft) -> None:
    """In the parent's commit, so that no branch is ever without its parent's knowledge."""
    taken = {*draft.arrivals.taken, *draft.decision.events_taken()}
    holders = {**draft.arrivals.holders, **indexing.holders_after(draft.decision, with_freed=True)}
    start = triggers.Start(has_caller=False, actor=draft.trigger.actor)
    arrivals = Arrivals(taken=taken, just_kept=draft.decision.events_kept, holders=holders)
    for table, snapshot in draft.unborn:
        decision = decide(table, snapshot, start, draft.now, draft.reader, arrivals)
        taken.update(decision.events_taken())
        draft.decision.others.append(decision)


def quarantine(
    snapshot: Snapshot, trigger: BaseTrigger, now: Micros, reader: Reader, failure: Failure
) -> Decision:
    """Put an instance whose stored data is damaged in `error`, where it is seen and blocks no other."""
    # Its definition may be what is damaged, so nothing here reads that.
    draft = Draft(cast(Table, None), snapshot, trigger, now, reader, _NOTHING)
    instance, work = draft.instance, draft.progress.undo or draft.progress.step
    if isinstance(trigger, triggers.Ended) and trigger.outcome.ending is Ending.RETURNED:
        draft.unrecorded["result"] = trigger.outcome.result
    if work and instance.lease:
        work.effect, work.is_forced, work.last_error = max(work.effect, Effect.IN_DOUBT), False, failure.type
        work.watch, work.times_out_at = "", 0
        checkpoints.complete(draft, work, "stop")
    instance.leave_queue()
    instance.lease = instance.due_at = instance.pool = None
    if draft.phase not in FINAL:
        draft.fail(failure)
        instance.status_since = instance.watch_at = draft.now
        messages.report(draft, is_damaged=True)
    draft.decision.parks_messages, draft.decision.listing, draft.progress.listed = True, "withdrawn", ""
    return draft.decision


def _start(draft: Draft, trigger: triggers.Start) -> None:
    draft.record(Trigger.START, note=trigger.note)
    if trigger.state is not None:
        draft.open_record.detail["adopted"] = True
    if draft.instance.link:
        draft.open_record.detail["parent"] = draft.instance.link.parent_id
    visits.enter(draft, repair.known_state(draft.table, trigger.state or draft.table.definition.initial))
    repair.set_vars(draft, trigger.vars)
    if trigger.failure:
        draft.progress.setup = "lacks input"
        draft.fail(trigger.failure)
    if trigger.goes_no_further:
        _stop_short(draft)
    else:
        advance(draft)


def _stop_short(draft: Draft) -> None:
    indexing.put_off(draft)
    draft.progress.cut_short = draft.now
    if draft.phase in ACTIVE:
        draft.move("queue")


def _pause(draft: Draft, trigger: triggers.Pause) -> None:
    draft.check("pause")
    if draft.instance.id not in draft.progress.holds:
        pause.place(draft, Order("hold", trigger.actor, trigger.note, holder=draft.instance.id))
        advance(draft)


def _cancel(draft: Draft, trigger: triggers.Cancel) -> None:
    if not lifecycle.changes_nothing(draft.phase, "cancel"):
        cancel.command(draft, trigger)
        advance(draft)


def _wake(draft: Draft, trigger: triggers.Wake) -> None:
    instance = draft.instance
    if instance.lease and instance.due_at is not None and instance.due_at <= draft.now:
        outcomes.lose(draft)
    advance(draft)


def _ended(draft: Draft, trigger: triggers.Ended) -> None:
    instance = draft.instance
    if trigger.lease != instance.lease:
        late.hear(draft, trigger.lease, trigger.outcome)
        advance(draft)
        return
    outcomes.end(draft, trigger.outcome, trigger.running_until)
    is_awaited = instance.awaited_until is not None and instance.awaited_until > draft.now
    if trigger.goes_no_further:
        draft.record_attempt()
        _stop_short(draft)
    elif is_awaited and draft.phase in ACTIVE and draft.progress.is_done and draft.node.has_next:
        # A caller of `fire` is waiting for this very moment, and goes ahead of `next`.
        draft.stop_at("queue")
    else:
        advance(draft)


_HANDLERS: dict[type[BaseTrigger], Callable[[Draft, Any], None]] = {
    triggers.Start: _start,
    triggers.Fire: fire_and_send.fire,
    triggers.Send: fire_and_send.send,
    triggers.Pause: _pause,
    triggers.Resume: resume,
    triggers.RetryNow: retry_now,
    triggers.Repair: repair.repair,
    triggers.Cancel: _cancel,
    triggers.Revise: revise,
    triggers.Wake: _wake,
    triggers.Ended: _ended,
}

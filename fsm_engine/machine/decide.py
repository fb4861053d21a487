"""The one entry to the rules: (table, snapshot, trigger, now) -> Decision."""

from collections.abc import Callable
from typing import Any

from fsm_engine.clock import Micros
from fsm_engine.definition.expressions import ExpressionError
from fsm_engine.errors import InvalidTransition
from fsm_engine.machine import attempts, events, lifecycle, mailbox, repair, undo, visits, waiting
from fsm_engine.machine.advance import advance, record_attempt
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import ACTIVE, FAILED, FINAL, WAITING
from fsm_engine.machine.snapshot import Decision, Snapshot, Work
from fsm_engine.machine.table import Table
from fsm_engine.machine.times import set_times
from fsm_engine.machine.triggers import Cancel, Cause, Ended, Fire, Pause, Repair, Resume, Send, Start, Wake
from fsm_engine.models import Trigger


def decide(table: Table, snapshot: Snapshot, trigger: Cause, now: Micros) -> Decision:
    """Changes none of its arguments. A refused command raises; so does a missing part, as NotLoaded."""
    draft = Draft(snapshot, trigger, now)
    if not waiting.has_due_timer(table, draft):
        mailbox.drop_lapsed(draft)
    _HANDLERS[type(trigger)](table, draft, trigger)
    record_attempt(draft)
    if draft.phase not in FINAL:
        mailbox.drop_lapsed(draft)
    set_times(table, draft)
    return draft.decision


def quarantine(snapshot: Snapshot, trigger: Cause, now: Micros, failure: Failure) -> Decision:
    """Put an instance that cannot be decided on in `error`, where it is seen and blocks no other."""
    draft = Draft(snapshot, trigger, now)
    instance, work = draft.instance, draft.progress.work
    if work and instance.lease:
        work.in_doubt, work.was_tried, work.is_forced = True, True, False
    instance.lease = instance.due_at = instance.ready_at = None
    if draft.phase not in FINAL:
        draft.fail(failure)
        instance.status_since = instance.watch_at = draft.now
    return draft.decision


def _start(table: Table, draft: Draft, trigger: Start) -> None:
    draft.record(Trigger.START, note=trigger.note)
    if trigger.state is not None:
        draft.open_record.detail["adopted"] = True
    visits.enter(table, draft, repair.known_state(table, trigger.state or table.definition.initial))
    repair.set_vars(table, draft, trigger.vars)
    advance(table, draft)


def _pause(table: Table, draft: Draft, trigger: Pause) -> None:
    if not lifecycle.changes_nothing(draft.phase, "pause"):
        before, progress = draft.decision.before, draft.progress
        draft.record(Trigger.PAUSE, note=trigger.note)
        if before.phase is WAITING and before.wake_at is None and table.nodes[before.state].alert_after is None:
            # It was already counting towards a `paused` alert, and a hold is no recovery.
            progress.moved_at, progress.moved_version = before.progress.moved_at, before.progress.moved_version
        draft.move("pause")
        advance(table, draft)


def _cancel(table: Table, draft: Draft, trigger: Cancel) -> None:
    if not lifecycle.changes_nothing(draft.phase, "cancel"):
        draft.record(Trigger.CANCEL, note=trigger.note, undo=trigger.undo)
        undo.accept_cancel(draft, skips_undo=not trigger.undo)
        draft.progress.error = None
        advance(table, draft)


def _resume(table: Table, draft: Draft, trigger: Resume) -> None:
    draft.check("resume")
    draft.earliest_attempt = trigger.not_before
    progress, has_failed = draft.progress, draft.phase in FAILED
    if trigger.stand_in:
        work = _failed_work(table, draft) if has_failed else None
        if work is None:
            raise InvalidTransition(
                f"no step has failed in {draft.described()}, so resume it without a result",
                lifecycle.allowed_commands(draft.phase),
            )
        work.began_at = work.began_at or draft.now
        attempts.checkpoint(table, draft, work, trigger.stand_in)
        draft.unrecorded["by_hand"] = True
    elif has_failed and progress.work:
        if attempts.needs_a_word(table, progress.work):
            _require_force(table, draft, trigger)
        attempts.reset(draft, progress.work)
    draft.record(Trigger.RESUME, note=trigger.note)
    draft.move("resume")
    progress.error, progress.resumed_at = None, draft.now
    if draft.instance.lease:
        draft.move("begin")
    advance(table, draft)


def _failed_work(table: Table, draft: Draft) -> Work | None:
    """The attempts that failed, or those that could not begin because their arguments did."""
    if draft.progress.work is None and table.nodes[draft.instance.state].run and not draft.progress.is_done:
        try:
            attempts.first_work(table, draft)
        except ExpressionError:
            return attempts.new_work(draft)
    return draft.progress.work


def _require_force(table: Table, draft: Draft, trigger: Resume) -> None:
    work = draft.progress.work
    assert work is not None
    if not trigger.force:
        fact = "did happen" if work.happened else "may have happened"
        raise InvalidTransition(
            f"cannot simply resume {draft.described()}: {attempts.policy_of(table, work).step} {fact} "
            f"(key {work.key}); resume with `result` if it did, or with `force` to run it again",
            lifecycle.allowed_commands(draft.phase),
        )
    work.is_forced = draft.unrecorded["forced"] = True


def _wake(table: Table, draft: Draft, trigger: Wake) -> None:
    instance = draft.instance
    if instance.lease and instance.due_at is not None and instance.due_at <= draft.now:
        attempts.end(table, draft, attempts.LOST)
    advance(table, draft, trigger.offer)


def _ended(table: Table, draft: Draft, trigger: Ended) -> None:
    instance, outcome = draft.instance, trigger.outcome
    if trigger.lease is None or trigger.lease != instance.lease:
        if draft.phase not in FINAL:
            facts = {"error": outcome.failure.shown()} if outcome.failure else {"result": outcome.result}
            draft.record(Trigger.LATE, actor=None, note=None, step=trigger.step, attempt=trigger.attempt, **facts)
        return
    attempts.end(table, draft, outcome)
    is_awaited = instance.awaited_until is not None and instance.awaited_until > draft.now
    if is_awaited and draft.phase in ACTIVE and draft.progress.is_done and table.nodes[instance.state].has_next:
        # A caller of `fire` is waiting for this very moment, and goes ahead of `next`.
        record_attempt(draft)
        draft.move("queue")
    else:
        advance(table, draft, trigger.offer)


_HANDLERS: dict[type[Cause], Callable[[Table, Draft, Any], None]] = {
    Start: _start,
    Fire: events.fire,
    Send: events.send,
    Pause: _pause,
    Resume: _resume,
    Repair: repair.repair,
    Cancel: _cancel,
    Wake: _wake,
    Ended: _ended,
}

"""The last word of every decision: when a worker, the watchdog and the clean-up should next look."""

from fsm_engine.clock import earliest, span
from fsm_engine.machine.advance import outcome_comes_first
from fsm_engine.machine.concerns import first_concern_at
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import mailbox, timers
from fsm_engine.machine.lifecycle import ACTIVE, FINAL
from fsm_engine.machine.steps.attempts import BEFORE_AN_ATTEMPT


def set_times(draft: Draft) -> None:
    instance, progress, now = draft.instance, draft.progress, draft.now
    if instance.lease is None and instance.ready_at is None:
        instance.pool = None
    for record in draft.decision.records:
        if record.from_status != record.to_status:
            instance.status_since = now
    if instance.phase in FINAL:
        if draft.decision.records:
            _close(draft)
        return
    timer = timers.next_timer(draft)
    timer_at = timer.at if timer and not progress.is_cancelling else None
    is_retry_due_later = instance.ready_at and instance.ready_at > now
    instance.wake_at = earliest(timer_at, instance.ready_at) if is_retry_due_later else timer_at
    if instance.lease is None:
        can_fire = timer and instance.phase in ACTIVE and not outcome_comes_first(draft)
        again_at = now if progress.is_due_again else instance.awaited_until
        work = progress.undo or progress.step
        can_expire = work and work.expiry and instance.ready_at and isinstance(work.stage, BEFORE_AN_ATTEMPT)
        expires_at = work.expiry.at if work and work.expiry and can_expire else None
        instance.due_at = earliest(
            timer_at if can_fire else None, progress.next_lapse, progress.overdue_until, again_at, expires_at
        )
    instance.watch_at = first_concern_at(draft.table, instance)


def _close(draft: Draft) -> None:
    instance, keep_for = draft.instance, draft.table.definition.keep_for
    mailbox.drop_unread(draft)
    instance.wake_at = instance.due_at = instance.watch_at = None
    instance.expires_at = None if keep_for is None or instance.root_uid else draft.now + span(keep_for)
    if (erase := draft.table.definition.erase) and erase.after is not None and not instance.root_uid:
        instance.erase_at = draft.now + span(erase.after)
    if not draft.node.end:
        draft.open_record.stayed = draft.now - draft.progress.entered.at

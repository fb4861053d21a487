"""Ending a backoff."""

from fsm_engine.machine.advance import advance
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import CHILDREN
from fsm_engine.machine.triggers import RetryNow
from fsm_engine.models import Trigger


def retry_now(draft: Draft, trigger: RetryNow) -> None:
    """The attempt is due at once. It still waits for its pool, and it counts as any other."""
    ready_at, work = draft.instance.ready_at, draft.progress.undo or draft.progress.step
    if work is None or ready_at is None or ready_at <= draft.now:
        why = "it is not waiting out a backoff"
        if draft.phase is CHILDREN:
            why += "; if its branches are, select those"
        elif ready_at is not None:
            why = "its next attempt is due already"
            why += f", and waits for the pool {draft.instance.pool!r}" if draft.instance.pool else ""
        raise draft.refusal("retry", why)
    draft.record(Trigger.RETRY_NOW, note=trigger.note)
    work.move("queue", not_before=draft.now)
    advance(draft)

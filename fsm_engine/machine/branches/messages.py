"""Messages between parents and branches. Every decision reads its messages first, and reports last."""

from fsm_engine.machine import lifecycle
from fsm_engine.machine.branches import breadth, orders, tally
from fsm_engine.machine.branches.tree import LIVE, STUCK, BranchStatus, Growth, Order, Report, Taken
from fsm_engine.machine.commands import cancel, pause, resume
from fsm_engine.machine.commands.cancel_stages import Done
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import mailbox, tasks
from fsm_engine.machine.failures import BRANCH_CANCELLED, Failure, Notice
from fsm_engine.machine.lifecycle import FINAL, Phase
from fsm_engine.machine.steps import notices
from fsm_engine.machine.triggers import Cancel
from fsm_engine.models import Trigger
from fsm_engine.values import size_of

_STATUSES = {
    Phase.COMPLETED: BranchStatus.COUNTED,
    Phase.CANCELLED: BranchStatus.CANCELLED,
    Phase.UNDO_FAILED: BranchStatus.STUCK,
    Phase.ERROR: BranchStatus.FAILED,
}


def read(draft: Draft) -> None:
    messages, progress = draft.arrivals.messages, draft.progress
    draft.decision.messages_read = [message.seq for message in messages]
    if draft.phase in FINAL:
        return
    if join := progress.join:
        tally.tally(draft, join)
        is_mended = draft.has_recovered and not join.is_hopeless
        is_unstuck = join.count(LIVE) or not join.count(STUCK)
        if progress.is_blocked_by_branch and (is_unstuck if join.is_closing else is_mended):
            # It only showed a branch's failure. Someone has seen to that undo, or that step succeeded after all.
            draft.record(Trigger.RESUME, actor=ENGINE)
            pause.go_on(draft)
    for message in messages:
        if isinstance(message.body, Order) and message.body.verb == "answer":
            draft.decision.messages.append((message.sender, Order("look", message.body.actor)))
        elif isinstance(message.body, Order):
            _obey(draft, message.body)
        elif isinstance(message.body, Taken):
            mailbox.note_taken(draft, message.body)
        elif isinstance(message.body, Growth) and join:
            breadth.hear(join, message.body)
        elif isinstance(message.body, Notice):
            notices.raise_if_cancelled(draft, message.body)


def _obey(draft: Draft, order: Order) -> None:
    if order.verb == "hold":
        pause.place(draft, order)
    elif order.verb == "lift":
        pause.lift(draft, order)
    elif order.verb == "retry":
        # The parent now takes it to be live, and must be told if it is not.
        draft.progress.reported = LIVE
        resume.retry(draft, order)
    elif order.verb == "look":
        orders.give(draft, order)
    elif order.verb == "void":
        if draft.progress.task and draft.progress.task.approvals:
            draft.record(Trigger.BRANCH, actor=order.actor)
        tasks.void_approvals(draft, order.actor)
    elif order.verb == "cancel":
        _cancel(draft, order)


def _cancel(draft: Draft, order: Order) -> None:
    if not lifecycle.changes_nothing(draft.phase, "cancel"):
        cancel.request(draft, Cancel(order.undo, actor=order.actor, note=order.note), undo=order.undo)
    elif not (order.undo or draft.progress.skips_undo):
        draft.record(Trigger.CANCEL, actor=order.actor, note=order.note, undo=False)
        if draft.phase is Phase.UNDO_FAILED:
            draft.move("resume")
        cancel.accept(draft, undo=False)


def report(draft: Draft, *, is_damaged: bool = False) -> None:
    """Tell the parent what has changed. A completed branch hands over its debts and its overdue attempts."""
    instance, progress = draft.instance, draft.progress
    link, parent = instance.link, instance.parent_uid
    if link is None or parent is None or instance.root_uid is None:
        return
    if progress.join or draft.decision.before.progress.join:
        breadth.tell_root(draft, instance.root_uid)
    status, failure = _STATUSES.get(draft.phase, LIVE), progress.error
    if status is BranchStatus.FAILED and not is_damaged and resume.needs_confirmation(draft):
        status = BranchStatus.DOUBTFUL
    if status == progress.reported and failure == draft.decision.before.progress.error:
        return
    progress.reported = status
    body = Report(link.visit, link.position, status, failure, at=draft.as_of, has_rested=progress.has_rested)
    body.has_recovered = draft.has_recovered
    if status is BranchStatus.COUNTED:
        body.size, body.has_overdue = size_of(instance.output), progress.overdue_until is not None
        body.undos, body.owes_doubts = progress.undos_owed, progress.owes_doubts
        progress.undos_owed, progress.owes_doubts = 0, False
    elif status is BranchStatus.CANCELLED:
        body.failure = Failure.named(BRANCH_CANCELLED, f"{instance.id!r} was cancelled at {instance.state!r}")
        body.is_abandoned = isinstance(progress.cancel, Done) and progress.cancel.is_abandonment
    draft.decision.messages.append((parent, body))

"""Letters between parents and branches. Every decision reads its mail first, and reports last."""

from collections.abc import Sequence
from dataclasses import replace

from fsm_engine.machine import lifecycle
from fsm_engine.machine.branches import joins, orders
from fsm_engine.machine.branches.tree import LIVE, STUCK, BranchMessage, BranchStatus, Order, Report, Taken
from fsm_engine.machine.commands import pause, resume
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import mailbox
from fsm_engine.machine.failures import BRANCH_CANCELLED, Failure
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL, Phase
from fsm_engine.machine.steps import undo
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Cancel
from fsm_engine.models import Trigger
from fsm_engine.values import encode

_STANDINGS = {
    Phase.COMPLETED: BranchStatus.COUNTED,
    Phase.CANCELLED: BranchStatus.CANCELLED,
    Phase.UNDO_FAILED: BranchStatus.STUCK,
    Phase.ERROR: BranchStatus.FAILED,
}


def read(table: Table, draft: Draft) -> None:
    letters, progress = draft.known.mail, draft.progress
    draft.decision.letters_read = [letter.seq for letter in letters]
    if draft.phase in FINAL:
        return
    if any(each.body is None for each in letters) and not is_being_cancelled(
        draft.instance, draft.trigger, letters
    ):
        raise ValueError("a message from its parent or a branch cannot be read")
    if fan := progress.fan:
        joins.tally(draft, fan, letters)
        if fan.is_blocking and fan.is_closing and (fan.count(LIVE) or not fan.count(STUCK)):
            # It only showed that a branch's undo had failed, and someone has seen to that.
            draft.record(Trigger.RESUME, actor=ENGINE)
            pause.go_on(draft)
    for letter in letters:
        if isinstance(letter.body, Order):
            _obey(table, draft, letter.body)
        elif isinstance(letter.body, Taken):
            mailbox.note_taken(draft, letter.body)


def is_being_cancelled(instance: Snapshot, trigger: BaseTrigger, letters: Sequence[BranchMessage]) -> bool:
    """Which goes ahead even if something of the instance cannot be read."""
    is_ordered = any(isinstance(each.body, Order) and each.body.verb == "cancel" for each in letters)
    return instance.progress.is_cancelling or isinstance(trigger, Cancel) or is_ordered


def _obey(table: Table, draft: Draft, order: Order) -> None:
    if order.verb == "hold":
        pause.place(table, draft, order)
    elif order.verb == "lift":
        pause.lift(draft, order)
    elif order.verb == "retry":
        # The parent now takes it to be live, and must be told if it is not.
        draft.progress.reported = LIVE.value
        resume.retry(table, draft, order)
    elif order.verb == "look":
        orders.give(draft, order)
    elif not lifecycle.changes_nothing(draft.phase, "cancel"):
        draft.record(Trigger.CANCEL, actor=order.actor, note=order.note, undo=order.undo)
        undo.accept_cancel(draft, skips_undo=not order.undo)
    elif not (order.undo or draft.progress.skips_undo):
        draft.record(Trigger.CANCEL, actor=order.actor, note=order.note, undo=False)
        if draft.phase is Phase.UNDO_FAILED:
            draft.move("resume")
        undo.accept_cancel(draft, skips_undo=True)


def report(table: Table | None, draft: Draft) -> None:
    """Tell the parent what has changed. A completed branch hands over the undos that it is owed."""
    instance, progress = draft.instance, draft.progress
    kin, parent = instance.kin, instance.parent_uid
    if kin is None or parent is None or instance.root_uid is None:
        return
    standing, failure = _STANDINGS.get(draft.phase, LIVE), progress.error
    if standing is BranchStatus.FAILED and table and resume.needs_confirmation(table, draft):
        standing = BranchStatus.DOUBTFUL
    if standing == progress.reported and failure == draft.decision.before.progress.error:
        return
    progress.reported = standing.value
    body = Report(kin.visit, kin.position, standing, failure, at=draft.as_of, has_rested=progress.has_rested)
    if standing is BranchStatus.COUNTED:
        size = len(encode(instance.output).encode())
        body = replace(body, size=size, undos=progress.undos_owed, doubts=progress.doubts_owed)
        progress.undos_owed, progress.doubts_owed = 0, []
    elif standing is BranchStatus.CANCELLED:
        failure = Failure.named(BRANCH_CANCELLED, f"{instance.id!r} was cancelled at {instance.state!r}")
        body = replace(body, failure=failure, is_abandoned=progress.is_abandoned)
    draft.decision.letters.append((parent, body))

"""Pausing. A hold reaches all descendants, and is lifted only through the instance that it was placed on."""

from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import ACTIVE, ERROR, HELD, WAITING
from fsm_engine.models import Trigger


def place(draft: Draft, order: Order) -> None:
    instance, progress = draft.instance, draft.progress
    if order.holder in progress.holds or progress.is_cancelling:
        return
    is_own, last_moved = order.holder == instance.id, progress.moved
    trigger = Trigger.PAUSE if is_own or draft.phase in ACTIVE else Trigger.BRANCH
    draft.record(trigger, actor=order.actor, note=order.note, **({} if is_own else {"held_through": order.holder}))
    has_own_time = instance.wake_at is not None or (progress.task and progress.task.due is not None)
    if draft.phase is WAITING and not has_own_time and draft.node.alert_after is None:
        # It was already counting towards a `paused` alert, and a hold is no recovery.
        progress.moved = last_moved
    progress.holds = [*progress.holds, order.holder]
    if draft.phase in ACTIVE:
        draft.move("pause")
    orders.give(draft, order)


def lift(draft: Draft, order: Order) -> None:
    """An ancestor was resumed."""
    if order.holder in draft.progress.holds:
        is_free = draft.phase is HELD and draft.progress.holds == [order.holder]
        trigger = Trigger.RESUME if is_free else Trigger.BRANCH
        draft.record(trigger, actor=order.actor, note=order.note, lifted_through=order.holder)
        remove(draft, order)
        if is_free:
            go_on(draft)


def remove(draft: Draft, order: Order) -> None:
    if order.holder in draft.progress.holds:
        draft.progress.holds = [holder for holder in draft.progress.holds if holder != order.holder]
        orders.give(draft, order)


def go_on(draft: Draft) -> None:
    """Leave a hold or an error, as part of the open record. Any other hold stays in force."""
    progress = draft.progress
    if draft.phase is ERROR and draft.instance.root_uid:
        # While it was in error, the events that its ancestors kept did not reach its branches.
        orders.give(draft, Order("look", draft.trigger.actor))
    draft.move("resume")
    progress.error, progress.resumed_at = None, draft.now
    if progress.join:
        progress.join.move("try again")
    if progress.holds:
        draft.move("pause")
    elif draft.instance.lease:
        draft.move("begin")


def liftable(draft: Draft) -> list[str]:
    """The holds that a resume of this instance lifts."""
    holds = draft.progress.holds
    # The ancestors that have cancelled it can no longer lift theirs.
    return holds if draft.instance.root_uid and isinstance(draft.progress.cancel, Pending) else [draft.instance.id]


def require_own(draft: Draft) -> None:
    holds = draft.progress.holds
    if draft.phase is HELD and holds and not set(liftable(draft)) & set(holds):
        raise draft.refusal("resume", f"it is held through {holds[0]!r}, so resume that one", but_for="resume")

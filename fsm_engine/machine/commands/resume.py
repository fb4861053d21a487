"""Resuming: the failed step, the failed undo or the failed branches run again, or a result stands in."""

from msgspec.structs import replace

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidTransition
from fsm_engine.machine import lifecycle
from fsm_engine.machine.advance import advance
from fsm_engine.machine.branches import orders, tally
from fsm_engine.machine.branches.join import Dismissed, Join
from fsm_engine.machine.branches.tree import DOUBTFUL, IN_ERROR, UNFINISHED, UNSUCCESSFUL, Order
from fsm_engine.machine.commands import pause
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import FAILED
from fsm_engine.machine.steps import calls, checkpoints, outcomes, overdue
from fsm_engine.machine.steps.attempts import Effect, Work
from fsm_engine.machine.triggers import Outcome, Resume
from fsm_engine.models import Trigger


def resume(draft: Draft, trigger: Resume) -> None:
    draft.check("resume")
    pause.require_own(draft)
    if draft.progress.setup == "lacks input":
        raise draft.refusal("resume", "its schedule could not give it an input, so `repair` that first")
    order = Order(
        "retry", trigger.actor, trigger.note, given_at=draft.now, not_before=trigger.not_before, gap=trigger.gap
    )
    if trigger.stand_in:
        _stand_in(draft, trigger.stand_in)
    elif draft.phase in FAILED:
        if not trigger.force and needs_confirmation(draft):
            raise draft.refusal("simply resume", _what_is_asked(draft))
        _prepare_retry(draft, replace(order, force_for=_error_type(draft) if trigger.force else None))
    draft.earliest_attempt = trigger.not_before
    draft.record(Trigger.RESUME, note=trigger.note)
    for holder in pause.liftable(draft):
        pause.remove(draft, Order("lift", trigger.actor, trigger.note, holder=holder))
    pause.go_on(draft)
    advance(draft)


def retry(draft: Draft, order: Order) -> None:
    """The parent was resumed. Its `force` reaches a branch that had failed by then with the same error."""
    if order.force_for != _error_type(draft) or draft.progress.moved.at > order.given_at:
        order = replace(order, force_for=None)
    if draft.phase in FAILED and (order.force_for or not needs_confirmation(draft)):
        _prepare_retry(draft, order)
        draft.earliest_attempt = order.not_before
        draft.record(Trigger.RESUME, actor=order.actor, note=order.note)
        pause.go_on(draft)


def needs_confirmation(draft: Draft) -> bool:
    progress = draft.progress
    if progress.work:
        return outcomes.needs_confirmation(draft.table, progress.work)
    return bool(progress.join and progress.is_blocked_by_branch and progress.join.is_beyond_retrying)


def _error_type(draft: Draft) -> str | None:
    return draft.progress.error.type if draft.progress.error else None


def _prepare_retry(draft: Draft, order: Order) -> None:
    work, join = draft.progress.work, draft.progress.join
    if work:
        if outcomes.needs_confirmation(draft.table, work):
            work.is_forced = draft.unrecorded["forced"] = True
        # The attempts start again, under the same key and arguments.
        work.attempt = work.failures = work.losses = 0
        work.expiry = None
        work.move("resume", not_before=draft.now)
        if order.force_for and overdue.running(draft):
            work.move("hold back")
    elif join and join.count(*UNSUCCESSFUL):
        join.retry = order
        if order.force_for:
            draft.unrecorded["forced"] = True


def _what_is_asked(draft: Draft) -> str:
    work, join = draft.progress.work, draft.progress.join
    if work:
        fact = "did happen" if work.effect is Effect.HAPPENED else "may have happened"
        return (
            f"{draft.policy(work).step} {fact} (key {work.key}); "
            "resume with `result` if it did, or with `force` to run it again"
        )
    assert join is not None
    if join.count(DOUBTFUL):
        first = tally.first_of(draft, join, [DOUBTFUL])
        return (
            f"{join.count(DOUBTFUL):,} of its branches, such as {first.id!r}, cannot simply be resumed either; "
            "resume each with `result` or `force` and then this one, or this one with `force`"
        )
    return (
        f"its branch {tally.first_failed(draft, join).id!r} was cancelled; "
        "resume with `force` to start it anew, or with a `result` for the whole state"
    )


def _stand_in(draft: Draft, outcome: Outcome) -> None:
    progress, node = draft.progress, draft.node
    join, has_failed = progress.join, draft.phase in FAILED
    if has_failed and join and not progress.work:
        _require_ended(draft, join)
    is_its_turn = has_failed and not progress.is_done and not (join and isinstance(join.stage, Dismissed))
    if has_failed and (work := progress.work or (is_its_turn and node.run and _unbegun_work(draft))):
        work.began_at = work.began_at or draft.now
        # The person has found out what the doubt was about.
        work.is_forced, work.doubts = False, 0
        checkpoints.succeed(draft, work, outcome)
    elif is_its_turn and node.fan_out and not progress.is_cancelling:
        tally.checkpoint(draft, join.visit if join else progress.visit, outcome.result)
        if join:
            orders.close(join, "dismiss", draft.trigger.actor, "a result stood in for it")
    else:
        raise InvalidTransition(
            f"no step has failed in {draft.described()}, so resume it without a result",
            lifecycle.allowed_commands(draft.phase),
        )
    # Its checkpoint may be corrected later.
    draft.unrecorded |= {"by_hand": True, "result": outcome.result}


def _require_ended(draft: Draft, join: Join) -> None:
    """Whoever gives a result here most likely means it for the failed step, which is a branch's."""
    if join.count(*UNFINISHED):
        statuses = IN_ERROR if join.count(*IN_ERROR) else UNFINISHED
        first = tally.first_of(draft, join, statuses)
        why = f"its branch {first.id!r} is unfinished; give the result to that one, or cancel it"
        raise draft.refusal("give a result to", why)


def _unbegun_work(draft: Draft) -> Work | None:
    """The step's, if no attempt could begin because its arguments failed."""
    try:
        calls.request(draft)
    except ExpressionError:
        work = calls.own_step(draft)
        work.key = calls.default_key(draft, work.visit)
        return work
    return None

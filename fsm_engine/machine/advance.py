"""Taking every move that needs no step, until the instance must wait for something."""

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.machine import indexing, visits
from fsm_engine.machine.branches import orders, start, tally
from fsm_engine.machine.branches.join import ClosingLosers, Join, Met, OutOfReach
from fsm_engine.machine.branches.tree import LIVE
from fsm_engine.machine.commands import cancel
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import tasks, timers
from fsm_engine.machine.failures import Failure, Halt
from fsm_engine.machine.lifecycle import ACTIVE, CHILDREN, FINAL, HELD, UNDOING
from fsm_engine.machine.steps import calls, outcomes, overdue, undo
from fsm_engine.machine.table import FanOut
from fsm_engine.machine.triggers import Cancel, Resume
from fsm_engine.models import Trigger
from fsm_engine.values import Value

MOST_MOVES_IN_A_ROW = 1_000
# A move costs one, and more with a large context, since that is what its expressions work on.
_EFFORT_OF_ONE_DECISION = 1_200
_BYTES_PER_EFFORT = 10_000
_FEWEST_MOVES = 3


def advance(draft: Draft) -> None:
    """A fault of the definition or its data puts this one instance in `error`. What was decided so far stands."""
    instance, progress = draft.instance, draft.progress
    instance.leave_queue()
    if instance.lease is None:
        instance.awaited_until = None
    progress.cut_short, progress.decide_again = None, False
    if progress.overdue_until is not None and draft.phase not in FINAL:
        overdue.release_lapsed(draft)
    work = progress.undo or progress.step
    if work and work.expiry and (instance.phase in ACTIVE or instance.phase is UNDOING):
        outcomes.expire(draft, work)
    try:
        _move_on(draft)
    except (ExpressionError, Halt) as error:
        _refuse_unfit_result(draft, error)
        draft.fail(failure_from(error))
    if instance.step and not progress.work and _has_result_by_hand(draft):
        # The next step's arguments are otherwise worked out only when a worker begins it.
        try:
            calls.request(draft)
        except (ExpressionError, Halt) as error:
            _refuse_unfit_result(draft, error)
    if progress.cut_short is None and instance.phase is not CHILDREN and instance.phase not in FINAL:
        draft.rest()


def _has_result_by_hand(draft: Draft) -> bool:
    return isinstance(draft.trigger, Resume) and draft.trigger.stand_in is not None


def _refuse_unfit_result(draft: Draft, error: Exception) -> None:
    """Whoever gave it is still there to be told."""
    if _has_result_by_hand(draft) and isinstance(error, ExpressionError) and "steps" in error.reads:
        raise InvalidInput(f"the result does not fit what follows it: {error}") from None


def _move_on(draft: Draft) -> None:
    instance, progress, records = draft.instance, draft.progress, draft.decision.records
    moves = effort = 0
    while instance.lease is None and _one_move(draft):
        if instance.phase not in ACTIVE:
            continue
        # The mailbox is finite, so taking an event cannot be part of an endless loop.
        took_event = records and records[-1].trigger is Trigger.EVENT
        progress.moves_in_a_row = 0 if took_event else progress.moves_in_a_row + 1
        if progress.moves_in_a_row > MOST_MOVES_IN_A_ROW:
            cause = f"{MOST_MOVES_IN_A_ROW:,} transitions in a row with no step or wait"
            raise Halt.named("TransitionLoop", cause)
        moves, effort = moves + 1, effort + 1 + sum(instance.sizes.values()) // _BYTES_PER_EFFORT
        if effort > _EFFORT_OF_ONE_DECISION and moves >= _FEWEST_MOVES:
            progress.cut_short = draft.as_of
            draft.move("queue")
            return


def failure_from(error: ExpressionError | Halt) -> Failure:
    return error.failure if isinstance(error, Halt) else Failure.named("ExpressionError", str(error))


def _one_move(draft: Draft) -> bool:
    """Whether there may be more to do. The order of the clauses is the order of precedence."""
    instance, progress = draft.instance, draft.progress
    if instance.phase is UNDOING:
        if draft.table.is_indexed:
            indexing.if_possible(draft)
        cancel.carry_out(draft)
        return False
    node, work = draft.table.nodes[instance.state], progress.undo or progress.step
    failure = work.failure if work else None
    if instance.phase not in ACTIVE:
        if instance.phase is HELD and failure and (progress.join or not node.catching(failure)):
            raise Halt(failure)
        return False
    if progress.setup != "done":
        timers.set_up(draft)
    if progress.cancel and cancel.accept_pending(draft):
        return True
    if draft.table.is_indexed:
        indexing.before_a_move(draft)
    if progress.overdue_until is not None and overdue.holds_back_visit(draft):
        draft.move("back off")
        return False
    if progress.join and progress.join.is_closing:
        return _close(draft, progress.join)
    draft.check_context_size()
    if node.end:
        visits.finish(draft)
        return True
    if node.alarms:
        timers.set_timers(draft)
    if node.task:
        tasks.keep_open(draft)
    may_be_interrupted = progress.timers or progress.deadline is not None or progress.kept or instance.root_uid
    if may_be_interrupted and not outcome_comes_first(draft) and timers.take_earliest(draft):
        return True
    if failure:
        if not _catch(draft, failure):
            raise Halt(failure)
        return True
    if node.run and not progress.is_done:
        calls.begin_or_queue(draft, calls.own_step(draft))
        return False
    if node.fan_out and not progress.is_done:
        return _join(draft, node.fan_out)
    if node.has_next:
        _take_next(draft)
        return True
    draft.stop_at("wait")
    return False


def outcome_comes_first(draft: Draft) -> bool:
    """No event or timer may carry the instance past a step whose outcome is still to be settled."""
    if (work := draft.progress.work) is None:
        return draft.progress.overdue_until is not None and overdue.holds_back_visit(draft)
    return bool(work.awaits_lookup or (work.has_failed and outcomes.needs_confirmation(draft.table, work)))


def _take_next(draft: Draft) -> None:
    chosen = visits.choose(draft, "next")
    if chosen is None:
        raise Halt.named("NoTransition", f"no row of `next` in {draft.instance.state!r} matches")
    visits.take(draft, chosen, Trigger.NEXT)


def _catch(draft: Draft, failure: Failure, **detail: Value) -> bool:
    for key, caught in draft.node.catching(failure):
        if chosen := visits.choose(draft, "catch", key, error={"type": caught.type, "message": caught.message}):
            shown = caught.shown() | {"traceback": failure.traceback}
            visits.take(draft, chosen, Trigger.CATCH, error=shown, **detail)
            return True
    return False


def _join(draft: Draft, fan_out: FanOut) -> bool:
    """Keep the state's branches going until their join is met, or cannot be."""
    join = draft.progress.join or start.open_join(draft, fan_out)
    is_out_of_reach = join.is_hopeless and not (join.retry or draft.arrivals.has_more)
    if not isinstance(join.stage, Met) and is_out_of_reach and _miss(draft, join):
        return True
    if not isinstance(join.stage, Met):
        start.fill_slots(draft, join)
    if not isinstance(join.stage, Met):
        draft.progress.decide_again |= draft.arrivals.has_more
        draft.stop_at("await")
        return False
    orders.close(join, "close", ENGINE, f"the join of {draft.instance.id!r} was met without it")
    return _close(draft, join)


def _miss(draft: Draft, join: Join) -> bool:
    """Too many branches have failed. Returns whether that has moved the parent on."""
    first = tally.first_failed(draft, join)
    assert first.failure is not None
    if not isinstance(join.stage, OutOfReach) and _catch(draft, first.failure, branch=first.id):
        return True
    join.move("give up")
    if join.started < join.size or join.count(LIVE):
        return False
    # It left its `paused` alert to its branches, and so it shares their fate.
    may_abandon = draft.table.definition.watchdog.abandon_after != "never"
    if join.has_abandoned and join.has_too_many_cancelled and may_abandon:
        abandonment = Cancel(True, is_abandonment=True, actor=ENGINE, note="its branches were abandoned")
        cancel.request(draft, abandonment, undo=True)
        if draft.progress.is_cancelling:
            return True
    raise tally.blocked_by(draft, join, first)


def _close(draft: Draft, join: Join) -> bool:
    """Nothing but the deadline moves the parent on until its losers have ended and are undone."""
    have_ended = tally.have_ended(draft, join)
    if have_ended and not undo.is_owed(draft):
        draft.need_values()
        if fires := isinstance(join.stage, ClosingLosers):
            draft.record_attempt()
            tally.fire(draft, join)
        draft.progress.join = None
        if fires and draft.table.nodes[join.state].has_next:
            if draft.table.is_indexed:
                indexing.before_a_move(draft)
            _take_next(draft)
        return True
    if not outcome_comes_first(draft) and timers.take_earliest(draft):
        return True
    # Branches end first, since what they did is the newest. Then comes one undo after another.
    if not have_ended:
        start.fill_slots(draft, join)
        draft.stop_at("await")
    elif work := undo.next_work(draft):
        if work.failure:
            raise Halt(work.failure)
        draft.record_attempt()
        calls.begin_or_queue(draft, work)
    else:
        draft.progress.decide_again = True
        draft.stop_at("await")
    return False

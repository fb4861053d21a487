"""Taking every move that needs no step, until the instance must wait for something."""

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.machine import visits
from fsm_engine.machine.branches import joins, orders, start
from fsm_engine.machine.branches.tree import CANCELLED, LIVE, Join
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.events import timers
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, Failure, Halt
from fsm_engine.machine.lifecycle import ACTIVE, FINAL, Phase
from fsm_engine.machine.reader import NotLoaded
from fsm_engine.machine.steps import attempts, undo
from fsm_engine.machine.table import FanOut, Node, Table
from fsm_engine.machine.triggers import Resume, Slot
from fsm_engine.models import Trigger
from fsm_engine.values import Value

MOST_MOVES_IN_A_ROW = 1_000
# A move costs one, and more with a large context, since that is what its expressions work on.
_EFFORT_OF_ONE_DECISION = 1_200
_BYTES_PER_EFFORT = 10_000
_FEWEST_MOVES = 3


def advance(table: Table, draft: Draft, slot: Slot | None = None) -> None:
    """Whatever goes wrong here puts this one instance in `error`, and what was decided so far stands."""
    instance, progress = draft.instance, draft.progress
    instance.ready_at = instance.step = instance.lookup = None
    if instance.lease is None:
        instance.awaited_until = None
    progress.is_unfinished = progress.has_chores = False
    try:
        _move_on(table, draft, slot)
    except NotLoaded:
        raise
    except Exception as error:
        _refuse_unfit_result(draft, error)
        draft.fail(failure_from(error))
    if instance.step and not progress.work and _has_result_by_hand(draft):
        # The next step's arguments are otherwise worked out only when a worker begins it.
        try:
            attempts.first_work(table, draft)
        except (ExpressionError, Halt) as error:
            _refuse_unfit_result(draft, error)
    if not progress.is_unfinished:
        progress.as_of = None
        if draft.phase is not Phase.CHILDREN and draft.phase not in FINAL:
            draft.rest()


def _has_result_by_hand(draft: Draft) -> bool:
    return isinstance(draft.trigger, Resume) and draft.trigger.stand_in is not None


def _refuse_unfit_result(draft: Draft, error: Exception) -> None:
    """Once it was a checkpoint, nothing could correct it."""
    if _has_result_by_hand(draft) and isinstance(error, ExpressionError) and "steps" in error.reads:
        raise InvalidInput(f"the result does not fit what follows it: {error}") from None


def _move_on(table: Table, draft: Draft, slot: Slot | None) -> None:
    progress, moves, effort = draft.progress, 0, 0
    while draft.instance.lease is None and _one_move(table, draft, slot):
        if draft.phase not in ACTIVE:
            continue
        # The mailbox is finite, so taking an event cannot be part of an endless loop.
        took_event = draft.decision.records and draft.open_record.trigger is Trigger.EVENT
        progress.moves_in_a_row = 0 if took_event else progress.moves_in_a_row + 1
        if progress.moves_in_a_row > MOST_MOVES_IN_A_ROW:
            cause = f"{MOST_MOVES_IN_A_ROW:,} transitions in a row with no step or wait"
            raise Halt(Failure.named("TransitionLoop", cause))
        moves, effort = moves + 1, effort + 1 + sum(draft.instance.sizes.values()) // _BYTES_PER_EFFORT
        if effort > _EFFORT_OF_ONE_DECISION and moves >= _FEWEST_MOVES:
            progress.is_unfinished, progress.as_of = True, draft.as_of
            draft.move("queue")
            return


def failure_from(error: Exception) -> Failure:
    if isinstance(error, Halt):
        return error.failure
    return (
        Failure.named("ExpressionError", str(error)) if isinstance(error, ExpressionError) else Failure.of(error)
    )


def record_attempt(draft: Draft) -> None:
    """Give an attempt's end a record of its own, if no row was taken to carry it."""
    if draft.unrecorded:
        checkpoint = draft.unrecorded.get("checkpoint")
        if checkpoint is None:
            draft.record(Trigger.FAIL)
        else:
            draft.record(Trigger.UNDO if checkpoint["kind"] == "undo" else Trigger.CHECKPOINT)


def _one_move(table: Table, draft: Draft, slot: Slot | None) -> bool:
    """Whether there may be more to do. The order of the clauses is the order of precedence."""
    progress, node = draft.progress, table.nodes[draft.instance.state]
    work = progress.work
    failure = work.failure if work and not work.owes_lookup else None
    if draft.phase is Phase.UNDOING:
        _cancel(table, draft, slot)
        return False
    if draft.phase is Phase.HELD and failure and (progress.fan or not _catch_keys(node, failure)):
        raise Halt(failure)
    if draft.phase not in ACTIVE:
        return False
    if not progress.is_set_up:
        timers.set_up(table, draft)
    if progress.fan and progress.fan.is_closing:
        return _close(table, draft, progress.fan, slot)
    visits.check_context_size(table, draft.instance.sizes)
    if node.end:
        visits.finish(table, draft)
        return True
    timers.set_timers(table, draft)
    if not outcome_comes_first(table, draft) and timers.take_earliest(table, draft):
        return True
    if failure:
        if not _catch(table, draft, node, failure):
            raise Halt(failure)
        return True
    if node.run and not progress.is_done:
        attempts.begin_or_queue(table, draft, node.run, slot)
        return False
    if node.fan_out and not progress.is_done:
        return _join(table, draft, node.fan_out, slot)
    if node.has_next:
        _take_next(table, draft)
        return True
    record_attempt(draft)
    draft.move("wait")
    return False


def outcome_comes_first(table: Table, draft: Draft) -> bool:
    """No event or timer may carry the instance past a step whose outcome is still to be settled."""
    work = draft.progress.work
    return bool(work and work.failure and (work.owes_lookup or attempts.needs_confirmation(table, work)))


def _take_next(table: Table, draft: Draft) -> None:
    chosen = visits.choose(table, draft, "next")
    if chosen is None:
        raise Halt(Failure.named("NoTransition", f"no row of `next` in {draft.instance.state!r} matches"))
    visits.take(table, draft, chosen, Trigger.NEXT)


def _catch_keys(node: Node, failure: Failure) -> list[str]:
    """Most specific first."""
    keys = failure.lineage if failure.type == OUTCOME_UNKNOWN else [*failure.lineage, "any"]
    return [key for key in keys if key in node.catches]


def _catch(table: Table, draft: Draft, node: Node, failure: Failure, **detail: Value) -> bool:
    error = {"type": failure.type, "message": failure.message}
    for key in _catch_keys(node, failure):
        if chosen := visits.choose(table, draft, "catch", key, error=error):
            visits.take(
                table, draft, chosen, Trigger.CATCH, actor=None, note=None, error=failure.shown(), **detail
            )
            return True
    return False


def _join(table: Table, draft: Draft, fan_out: FanOut, slot: Slot | None) -> bool:
    """Keep the state's branches going until their join is met, or cannot be."""
    fan = draft.progress.fan or start.open_fan(table, draft, fan_out)
    if fan.met_at is None and fan.is_hopeless and not (fan.retry or draft.known.has_more_mail):
        first = joins.first_failed(draft, fan)
        node = table.nodes[fan.state]
        if not fan.is_uncaught and _catch(table, draft, node, joins.failure_of(first), branch=first.id):
            return True
        fan.is_uncaught = True
        if fan.started == fan.size and not fan.count(LIVE):
            if _is_abandoned(table, fan):
                draft.record(Trigger.CANCEL, actor=ENGINE, note="its branches were abandoned", undo=True)
                draft.progress.is_abandoned = True
                undo.accept_cancel(draft)
                return True
            raise joins.blocked_by(draft, fan, first)
    if fan.met_at is None:
        start.fill_slots(table, draft, fan)
    if fan.met_at is None:
        draft.progress.has_chores |= draft.known.has_more_mail
        _await(draft)
        return False
    orders.close(fan, ENGINE, f"the join of {draft.instance.id!r} was met without it")
    return _close(table, draft, fan, slot)


def _is_abandoned(table: Table, fan: Join) -> bool:
    """It left its `paused` alert to its branches, and so it shares their fate."""
    is_beyond_resuming = fan.size - fan.count(CANCELLED) < fan.needed
    return fan.has_abandoned and is_beyond_resuming and table.definition.watchdog.abandon_after != "never"


def _close(table: Table, draft: Draft, fan: Join, slot: Slot | None) -> bool:
    """Nothing but the deadline moves the parent on until its losers have ended and are undone."""
    have_ended = joins.have_ended(draft, fan)
    if have_ended and not undo.is_owed(draft):
        draft.need_values()
        if fan.met_at is not None:
            record_attempt(draft)
            joins.fire(table, draft, fan)
        draft.progress.fan = None
        if fan.met_at is not None and table.nodes[fan.state].has_next:
            _take_next(table, draft)
    elif outcome_comes_first(table, draft) or not timers.take_earliest(table, draft):
        _wind_down(table, draft, slot, have_ended)
        return False
    return True


def _cancel(table: Table, draft: Draft, slot: Slot | None) -> None:
    progress = draft.progress
    if progress.work and progress.work.kind == "undo":
        if progress.skips_undo:
            progress.work = None
        elif progress.work.failure:
            raise Halt(progress.work.failure)
    record_attempt(draft)
    undo.abandon_work(table, draft)
    if progress.fan and joins.have_ended(draft, progress.fan):
        progress.fan = None
    if progress.skips_undo:
        undo.forgive(draft, even_urgent=True)
    if progress.fan or undo.is_owed(draft):
        _wind_down(table, draft, slot, progress.fan is None)
    else:
        draft.move("all undone")


def _wind_down(table: Table, draft: Draft, slot: Slot | None, have_ended: bool) -> None:
    """Branches end first, since what they did is the newest. Then comes one undo after another."""
    progress = draft.progress
    if progress.fan and not have_ended:
        start.fill_slots(table, draft, progress.fan)
        _await(draft)
    elif work := undo.next_undo(table, draft):
        if work.failure:
            raise Halt(work.failure)
        record_attempt(draft)
        attempts.begin_or_queue(table, draft, attempts.policy_of(table, work), slot)
    else:
        progress.has_chores = True
        _await(draft)


def _await(draft: Draft) -> None:
    record_attempt(draft)
    draft.move("await")

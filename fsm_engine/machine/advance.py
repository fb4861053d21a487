"""Taking every move that needs no step, until the instance must wait for something."""

from fsm_engine.definition.expressions import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.machine import attempts, undo, visits, waiting
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, Failure, Halt
from fsm_engine.machine.lifecycle import ACTIVE, Phase
from fsm_engine.machine.snapshot import NotLoaded
from fsm_engine.machine.table import Node, Table
from fsm_engine.machine.triggers import Offer, Resume
from fsm_engine.models import Trigger

MOST_MOVES_IN_A_ROW = 1_000
# A move costs one, and more with a large context, since that is what its expressions work on.
_EFFORT_OF_ONE_DECISION = 1_200
_BYTES_PER_EFFORT = 10_000
_FEWEST_MOVES = 3


def advance(table: Table, draft: Draft, offer: Offer | None = None) -> None:
    """Whatever goes wrong here puts this one instance in `error`, and what was decided so far stands."""
    instance, progress = draft.instance, draft.progress
    instance.ready_at = instance.step = instance.lookup = None
    if instance.lease is None:
        instance.awaited_until = None
    progress.is_unfinished = False
    try:
        _move_on(table, draft, offer)
    except NotLoaded:
        raise
    except Exception as error:
        is_by_hand = isinstance(draft.cause, Resume) and draft.cause.stand_in
        if is_by_hand and isinstance(error, ExpressionError) and "steps" in error.reads:
            # Once it was a checkpoint, nothing could correct it.
            raise InvalidInput(f"the result does not fit what follows it: {error}") from None
        draft.fail(failure_from(error))
    if not progress.is_unfinished:
        progress.moves_in_a_row, progress.as_of = 0, None


def _move_on(table: Table, draft: Draft, offer: Offer | None) -> None:
    progress, moves, effort = draft.progress, 0, 0
    while draft.instance.lease is None and _one_move(table, draft, offer):
        if draft.phase not in ACTIVE:
            continue
        # The mailbox is finite, so taking an event cannot be part of an endless loop.
        progress.moves_in_a_row = 0 if draft.open_record.trigger is Trigger.EVENT else progress.moves_in_a_row + 1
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


def _one_move(table: Table, draft: Draft, offer: Offer | None) -> bool:
    """Whether there may be more to do. The order of the clauses is the order of precedence."""
    progress, node = draft.progress, table.nodes[draft.instance.state]
    work = progress.work
    failure = work.failure if work and not work.owes_lookup else None
    if draft.phase is Phase.UNDOING:
        _undo_next(table, draft, offer)
        return False
    if draft.phase is Phase.HELD and failure and not _catch_keys(node, failure):
        raise Halt(failure)
    if draft.phase not in ACTIVE:
        return False
    if not progress.is_set_up:
        waiting.set_up(table, draft)
    visits.check_context_size(table, draft.instance.sizes)
    if node.end:
        visits.finish(table, draft)
        return True
    waiting.set_timers(table, draft)
    if not outcome_comes_first(table, draft) and waiting.take_earliest(table, draft):
        return True
    if failure:
        _catch(table, draft, node, failure)
        return True
    if node.run and not progress.is_done:
        attempts.begin_or_queue(table, draft, node.run, offer)
        return False
    if node.has_next:
        _take_next(table, draft)
        return True
    record_attempt(draft)
    draft.move("wait")
    return False


def outcome_comes_first(table: Table, draft: Draft) -> bool:
    """No event or timer may carry the instance past a step whose outcome is still to be settled."""
    work = draft.progress.work
    return bool(work and work.failure and (work.owes_lookup or attempts.needs_a_word(table, work)))


def _take_next(table: Table, draft: Draft) -> None:
    chosen = visits.choose(table, draft, "next")
    if chosen is None:
        raise Halt(Failure.named("NoTransition", f"no row of `next` in {draft.instance.state!r} matches"))
    visits.take(table, draft, chosen, Trigger.NEXT)


def _catch_keys(node: Node, failure: Failure) -> list[str]:
    """Most specific first."""
    keys = failure.lineage if failure.type == OUTCOME_UNKNOWN else [*failure.lineage, "any"]
    return [key for key in keys if key in node.catches]


def _catch(table: Table, draft: Draft, node: Node, failure: Failure) -> None:
    error = {"type": failure.type, "message": failure.message}
    for key in _catch_keys(node, failure):
        if chosen := visits.choose(table, draft, "catch", key, error=error):
            return visits.take(table, draft, chosen, Trigger.CATCH, error=failure.shown())
    raise Halt(failure)


def _undo_next(table: Table, draft: Draft, offer: Offer | None) -> None:
    work = draft.progress.work
    if work and work.kind == "undo" and work.failure:
        raise Halt(work.failure)
    record_attempt(draft)
    if work := undo.next_undo(table, draft):
        attempts.begin_or_queue(table, draft, attempts.policy_of(table, work), offer)
    else:
        draft.move("all undone")

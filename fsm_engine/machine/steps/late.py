"""The outcome of an attempt that was given up. A success counts, wherever the instance is by now."""

from msgspec.structs import replace

from fsm_engine.machine.branches.tree import Order
from fsm_engine.machine.commands import pause
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import FAILED, FINAL
from fsm_engine.machine.steps import checkpoints, notices, undo
from fsm_engine.machine.steps.attempts import NOBODY, Checkpointed, Effect, GivenUp, Work
from fsm_engine.machine.table import Node
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.models import Trigger
from fsm_engine.values import Value


def hear(draft: Draft, token: str, outcome: Outcome) -> None:
    """An outcome is heard once: a repeat of it changes nothing."""
    instance = draft.instance
    attempt = next((each for each in draft.reader.given_up(instance.uid) if each.token == token), None)
    if attempt is None:
        return
    draft.decision.heard = token
    if attempt.holder_uid not in (instance.uid, NOBODY) and attempt.running_until:
        draft.decision.messages.append((attempt.holder_uid, Order("wake", draft.trigger.actor)))
    if outcome.ending is Ending.INTERRUPTED:
        return
    work = draft.progress.work
    if work and work.visit == attempt.visit and (work.kind == "undo") == (attempt.kind == "undo"):
        _in_its_visit(draft, work, attempt, outcome)
    else:
        is_repeat = attempt.kind == "undo" or draft.reader.provenance(instance.uid, attempt.visit) is not None
        after_its_work(draft, attempt, outcome, is_repeat=is_repeat)


def after_its_work(draft: Draft, attempt: GivenUp, outcome: Outcome, *, is_repeat: bool) -> None:
    """The work has its checkpoint already, which makes this a repeat, or its visit was left without one."""
    could_act = not is_repeat or (attempt.kind == "run" and not outcome.found_by_lookup)
    node = draft.table.nodes.get(attempt.state)
    if could_act and outcome.ending in (Ending.RETURNED, Ending.UNSTORABLE):
        count = _second_success if is_repeat else _first_success
        count(draft, attempt, outcome, node)
    elif could_act and node and node.run and outcome.effect(node.run) and undo.has_begun(draft, attempt.visit):
        notices.unaccounted(draft, attempt.instance_uid, attempt, Effect.IN_DOUBT)
    _record(draft, attempt, outcome)


def _in_its_visit(draft: Draft, work: Work, attempt: GivenUp, outcome: Outcome) -> None:
    if outcome.ending is Ending.UNSTORABLE:
        work.effect, work.is_forced = Effect.HAPPENED, False
        if work.kind != "lookup":
            work.move("fail late", failure=outcome.failure)
    if outcome.ending is not Ending.RETURNED:
        _record(draft, attempt, outcome)
        return
    # A repeat that was forced and has not begun never will.
    work.is_forced &= draft.instance.lease is not None
    checkpoints.store(draft, replace(work, attempt=attempt.attempt, began_at=attempt.began_at), outcome.result)
    checkpoints.account_for(draft, work)
    if work.doubts > 1:
        notices.repeat_in_doubt(draft, work)
    checkpoints.complete(draft, work, "succeed late")
    _record(draft, attempt, outcome)
    draft.show_life()
    if draft.phase in FAILED:
        draft.has_recovered = True
        pause.go_on(draft)


def _first_success(draft: Draft, attempt: GivenUp, outcome: Outcome, node: Node | None) -> None:
    why_too_late = _why_too_late(draft, attempt)
    if outcome.ending is Ending.RETURNED and draft.phase not in FINAL:
        work = Work("run", attempt.state, attempt.visit, Checkpointed(), attempt.key)
        work.attempt, work.began_at = attempt.attempt, attempt.began_at
        checkpoints.store(draft, work, outcome.result, attempt.step)
    if why_too_late:
        notices.late_success(draft, attempt, outcome, why_too_late)
    elif node and node.undo and not draft.progress.skips_undo:
        # The process went on as if it had failed, so someone must hear of it unless it is undone.
        undo.owe_anew(draft, attempt, Effect.HAPPENED)
        draft.decision.doubts_settled.append((draft.instance.uid, attempt.visit))
    else:
        undo.owe_anew(draft, attempt, Effect.NONE)
        if node and node.is_at_most_once and draft.progress.is_cancelling:
            notices.unaccounted(draft, draft.instance.uid, attempt, Effect.RECORDED)
        if node is None or node.has_stake:
            notices.late_success(draft, attempt, outcome, "after its instance had moved on")


def _second_success(draft: Draft, attempt: GivenUp, outcome: Outcome, node: Node | None) -> None:
    """Under the same key it is harmless, unless it comes too late."""
    first = draft.reader.provenance(attempt.instance_uid, attempt.visit)
    if why_too_late := _why_too_late(draft, attempt, is_repeat=True):
        notices.late_success(draft, attempt, outcome, why_too_late)
    # What a lookup found was this very attempt's doing.
    elif node and node.is_at_most_once and first and not first.by_lookup:
        by_hand = "after a result was given by hand, which may have meant this very attempt"
        notices.late_success(draft, attempt, outcome, by_hand if first.by_hand else "a second time")


def _why_too_late(draft: Draft, attempt: GivenUp, *, is_repeat: bool = False) -> str | None:
    """Why nothing can undo it any more."""
    if undo.has_begun(draft, attempt.visit):
        return "after its undo"
    if attempt.visit < draft.progress.settled_visit:
        return "after a `settle`"
    return "after its instance had ended" if draft.phase in FINAL and not is_repeat else None


def _record(draft: Draft, attempt: GivenUp, outcome: Outcome) -> None:
    if draft.phase not in FINAL:
        facts: Value = {"error": outcome.failure.shown()} if outcome.failure else {"result": outcome.result}
        draft.record(Trigger.LATE, step=attempt.step, attempt=attempt.attempt, **facts)

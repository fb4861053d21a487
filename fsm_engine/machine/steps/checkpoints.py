"""Storing a success: the checkpoint, the result in `steps`, and the undo that is then owed."""

from msgspec.structs import replace

from fsm_engine.machine.decision import Finished
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.steps import notices, undo
from fsm_engine.machine.steps.attempts import Checkpointed, Effect, Work
from fsm_engine.machine.triggers import Outcome
from fsm_engine.values import Value, encode, size_in


def succeed(draft: Draft, work: Work, outcome: Outcome) -> None:
    if outcome.found_by_lookup:
        draft.unrecorded["found_by_lookup"] = True
        draft.unrecorded |= {"attempts_in_doubt": work.doubts} if work.doubts > 1 else {}
    complete(draft, work, "succeed")
    if work.kind == "lookup" and work.origin:
        draft.unrecorded["result"] = outcome.result
        undo.after_lookup(draft, work, outcome)
    else:
        store(draft, work, outcome.result)
        account_for(draft, work)


def complete(draft: Draft, work: Work, move: str) -> None:
    work.move(move)
    if work is draft.progress.undo and isinstance(work.stage, Checkpointed):
        draft.progress.undo = None


def store(draft: Draft, work: Work, result: Value, step: str | None = None) -> None:
    """The next record carries it."""
    instance, state, text = draft.instance, work.state, encode(result)
    work = replace(work, kind="run") if work.kind == "lookup" else work
    step = step or draft.policy(work).step
    finished = Finished(work, step, result, text, draft.now, instance.version + 1)
    draft.decision.checkpoints.append(finished)
    draft.unrecorded["step"] = step
    draft.unrecorded["checkpoint"] = {"visit": abs(work.visit), "kind": work.kind}
    if work.kind == "undo":
        return
    if instance.is_bare:
        draft.need_values()
    steps = instance.steps.copy()
    if state in steps:
        latest = work.visit != draft.progress.visit and draft.reader.provenance(instance.uid, state)
        if latest and latest.visit > work.visit:
            return
        # They are in the order of their checkpoints, as when they are read back.
        del steps[state]
        finished.supersedes = True
    draft.changed("steps", {"steps": draft.size_of_steps_with(state, size_in(text))})
    finished.read_as, steps[state], instance.steps = state, result, steps


def account_for(draft: Draft, work: Work) -> None:
    """A step that has just been checkpointed is no longer in doubt, and is owed its undo."""
    if work.kind == "undo":
        return
    node = draft.table.nodes[work.state]
    if node.undo and not draft.progress.skips_undo:
        undo.owe(draft, work, Effect.RECORDED)
    elif node.is_at_most_once:
        notices.not_undone_if_cancelled(draft, work)
    # A forced repeat says nothing about the attempt before it.
    if (work.effect or work.kind == "lookup") and node.has_stake and not work.is_forced and work.doubts < 2:
        draft.decision.doubts_settled.append((draft.instance.uid, work.visit))

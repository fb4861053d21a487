"""What is owed an undo, and paying it back newest first."""

from fsm_engine.machine.draft import Draft
from fsm_engine.machine.snapshot import NotLoaded, OwedUndo, Work
from fsm_engine.machine.table import Table
from fsm_engine.values import Value


def owe(draft: Draft, work: Work, result: Value, *, is_checkpointed: bool) -> None:
    draft.decision.undos_added.append(
        OwedUndo(work.visit, work.state, work.key, work.args, result, is_checkpointed)
    )
    draft.progress.undos_owed += 1


def abandon_work(table: Table, draft: Draft) -> None:
    """The visit ends with no checkpoint, though its step may have had an effect."""
    work, draft.progress.work = draft.progress.work, None
    if work is None or not (work.happened or work.in_doubt):
        return
    node = table.nodes[work.state]
    is_owed = node.undo is not None and (work.happened or node.undoes_in_doubt)
    if is_owed:
        owe(draft, work, None, is_checkpointed=False)
    if work.happened:
        return
    doubt = {"state": work.state, "visit": work.visit, "idempotency_key": work.key}
    draft.open_record.detail["left_in_doubt"] = doubt
    if is_owed:
        draft.progress.doubts_owed = [*draft.progress.doubts_owed, doubt]
    elif node.undo or (node.run and node.run.at_most_once):
        draft.decision.doubts.append(doubt)


def forgive(draft: Draft) -> None:
    """Nothing done so far will be undone."""
    decision = draft.decision
    if draft.progress.undos_owed > len(decision.undos_added):
        decision.undos_gone_from = 0
    decision.undos_added.clear()
    decision.doubts += draft.progress.doubts_owed
    draft.progress.doubts_owed = []
    draft.progress.undos_owed = 0


def accept_cancel(draft: Draft, *, skips_undo: bool = False) -> None:
    draft.move("cancel")
    draft.progress.is_cancelling = True
    draft.progress.skips_undo = skips_undo


def next_undo(table: Table, draft: Draft) -> Work | None:
    """The undo to work on, or None when all are done."""
    progress = draft.progress
    if progress.work and progress.work.kind == "undo":
        return progress.work
    abandon_work(table, draft)
    if progress.skips_undo:
        forgive(draft)
    if not progress.undos_owed:
        return None
    owed = draft.decision.undos_added.pop() if draft.decision.undos_added else _newest_stored(draft)
    progress.undos_owed -= 1
    progress.doubts_owed = [doubt for doubt in progress.doubts_owed if doubt["visit"] != owed.visit]
    progress.not_before = draft.now
    progress.work = Work("undo", owed.state, owed.visit, f"{owed.key}-undo", owed.args, owed.result)
    return progress.work


def _newest_stored(draft: Draft) -> OwedUndo:
    owed, draft.instance.newest_undo = draft.instance.newest_undo, None
    if owed is None:
        raise NotLoaded("newest_undo")
    draft.decision.undos_gone_from = owed.visit
    return owed

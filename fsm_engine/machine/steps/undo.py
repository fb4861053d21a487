"""What is owed an undo, and paying it back newest first.

A branch that completes hands its debts to its parent. Those of one that completed too late are urgent: the
parent pays them before it moves on, cancelled or not.
"""

from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import Report
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.instance import Borrowed, OwedUndo, Work
from fsm_engine.machine.reader import Stored
from fsm_engine.machine.table import Table
from fsm_engine.values import Value


def owe(draft: Draft, work: Work, result: Value, *, is_checkpointed: bool) -> None:
    draft.decision.undos_added.append(
        OwedUndo(work.visit, work.state, work.key, work.args, result, is_checkpointed)
    )
    draft.progress.undos_owed += 1


def adopt(draft: Draft, branch: int, report: Report, *, is_urgent: bool) -> None:
    if report.undos:
        progress = draft.progress
        draft.decision.undos_adopted[branch] = is_urgent
        progress.undos_owed += report.undos
        progress.undos_urgent += report.undos * is_urgent
        doubts = [{"origin": branch, **doubt, "is_urgent": is_urgent} for doubt in report.doubts]
        progress.doubts_owed = [*progress.doubts_owed, *doubts]


def abandon_work(table: Table, draft: Draft) -> None:
    """The visit ends with no checkpoint, though its step may have had an effect. An undo is never abandoned."""
    work = draft.progress.work
    if work is None or work.kind == "undo":
        return
    draft.progress.work = None
    if not (work.happened or work.in_doubt):
        return
    node = table.nodes[work.state]
    is_owed = node.undo is not None and (work.happened or node.undoes_in_doubt)
    if is_owed:
        owe(draft, work, None, is_checkpointed=False)
    if work.happened:
        return
    doubt = {"state": work.state, "visit": work.visit, "idempotency_key": work.key}
    draft.open_record.detail["left_in_doubt"] = doubt
    doubt = {**doubt, "process": table.process}
    if is_owed:
        draft.progress.doubts_owed = [*draft.progress.doubts_owed, doubt]
    elif node.undo or (node.run and node.run.at_most_once):
        draft.decision.doubts.append(doubt)


def forgive(draft: Draft, *, even_urgent: bool = False) -> None:
    """Nothing done so far will be undone."""
    decision, progress = draft.decision, draft.progress
    if even_urgent:
        progress.undos_urgent = 0
    if progress.undos_owed > len(decision.undos_added) + progress.undos_urgent:
        decision.undos_forgiven = "not urgent" if progress.undos_urgent else "all"
    decision.undos_added.clear()
    staying = [doubt for doubt in progress.doubts_owed if doubt.get("is_urgent") and not even_urgent]
    decision.doubts += [doubt for doubt in progress.doubts_owed if doubt not in staying]
    progress.doubts_owed, progress.undos_owed = staying, progress.undos_urgent


def accept_cancel(draft: Draft, *, skips_undo: bool = False) -> None:
    draft.move("cancel")
    progress = draft.progress
    progress.is_cancelling, progress.skips_undo, progress.holds, progress.error = True, skips_undo, [], None
    if progress.fan:
        progress.fan.is_blocking = False
        orders.dismiss(draft, f"{draft.instance.id!r} was cancelled", undo=not skips_undo)


def is_owed(draft: Draft) -> bool:
    """Whether an undo is to be run now."""
    progress = draft.progress
    return bool(progress.work or (progress.undos_owed if progress.is_cancelling else progress.undos_urgent))


def next_undo(table: Table, draft: Draft) -> Work | None:
    """None if those that were just adopted must be written first."""
    progress, decision = draft.progress, draft.decision
    if progress.work:
        return progress.work
    if decision.undos_adopted:
        return None
    if progress.is_cancelling and decision.undos_added:
        owed = decision.undos_added.pop()
    else:
        owed = draft.read(Stored.newest_undo, draft.instance.uid, not progress.is_cancelling)
        decision.undo_paid = owed.seq
    progress.undos_owed -= 1
    progress.undos_urgent -= owed.is_urgent
    progress.doubts_owed = [
        doubt
        for doubt in progress.doubts_owed
        if (doubt.get("origin"), doubt["visit"]) != (owed.origin, owed.visit)
    ]
    progress.not_before = draft.now
    progress.work = Work("undo", owed.state, owed.visit, f"{owed.key}-undo", owed.args, owed.result)
    if owed.origin is not None:
        _borrow(draft, progress.work, owed.origin)
    return progress.work


def _borrow(draft: Draft, work: Work, origin: int) -> None:
    id, table = draft.read(Stored.origin, origin)
    policy = table.nodes[work.state].undo
    assert policy is not None
    retry = policy.retry.model_dump()
    work.borrowed = Borrowed(origin, id, table.process, policy.step, retry, policy.timeout, policy.pool)
    # The branch's own number for the visit may already be that of a checkpoint here.
    work.visit = draft.progress.visit = draft.progress.visit + 1

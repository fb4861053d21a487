"""What a cancel needs of a progress that cannot be read, worked out from the rows that it had counted."""

from fsm_engine.machine.branches.join import Join, Waiting
from fsm_engine.machine.branches.tree import UNFINISHED
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.steps.attempts import Effect


def salvage(draft: Draft) -> None:
    """Without this, a cancel would run no undo, and leave the branches running."""
    instance, progress = draft.instance, draft.progress
    debts = draft.reader.debts([instance.uid])
    progress.undos_owed, progress.undos_urgent = len(debts), sum(debt.status == "urgent" for debt in debts)
    progress.owes_doubts = any(debt.effect is not Effect.RECORDED for debt in debts)
    visit, counts = draft.reader.latest_branches(instance.uid)
    if not progress.join and counts.keys() & UNFINISHED:
        size = sum(counts.values())
        progress.join = Join(instance.state, visit, Waiting(), size, size, size, "", started=size, counts=counts)

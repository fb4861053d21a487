"""Passing orders down to the branches, a bounded number to a decision."""

from collections.abc import Collection

from msgspec.structs import replace

from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import STUCK, UNFINISHED, BranchRow, BranchStatus, Order
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Failure

_MESSAGES_PER_DECISION = 500


def give(draft: Draft, order: Order) -> None:
    join = draft.progress.join
    if join and not join.is_closing and join.count(*UNFINISHED):
        join.orders = [*join.orders, order]


def close(join: Join, move: str, actor: str, why: str) -> None:
    """Start no more branches, and cancel those that are unfinished."""
    if not join.is_closing:
        join.retry, join.orders = None, [Order("cancel", actor, why)] if join.count(*UNFINISHED) else []
    join.move(move)


def dismiss(draft: Draft, why: str, *, undo: bool = True) -> None:
    """The parent has no more use for its branches, or for their result."""
    progress = draft.progress
    if join := progress.join:
        if progress.error and not join.is_closing:
            # What they report from now on does not mend this error.
            progress.error = replace(progress.error, branch=None)
        close(join, "dismiss", draft.open_record.actor, why)
        if not undo:
            # Also those that were being cancelled already, and may be stuck on an undo.
            order = Order("cancel", draft.open_record.actor, why, undo=False)
            join.orders, join.retry = [order], order if join.count(STUCK) else None


def pass_down(draft: Draft) -> None:
    join, messages = draft.progress.join, draft.decision.messages
    while join and join.orders and len(messages) < _MESSAGES_PER_DECISION:
        order, *later = join.orders
        page, last = branch_rows(draft, join, UNFINISHED, order.after, _MESSAGES_PER_DECISION)
        messages += [(row.uid, replace(order, after=-1)) for row in page]
        join.orders = later if last is None else [replace(order, after=last), *later]


def branch_rows(
    draft: Draft, join: Join, statuses: Collection[BranchStatus], after: int, most: int
) -> tuple[list[BranchRow], int | None]:
    """A page of them, as this decision has left them, and the position to go on from if there may be more."""
    stored = draft.reader.branch_rows(draft.instance.uid, join.visit, tuple(statuses), after, most)
    known = {row.position: row for row in stored}
    last = stored[-1].position if len(stored) == most else None
    for (visit, position), row in draft.decision.branch_rows.items():
        if visit == join.visit and position > after and (last is None or position <= last):
            known[position] = row
    page = [row for _, row in sorted(known.items()) if row.status in statuses]
    return (page[:most], page[most - 1].position) if len(page) > most else (page, last)


def restate(
    draft: Draft, join: Join, row: BranchRow, status: BranchStatus, failure: Failure | None = None
) -> BranchRow:
    changed = BranchRow(row.position, row.uid, row.id, status, failure)
    join.add(row.status, -1)
    join.add(status, 1)
    draft.decision.branch_rows[join.visit, row.position] = changed
    if join.first_failed and join.first_failed.position == row.position:
        join.first_failed = None
        join.move("try again")
    return changed

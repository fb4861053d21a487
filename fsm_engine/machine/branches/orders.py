"""Passing orders down to the branches, a bounded number to a decision."""

from collections.abc import Collection
from dataclasses import replace

from fsm_engine.machine.branches.tree import STUCK, UNFINISHED, BranchRow, BranchStatus, Join, Order
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.reader import Stored

_LETTERS_PER_DECISION = 500


def give(draft: Draft, order: Order) -> None:
    fan = draft.progress.fan
    if fan and not fan.is_closing and fan.count(*UNFINISHED):
        fan.orders = [*fan.orders, order]


def close(fan: Join, actor: str, why: str) -> None:
    """Start no more branches, and cancel those that are unfinished."""
    if not fan.is_closing:
        fan.is_closing, fan.is_blocking, fan.retry = True, False, None
        fan.orders = [Order("cancel", actor, why)] if fan.count(*UNFINISHED) else []


def dismiss(draft: Draft, why: str, *, undo: bool = True) -> None:
    """The parent has no more use for its branches, or for their result."""
    if fan := draft.progress.fan:
        fan.met_at = None
        close(fan, draft.open_record.actor, why)
        if not undo:
            # Also those that were being cancelled already, and may be stuck on an undo.
            order = Order("cancel", draft.open_record.actor, why, undo=False)
            fan.orders, fan.retry = [order], order if fan.count(STUCK) else None


def pass_down(draft: Draft) -> None:
    fan, letters = draft.progress.fan, draft.decision.letters
    while fan and fan.orders and len(letters) < _LETTERS_PER_DECISION:
        order, *later = fan.orders
        page, last = members(draft, fan, UNFINISHED, order.after, _LETTERS_PER_DECISION)
        letters += [(member.uid, replace(order, after=-1)) for member in page]
        fan.orders = later if last is None else [replace(order, after=last), *later]


def members(
    draft: Draft, fan: Join, standings: Collection[BranchStatus], after: int, most: int
) -> tuple[list[BranchRow], int | None]:
    """A page of them, as this decision has left them, and the position to go on from if there may be more."""
    stored = draft.read(Stored.members, draft.instance.uid, fan.visit, tuple(standings), after, most)
    known = {member.position: member for member in stored}
    last = stored[-1].position if len(stored) == most else None
    for (visit, position), member in draft.decision.members.items():
        if visit == fan.visit and position > after and (last is None or position <= last):
            known[position] = member
    page = [member for _, member in sorted(known.items()) if member.standing in standings]
    return (page[:most], page[most - 1].position) if len(page) > most else (page, last)


def restate(
    draft: Draft, fan: Join, member: BranchRow, standing: BranchStatus, failure: Failure | None = None
) -> BranchRow:
    changed = BranchRow(member.position, member.uid, member.id, standing, failure)
    counts = {**fan.counts, member.standing: fan.count(member.standing) - 1}
    counts[standing] = counts.get(standing, 0) + 1
    fan.counts = {each: count for each, count in counts.items() if count}
    draft.decision.members[fan.visit, member.position] = changed
    if fan.first_failed and fan.first_failed.position == member.position:
        fan.first_failed, fan.is_uncaught = None, False
    return changed

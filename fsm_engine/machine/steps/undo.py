"""What is owed an undo, and paying it back newest first.

A visit in doubt is a debt too, if it has a lookup to ask or an undo that runs `even_if_failed`. A debt is dropped
silently only if its visit got its result. A branch that completes hands its debts to its parent. Those of one that
completed too late are urgent: the parent pays them before it moves on, cancelled or not.
"""

from msgspec.structs import replace

from fsm_engine.machine.branches.tree import Report
from fsm_engine.machine.decision import Debt
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.steps import notices
from fsm_engine.machine.steps.attempts import Effect, GivenUp, Origin, Queued, Work
from fsm_engine.machine.triggers import Outcome


def owe(draft: Draft, visit: notices.Visit, effect: Effect) -> None:
    draft.decision.debts_added.append(Debt(draft.instance.uid, visit.visit, visit.state, visit.key, effect))
    draft.progress.undos_owed += 1
    draft.progress.owes_doubts |= effect is not Effect.RECORDED


def owe_anew(draft: Draft, attempt: GivenUp, effect: Effect) -> None:
    """Replace the debt of a visit that was left in doubt, and did happen. With `Effect.NONE`, only remove it."""
    debt = draft.reader.debt(attempt.instance_uid, attempt.visit)
    if debt:
        draft.decision.debts_removed.append(debt.seq)
    if debt and debt.status == "paid":
        # Its undo is next, and has not begun.
        draft.decision.debts_added.append(replace(debt, effect=effect))
        return
    draft.progress.undos_owed -= debt is not None
    if effect:
        owe(draft, attempt, effect)


def has_begun(draft: Draft, visit: int) -> bool:
    """Whether the undo of one of its own visits may have been called."""
    undo, debt = draft.progress.undo, draft.reader.debt(draft.instance.uid, visit)
    is_only_queued = undo is not None and undo.visit == visit and not undo.began_at
    return debt is not None and debt.status == "paid" and not is_only_queued


def adopt(draft: Draft, branch: int, report: Report, *, is_urgent: bool) -> None:
    if report.undos or report.has_overdue:
        progress = draft.progress
        draft.decision.adopted[branch] = is_urgent
        progress.undos_owed += report.undos
        progress.undos_urgent += report.undos * is_urgent
        progress.owes_doubts |= report.owes_doubts
        progress.overdue_until = draft.now if report.has_overdue else progress.overdue_until


def leave_visit(draft: Draft) -> None:
    """The visit ends. If it has no checkpoint, its step may have had an effect all the same."""
    progress = draft.progress
    work, progress.step = progress.step, None
    if work is None or work.is_done or work.effect is Effect.NONE:
        return
    node, is_in_doubt = draft.table.nodes[work.state], work.effect is Effect.IN_DOUBT
    if is_in_doubt:
        draft.annotate(left_in_doubt={"state": work.state, "visit": work.visit, "idempotency_key": work.key})
    is_undone_anyway = node.undoes_in_doubt if is_in_doubt else node.undo is not None
    can_ask = is_in_doubt and draft.policy(work).lookup is not None
    if is_undone_anyway or (can_ask and (node.has_stake or progress.is_cancelling)):
        owe(draft, work, work.effect)
    if not (is_undone_anyway or (can_ask and progress.is_cancelling)):
        notices.unaccounted(draft, draft.instance.uid, work, work.effect)


def forgive(draft: Draft, *, even_urgent: bool = False) -> None:
    """Nothing done so far will be undone."""
    decision, progress = draft.decision, draft.progress
    added = [debt for debt in decision.debts_added if debt.status != "paid"]
    if progress.owes_doubts:
        doubts = [debt for debt in added if debt.effect is not Effect.RECORDED]
        for debt in draft.reader.debts([draft.instance.uid, *decision.adopted], only_doubtful=True):
            is_urgent = decision.adopted.get(debt.holder, debt.status == "urgent")
            if debt.seq not in decision.debts_removed and (even_urgent or not is_urgent):
                doubts.append(debt)
        for debt in doubts:
            notices.unaccounted(draft, debt.origin, debt, debt.effect)
    if even_urgent:
        progress.undos_urgent = 0
    if progress.undos_owed > len(added) + progress.undos_urgent:
        decision.debts_forgiven = "not urgent" if progress.undos_urgent else "all"
    decision.debts_added = [debt for debt in decision.debts_added if debt.status == "paid"]
    progress.undos_owed = progress.undos_urgent
    progress.owes_doubts &= progress.undos_urgent > 0


def drop_work(draft: Draft) -> None:
    """The undo or the lookup that was under way is not wanted any more."""
    if work := draft.progress.undo:
        draft.progress.undo = None
        debt = _asked_about(draft, work) if work.kind == "lookup" else draft.reader.debt(*draft.visit_of(work))
        if debt and debt.effect is not Effect.RECORDED:
            notices.unaccounted(draft, debt.origin, debt, debt.effect)


def is_owed(draft: Draft) -> bool:
    """Whether an undo is to be run now."""
    progress = draft.progress
    return bool(progress.undo or (progress.undos_owed if progress.is_cancelling else progress.undos_urgent))


def next_work(draft: Draft) -> Work | None:
    """None if what this decision has done to the debts must be written first."""
    progress, decision = draft.progress, draft.decision
    if progress.undo:
        return progress.undo
    added = [debt for debt in decision.debts_added if debt.status != "paid"]
    if decision.adopted or (decision.debts_removed and not added):
        return None
    if progress.is_cancelling and added:
        debt = added[-1]
        decision.debts_added.remove(debt)
    else:
        debt = draft.reader.newest_debt(draft.instance.uid, not progress.is_cancelling)
        decision.debts_removed.append(debt.seq)
    progress.undos_owed -= 1
    progress.undos_urgent -= debt.status == "urgent"
    work = Work("lookup", debt.state, debt.visit, Queued(draft.now), debt.key)
    if debt.origin != draft.instance.uid:
        work.origin = Origin(debt.origin, draft.reader.relative(debt.origin)[0].id, debt.visit)
        progress.visit += 1
        work.visit = -progress.visit
        decision.arguments[work.visit] = draft.reader.arguments(debt.origin, debt.visit)
    node = draft.table_for(work).nodes.get(debt.state)
    if debt.effect is Effect.IN_DOUBT and node and node.lookup:
        progress.undo = work
    else:
        _pay(draft, work, debt)
    return progress.undo


def after_lookup(draft: Draft, work: Work, found: Outcome | None = None) -> None:
    """A cancel has asked about a visit in doubt, and has no checkpoint to store."""
    debt, draft.progress.undo = _asked_about(draft, work), None
    if found:
        debt = replace(debt, effect=Effect.RECORDED, result=found.result)
    if debt.effect is not Effect.IN_DOUBT:
        draft.decision.doubts_settled.append((debt.origin, debt.visit))
    if draft.progress.skips_undo:
        notices.unaccounted(draft, debt.origin, debt, debt.effect)
    else:
        _pay(draft, work, debt)


def _asked_about(draft: Draft, lookup: Work) -> Debt:
    return Debt(*draft.visit_of(lookup), lookup.state, lookup.key, max(lookup.effect, Effect.IN_DOUBT))


def _pay(draft: Draft, work: Work, debt: Debt) -> None:
    """Take up its undo, or raise an alert if it gets none."""
    node, is_in_doubt = draft.table_for(work).nodes.get(debt.state), debt.effect is Effect.IN_DOUBT
    if not (node and node.undo) or (is_in_doubt and not node.undoes_in_doubt):
        notices.unaccounted(draft, debt.origin, debt, debt.effect)
        return
    for attempt in draft.unheard(debt.origin) if is_in_doubt else ():
        if (attempt.kind, attempt.visit) == ("run", debt.visit) and attempt.running_until is None:
            # Its worker may only be frozen, and may then act after the undo.
            notices.overdue_for_too_long(draft, attempt)
    draft.decision.debts_added.append(replace(debt, status="paid"))
    key, origin = f"{debt.key}-undo", work.origin and replace(work.origin, step=node.undo.step)
    draft.progress.undo = Work("undo", debt.state, work.visit, Queued(draft.now), key, origin=origin)

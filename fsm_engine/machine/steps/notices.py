"""The alerts about effects. Each is raised in the commit that causes it, so no crash or clean-up can lose it."""

from fsm_engine.clock import show_moment
from fsm_engine.machine.commands.cancel_stages import STAGES, Pending
from fsm_engine.machine.decision import Debt
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Notice
from fsm_engine.machine.steps.attempts import Effect, GivenUp, Work
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Outcome
from fsm_engine.models import AlertKind
from fsm_engine.support.text import storable

WITH_RESULT = ", with the result "
_LONGEST_RESULT = 4_000

Visit = Work | GivenUp | Debt


def unaccounted(draft: Draft, uid: int, visit: Visit, effect: Effect, message: str = "") -> None:
    """Nothing will undo a visit of the instance `uid`, which may or may not have had its effect."""
    draft.decision.notices += _if_at_stake(draft.table_at(uid), uid, visit, effect, message)


def _if_at_stake(table: Table, uid: int, visit: Visit, effect: Effect, message: str = "") -> list[Notice]:
    node = table.nodes.get(visit.state)
    if node and not node.has_stake:
        return []
    step = node.run.step if node and node.run else "its step"
    kind = AlertKind.UNKNOWN_OUTCOME if effect is Effect.IN_DOUBT else AlertKind.NOT_UNDONE
    fact = "may have happened" if effect is Effect.IN_DOUBT else "happened"
    message = message or f"{step} {fact} under the key {visit.key!r}, and nothing undid it"
    return [Notice(kind, uid, visit.visit, table.process, visit.state, message)]


def overdue_for_too_long(draft: Draft, attempt: GivenUp) -> None:
    when = show_moment(attempt.began_at)
    message = f"{attempt.step} was called at {when} under the key {attempt.key!r}, and may still be running"
    unaccounted(draft, attempt.instance_uid, attempt, Effect.IN_DOUBT, message)


def repeat_in_doubt(draft: Draft, work: Work) -> None:
    message = f"{draft.policy(work).step} may have happened twice under the key {work.key!r}"
    unaccounted(draft, draft.instance.uid, work, Effect.IN_DOUBT, message)


def irreversible(draft: Draft, work: Work) -> list[Notice]:
    """The alert for a cancel that did not know of this step, if it is `at_most_once` and has no undo."""
    node = draft.table.nodes.get(work.state) if work.kind == "run" else None
    is_irreversible = node and node.is_at_most_once and not node.undo
    return _if_at_stake(draft.table, draft.instance.uid, work, Effect.RECORDED) if is_irreversible else []


def not_undone_if_cancelled(draft: Draft, work: Work) -> None:
    """A step that nothing will undo has finished. Only its ancestors know whether a cancel is on its way."""
    link = None if draft.progress.is_cancelling else draft.instance.link
    for notice in _if_at_stake(draft.table, draft.instance.uid, work, Effect.RECORDED):
        raise_if_cancelled(draft, notice)
        draft.decision.messages += [(ancestor, notice) for ancestor in (link.ancestors if link else ())]


def raise_if_cancelled(draft: Draft, notice: Notice) -> None:
    progress = draft.progress
    if progress.is_cancelling or (progress.join and progress.join.is_closing):
        draft.decision.notices.append(notice)
    elif isinstance(progress.cancel, Pending):
        progress.cancel = STAGES.after(progress.cancel, "defer", notices=(*progress.cancel.notices, notice))


def late_success(draft: Draft, attempt: GivenUp, outcome: Outcome, when: str) -> None:
    """It takes the place of the visit's `unknown_outcome`."""
    result = ", with a result that cannot be stored" if outcome.failure else f"{WITH_RESULT}{outcome.result!r}"
    if draft.progress.erased_at is not None:
        result = ", and its result is not kept, since the instance has been erased"
    message = f"{attempt.step} succeeded {when}, under the key {attempt.key!r}{result}"
    uid, text = attempt.instance_uid, storable(message, _LONGEST_RESULT)
    draft.decision.doubts_settled.append((uid, attempt.visit))
    draft.decision.notices.append(
        Notice(AlertKind.LATE_SUCCESS, uid, attempt.version, draft.table.process, attempt.state, text)
    )

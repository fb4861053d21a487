"""The alerts about effects. Each is raised in the commit that causes it, so no crash or clean-up can lose it."""

from typing import Protocol

from fsm_engine.machine.commands.cancel_stages import STAGES, Pending
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Notice
from fsm_engine.machine.steps.attempts import Effect, GivenUp, Work
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Outcome
from fsm_engine.models import AlertKind
from fsm_engine.support.text import storable

WITH_RESULT = ", with the result "
_LONGEST_RESULT = 4_000


class Visit(Protocol):
    @property
    def state(self) -> str: ...
    @property
    def visit(self) -> int: ...
    @property
    def key(self) -> str: ...


def unaccounted(table: Table, draft: Draft, uid: int, visit: Visit, effect: Effect) -> None:
    """Nothing will undo a visit of the instance `uid`, which may or may not have had its effect."""
    draft.decision.notices += _if_at_stake(draft.table_at(table, uid), uid, visit, effect)


def _if_at_stake(table: Table, uid: int, visit: Visit, effect: Effect) -> list[Notice]:
    node = table.nodes.get(visit.state)
    if node and not node.has_stake:
        return []
    step = node.run.step if node and node.run else "its step"
    if effect is Effect.IN_DOUBT:
        kind, fact = AlertKind.UNKNOWN_OUTCOME, f"may have happened under the key {visit.key!r}"
    else:
        kind, fact = AlertKind.NOT_UNDONE, f"happened under the key {visit.key!r}"
    return [Notice(kind, uid, visit.visit, table.process, visit.state, f"{step} {fact}, and nothing undid it")]


def overdue_for_too_long(table: Table, draft: Draft, attempt: GivenUp) -> None:
    owner = draft.table_at(table, attempt.instance_uid)
    for notice in _if_at_stake(owner, attempt.instance_uid, attempt, Effect.IN_DOUBT):
        notice.message = f"{attempt.step} was given up under the key {attempt.key!r}, and may still be running"
        draft.decision.notices.append(notice)


def not_undone_if_cancelled(table: Table, draft: Draft, work: Work) -> None:
    """A step that cannot be undone has finished. Whoever cancelled the instance did not know of it."""
    raised, cancel = _if_at_stake(table, draft.instance.uid, work, Effect.RECORDED), draft.progress.cancel
    if draft.progress.is_cancelling or _is_cancelled_from_above(draft):
        draft.decision.notices += raised
    elif isinstance(cancel, Pending):
        draft.progress.cancel = STAGES.after(cancel, "defer", notices=(*cancel.notices, *raised))


def _is_cancelled_from_above(draft: Draft) -> bool:
    """Its ancestors may have accepted a cancel that has yet to reach it."""
    ancestors = draft.instance.link.ancestors if draft.instance.link else ()
    joins = (draft.reader.relative(uid)[0].progress.join for uid in ancestors)
    return any(join and join.is_closing for join in joins)


def late_success(table: Table, draft: Draft, attempt: GivenUp, outcome: Outcome, when: str) -> None:
    """It takes the place of the visit's `unknown_outcome`."""
    result = ", with a result that cannot be stored" if outcome.failure else f"{WITH_RESULT}{outcome.result!r}"
    message = f"{attempt.step} succeeded {when}, under the key {attempt.key!r}{result}"
    uid, text = attempt.instance_uid, storable(message, _LONGEST_RESULT)
    draft.decision.doubts_settled.append((uid, attempt.visit))
    draft.decision.notices.append(
        Notice(AlertKind.LATE_SUCCESS, uid, attempt.version, table.process, attempt.state, text)
    )

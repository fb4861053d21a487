"""Attempts that were given up, but are known to be running: who waits for them, and for how long."""

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.steps import notices
from fsm_engine.machine.steps.attempts import NOBODY, GivenUp, HeldBack, Work
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.models import Trigger

LONGEST_WAIT = 600 * SECOND


def remember(draft: Draft, work: Work, policy: Policy, token: str, running_until: Micros | None) -> GivenUp:
    instance, released_at = draft.instance, draft.now + LONGEST_WAIT
    return GivenUp(
        token=token,
        instance_uid=instance.uid,
        holder_uid=instance.uid,
        kind=work.kind,
        state=work.state,
        visit=work.visit,
        step=policy.step,
        attempt=work.attempt,
        key=work.key,
        began_at=work.began_at,
        version=instance.version,
        pool=policy.pool,
        running_until=running_until and min(running_until, released_at),
        released_at=released_at,
    )


def give_up(draft: Draft, attempt: GivenUp) -> None:
    draft.decision.given_up = attempt
    draft.progress.overdue_until = draft.progress.overdue_until or attempt.running_until


def running(draft: Draft) -> list[GivenUp]:
    """Its own, and those of its completed branches, as this decision has left them."""
    if draft.progress.overdue_until is None:
        return []
    decision = draft.decision
    found = draft.reader.overdue((draft.instance.uid, *decision.adopted))
    if decision.given_up and decision.given_up.running_until and decision.given_up.holder_uid != NOBODY:
        found = [*found, decision.given_up]
    return [each for each in found if each.token != decision.heard and each.token not in decision.released]


def holds_back_visit(draft: Draft) -> bool:
    """Whether this visit may not begin yet, since it follows a forced repair or would repeat a running step."""
    step = draft.progress.step
    return bool(step and not step.key and isinstance(step.stage, HeldBack) and running(draft))


def release_lapsed(draft: Draft) -> None:
    """Stop waiting for those that have run for too long, or whose workers are gone. This reruns nothing."""
    still_running = []
    for attempt in running(draft):
        assert attempt.running_until is not None
        if attempt.running_until > draft.now:
            still_running.append(attempt.running_until)
            continue
        draft.decision.released.append(attempt.token)
        draft.record_attempt()
        draft.record(Trigger.LATE, actor=ENGINE, step=attempt.step, attempt=attempt.attempt, released=True)
        if attempt.kind == "run" and _could_do_harm(draft, attempt):
            notices.overdue_for_too_long(draft, attempt)
    draft.progress.overdue_until = min(still_running, default=None)


def _could_do_harm(draft: Draft, attempt: GivenUp) -> bool:
    """An attempt is harmless if it can only repeat, under the same key, a checkpoint that stands."""
    progress, node = draft.progress, draft.table_at(attempt.instance_uid).nodes.get(attempt.state)
    if progress.is_cancelling or progress.undo or progress.undos_urgent or not node or node.is_at_most_once:
        return True
    is_own = attempt.instance_uid == draft.instance.uid
    if is_own and any(each.work.visit == attempt.visit for each in draft.decision.checkpoints):
        return False
    return draft.reader.provenance(attempt.instance_uid, attempt.visit) is None

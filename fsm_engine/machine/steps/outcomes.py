"""The end of the attempt in flight: what it may have done, and what comes next."""

from dataclasses import replace

from fsm_engine.clock import Micros, span, to_datetime
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, WORKER_LOST, Failure
from fsm_engine.machine.steps import checkpoints, late, notices, overdue, undo
from fsm_engine.machine.steps.attempts import NOBODY, Effect, Finishing, InFlight, LookingUp, Peeking, Work
from fsm_engine.machine.steps.retries import MOST_LOSSES, Policy, delay_after_giving_back, delay_after_loss
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.models import Trigger

_NO_FAILURES = (Ending.LOST, Ending.ASKED_TO_RETRY, Ending.GIVEN_BACK)
_GIVEN_UP = (Ending.TIMED_OUT, Ending.LOST)
_LAPSED = Failure.named(WORKER_LOST, "the worker's lease lapsed during the attempt")


def lose(draft: Draft) -> None:
    """The lease of the attempt in flight has lapsed."""
    work = draft.progress.undo or draft.progress.step
    can_act = work is not None and isinstance(work.stage, InFlight | Finishing) and not work.stage.is_harmless
    end(draft, Outcome(Ending.LOST, failure=_LAPSED, has_reached_out=can_act))


def end(draft: Draft, outcome: Outcome, running_until: Micros | None = None) -> None:
    """Its facts ride on the next record. If its thread runs on, that is known until `running_until`."""
    work, token = draft.progress.undo or draft.progress.step, draft.instance.lease
    assert work is not None and token is not None
    policy = draft.policy(work)
    draft.instance.lease = None
    if outcome.has_reached_out and (running_until or outcome.ending in _GIVEN_UP):
        overdue.give_up(draft, overdue.remember(draft, work, policy, token, running_until))
    elif running_until and policy.pool:
        attempt = overdue.remember(draft, work, policy, token, running_until)
        draft.decision.given_up = replace(attempt, holder_uid=NOBODY, kind="lookup")
    if isinstance(work.stage, Finishing):
        attempt = overdue.remember(draft, work, policy, token, running_until)
        checkpoints.complete(draft, work, "succeed")
        if policy.at_most_once and outcome.effect(policy) is Effect.IN_DOUBT:
            notices.repeat_in_doubt(draft, work)
        late.after_its_work(draft, attempt, outcome, is_repeat=True)
        return
    draft.unrecorded = {"step": policy.step, "attempt": work.attempt}
    if work.origin:
        draft.unrecorded["of"] = work.origin.id
    if outcome.ending is Ending.RETURNED:
        checkpoints.succeed(draft, work, outcome)
        return
    if work.kind == "undo":
        draft.unrecorded["undoes"] = work.state
    effect = outcome.effect(policy)
    work.effect = max(work.effect, effect)
    work.doubts += bool(effect) and policy.at_most_once
    if effect is Effect.HAPPENED or (effect and policy.at_most_once):
        # The person who forced it did not know of this one.
        work.is_forced = False
    if outcome.ending is Ending.LOST:
        work.count_loss()
    if isinstance(work.stage, InFlight):
        _attempt_failed(draft, work, policy, outcome)
    else:
        _lookup_ended(draft, work, policy, outcome)
    if work.kind == "lookup" and work.has_failed:
        undo.after_lookup(draft, work)


def _attempt_failed(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> None:
    failure, ending = outcome.failure, outcome.ending
    if failure is None:
        draft.unrecorded["not_found"] = True
        work.move("fail", failure=Failure.named("NotFound", "the lookup found nothing"))
        return
    draft.unrecorded["error"] = failure.shown()
    work.last_error = failure.type
    work.failures += ending not in _NO_FAILURES

    retry_at = None
    if policy.at_most_once and outcome.effect(policy) is Effect.IN_DOUBT:
        failure = _unknown(policy, outcome, failure)
    elif work.effect is not Effect.HAPPENED or work.is_forced:
        retry_at = _retry_time(draft, work, policy, outcome)

    if draft.progress.is_cancelling and work.kind == "run":
        work.move("fail", failure=failure)
    elif retry_at is not None:
        _retry(draft, work, retry_at)
    elif _is_worth_a_last_lookup(draft, work, policy, outcome, failure):
        work.move("ask", not_before=draft.now, failure=failure)
        draft.record(Trigger.RETRY, lookup=policy.lookup)
    else:
        work.move("fail", failure=failure)


def _unknown(policy: Policy, outcome: Outcome, failure: Failure) -> Failure:
    """A `catch` that names what happened is still taken, but `Exception` does not name a timeout or a loss."""
    names = failure.lineage if outcome.ending is Ending.RAISED else failure.lineage[:1]
    message = f"{policy.step} may or may not have happened: {failure.type}: {failure.message}"
    return Failure([OUTCOME_UNKNOWN], message, failure.traceback, Failure(names, failure.message))


def _is_worth_a_last_lookup(draft: Draft, work: Work, policy: Policy, outcome: Outcome, failure: Failure) -> bool:
    if not policy.lookup or outcome.ending is Ending.UNSTORABLE or failure.type == "InvalidArguments":
        return False
    # In a pool, it might wait for the very place that an overdue attempt keeps, and `catch` must be on time.
    return not (policy.pool and overdue.running(draft) and draft.table.nodes[work.state].catching(failure))


def _lookup_ended(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> None:
    """It gave no result. Unless it never got to answer, or answered too early, the step's failure now counts."""
    assert isinstance(work.stage, LookingUp | Peeking)
    failure = work.stage.failure
    draft.unrecorded |= {"lookup_error": outcome.failure.shown()} if outcome.failure else {"not_found": True}
    is_unanswered = outcome.ending in _NO_FAILURES and not draft.progress.is_cancelling
    if outcome.ending is Ending.UNSTORABLE:
        work.move("fail", failure=outcome.failure)
    elif isinstance(work.stage, Peeking) and not (failure and draft.table.nodes[work.state].catching(failure)):
        work.move("hold back")
        draft.record(Trigger.RETRY, waits_for=policy.step)
    elif isinstance(work.stage, LookingUp) and is_unanswered and (at := _retry_time(draft, work, policy, outcome)):
        _retry(draft, work, at)
    else:
        work.move("fail")


def _retry(draft: Draft, work: Work, retry_at: Micros) -> None:
    work.move("retry", not_before=retry_at)
    draft.record(Trigger.RETRY, retry_at=to_datetime(retry_at))


def _retry_time(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> Micros | None:
    seed = f"{draft.instance.nonce} {draft.instance.version}"
    if outcome.ending is Ending.LOST:
        return draft.now + delay_after_loss(work.losses, seed) if work.losses < MOST_LOSSES else None
    if outcome.ending is Ending.GIVEN_BACK:
        return draft.now + delay_after_giving_back(draft.now - work.first_began_at)
    limit = policy.retry.within and work.first_began_at + span(policy.retry.within)
    # If the service named its time, an earlier call is no use.
    asked = draft.now + outcome.retry_after
    if outcome.ending is Ending.ASKED_TO_RETRY:
        return None if limit and asked > limit else asked
    if outcome.is_permanent(policy) or not policy.has_attempts_after(work.failures):
        return None
    if limit and asked >= limit:
        return None
    retry_at = max(asked, draft.now + policy.backoff(work.failures, seed))
    return min(retry_at, limit) if limit else retry_at


def needs_confirmation(table: Table, work: Work) -> bool:
    """Running it again could do the work twice, so a person must say whether it happened."""
    if work.is_forced or work.effect is Effect.NONE or work.kind == "lookup":
        return False
    return work.effect is Effect.HAPPENED or (work.kind == "run" and table.policy(work).at_most_once)

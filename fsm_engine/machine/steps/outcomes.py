"""The end of the attempt in flight: what it may have done, and what comes next."""

from dataclasses import replace

from msgspec import structs

from fsm_engine.clock import SECOND, Micros, span, to_datetime
from fsm_engine.durations import show_duration
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, WORKER_LOST, Failure
from fsm_engine.machine.steps import checkpoints, late, notices, overdue, undo
from fsm_engine.machine.steps.attempts import (
    BEFORE_AN_ATTEMPT,
    NOBODY,
    Checking,
    Effect,
    Expiry,
    Finishing,
    InFlight,
    LookingUp,
    Peeking,
    Work,
)
from fsm_engine.machine.steps.retries import MOST_LOSSES, Policy, delay_after_giving_back, delay_after_loss
from fsm_engine.machine.steps.verdicts import verdict_on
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
    if work and work.times_out_at and work.times_out_at == draft.instance.due_at:
        _time_out(draft, work, can_act)
    else:
        end(draft, Outcome(Ending.LOST, failure=_LAPSED, has_reached_out=can_act))


def _time_out(draft: Draft, work: Work, can_act: bool) -> None:
    """An external worker's call is overdue for as long as its heartbeats go on."""
    assert draft.instance.lease is not None
    policy, heard_until = draft.policy(work), draft.reader.heard_until(draft.instance.lease)
    step = policy.step if can_act else policy.lookup or policy.step
    failure = Failure.named("StepTimeout", f"{step} did not end within {show_duration(policy.timeout)}")
    running_until = heard_until if heard_until > draft.now else None
    end(draft, Outcome(Ending.TIMED_OUT, failure=failure, has_reached_out=can_act), running_until)


def expire(draft: Draft, work: Work) -> None:
    """Give up a visit in doubt that has waited for its pool until `within` has passed."""
    expiry, is_wanted = work.expiry, work.kind != "run" or not draft.progress.is_cancelling
    if expiry and expiry.at <= draft.now and is_wanted and isinstance(work.stage, BEFORE_AN_ATTEMPT):
        policy, work.expiry = draft.policy(work), None
        why = f"not retried, since `within` passed while it waited for the pool {policy.pool!r}"
        failure = structs.replace(expiry.failure, message=f"{expiry.failure.message} ({why})")
        if policy.lookup:
            _ask_last(draft, work, policy, failure)
        else:
            work.move("expire", failure=failure)


def end(draft: Draft, outcome: Outcome, running_until: Micros | None = None) -> None:
    """Its facts ride on the next record. If its thread runs on, that is known until `running_until`."""
    work, token = draft.progress.undo or draft.progress.step, draft.instance.lease
    assert work is not None and token is not None
    policy = draft.policy(work)
    draft.instance.lease, work.times_out_at, is_probe = None, 0, work.watch == "probe"
    if work.watch:
        draft.decision.verdict, work.watch = verdict_on(draft, work, policy, outcome), ""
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
    if is_probe:
        draft.unrecorded["probe"] = True
    if work.kind == "undo":
        draft.unrecorded["undoes"] = work.state
    effect = outcome.effect(policy)
    work.effect = max(work.effect, effect)
    work.doubts += bool(effect) and policy.at_most_once
    if effect is Effect.HAPPENED or (effect and policy.at_most_once):
        # The person who forced it did not know of this one.
        work.is_forced = False
    # A probe that finds the service down says nothing about this instance, so it uses up nothing.
    is_free = is_probe and draft.decision.verdict is not None and draft.decision.verdict.kind == "down"
    if outcome.ending is Ending.LOST and not is_free:
        work.count_loss()
    if isinstance(work.stage, Checking) and outcome.ending is Ending.NOT_FOUND:
        draft.unrecorded["not_found"] = True
        work.move("clear", not_before=draft.now)
    elif isinstance(work.stage, InFlight | Checking):
        _attempt_failed(draft, work, policy, outcome, is_free)
    else:
        _lookup_ended(draft, work, policy, outcome, is_free)
    if work.kind == "lookup" and work.has_failed:
        undo.after_lookup(draft, work)


def _attempt_failed(draft: Draft, work: Work, policy: Policy, outcome: Outcome, is_free: bool) -> None:
    failure, ending = outcome.failure, outcome.ending
    if failure is None:
        draft.unrecorded["not_found"] = True
        work.move("fail", failure=Failure.named("NotFound", "the lookup found nothing"))
        return
    draft.unrecorded["error"] = failure.shown()
    work.last_error = failure.type
    work.failures += ending not in _NO_FAILURES and not is_free

    retry_at = None
    if policy.at_most_once and outcome.effect(policy) is Effect.IN_DOUBT:
        failure = _unknown(policy, outcome, failure)
    elif work.effect is not Effect.HAPPENED or work.is_forced:
        retry_at = _retry_time(draft, work, policy, outcome, is_free)

    if draft.progress.is_cancelling and work.kind == "run":
        work.move("fail", failure=failure)
    elif retry_at is not None:
        work.expiry = _expiry(work, policy, retry_at, failure)
        _retry(draft, work, retry_at)
    elif _is_worth_a_last_lookup(draft, work, policy, outcome, failure):
        _ask_last(draft, work, policy, failure)
    else:
        work.move("fail", failure=failure)


def _expiry(work: Work, policy: Policy, retry_at: Micros, failure: Failure) -> Expiry | None:
    """A pool may hold an attempt back for longer than the service remembers its key."""
    if not (policy.pool and policy.retry.within and work.effect):
        return None
    within = span(policy.retry.within)
    # The last attempt may be due at the very limit, and no worker is that punctual.
    return Expiry(max(work.first_began_at + within, retry_at) + max(within // 100, SECOND), failure)


def _ask_last(draft: Draft, work: Work, policy: Policy, failure: Failure) -> None:
    work.move("ask", not_before=draft.now, failure=failure)
    draft.record(Trigger.RETRY, lookup=policy.lookup)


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


def _lookup_ended(draft: Draft, work: Work, policy: Policy, outcome: Outcome, is_free: bool) -> None:
    """It gave no result. Unless it never got to answer, or answered too early, the step's failure now counts."""
    assert isinstance(work.stage, LookingUp | Peeking)
    failure = work.stage.failure
    draft.unrecorded |= {"lookup_error": outcome.failure.shown()} if outcome.failure else {"not_found": True}
    is_asked_again = isinstance(work.stage, LookingUp) and not draft.progress.is_cancelling
    if outcome.ending is Ending.UNSTORABLE:
        work.move("fail", failure=outcome.failure)
    elif isinstance(work.stage, Peeking) and not (failure and draft.table.nodes[work.state].catching(failure)):
        work.move("hold back")
        draft.record(Trigger.RETRY, waits_for=policy.step)
    elif is_asked_again and is_free:
        _retry(draft, work, draft.now)
    elif is_asked_again and outcome.ending in _NO_FAILURES and (at := _retry_time(draft, work, policy, outcome)):
        _retry(draft, work, at)
    else:
        work.move("fail")


def _retry(draft: Draft, work: Work, retry_at: Micros) -> None:
    work.move("retry", not_before=retry_at)
    draft.record(Trigger.RETRY, retry_at=to_datetime(retry_at))


def _retry_time(
    draft: Draft, work: Work, policy: Policy, outcome: Outcome, is_free: bool = False
) -> Micros | None:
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
    if is_free and not work.effect:
        return asked
    if limit and asked >= limit:
        return None
    retry_at = asked if is_free else max(asked, draft.now + policy.backoff(work.failures, seed))
    return min(retry_at, limit) if limit else retry_at


def needs_confirmation(table: Table, work: Work) -> bool:
    """Running it again could do the work twice, so a person must say whether it happened."""
    if work.is_forced or work.effect is Effect.NONE or work.kind == "lookup":
        return False
    return work.effect is Effect.HAPPENED or (work.kind == "run" and table.policy(work).at_most_once)

"""Attempts at a step: beginning one, and what follows from the way it ended."""

from dataclasses import dataclass

from fsm_engine.clock import Micros, span, to_datetime
from fsm_engine.definition.expressions.operations import as_text
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.definition.schema import Retry
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import OUTCOME_UNKNOWN, WORKER_LOST, Failure
from fsm_engine.machine.instance import Finished, Snapshot, Work
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.steps import undo
from fsm_engine.machine.steps.retries import MOST_LOSSES, Policy, delay_after_loss
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Ending, Outcome, Slot
from fsm_engine.machine.visits import storable_value
from fsm_engine.models import Trigger
from fsm_engine.support.text import is_printable
from fsm_engine.values import Value

LOST = Outcome(Ending.LOST, failure=Failure.named(WORKER_LOST, "the worker's lease lapsed during the attempt"))

_LONGEST_KEY = 255


@dataclass
class Call:
    """What a worker must do for the attempt in flight."""

    work: Work
    policy: Policy
    process: str
    lookup: str | None
    step: str | None


def call_of(table: Table, snapshot: Snapshot) -> Call:
    work = snapshot.progress.work
    assert work is not None
    policy = policy_of(table, work)
    lookup, step = policy.lookup if work.was_tried else None, None if work.owes_lookup else policy.step
    return Call(work, policy, _process_of(table, work), lookup, step)


def _process_of(table: Table, work: Work | None) -> str:
    return work.borrowed.process if work and work.borrowed else table.process


def policy_of(table: Table, work: Work) -> Policy:
    if borrowed := work.borrowed:
        return Policy(borrowed.step, Retry(**borrowed.retry), borrowed.timeout, pool=borrowed.pool)
    node = table.nodes[work.state]
    policy = node.undo if work.kind == "undo" else node.run
    assert policy is not None
    return policy


def qualified(process: str, step: str) -> str:
    """Two processes may each have a step of one name."""
    return f"{process}/{step}"


def begin_or_queue(table: Table, draft: Draft, policy: Policy, slot: Slot | None) -> None:
    instance, progress = draft.instance, draft.progress
    step = qualified(_process_of(table, progress.work), policy.step)
    lookup = policy.lookup and qualified(table.process, policy.lookup)
    progress.not_before = max(progress.not_before, draft.earliest_attempt)
    is_due = progress.not_before <= draft.now
    instance.pool = policy.pool
    if not (is_due and slot and slot.covers(step, lookup, policy.pool)):
        if draft.decision.before.ready_at is None:
            # It joins the queue at its end, where workers look, however long ago its step became due.
            progress.not_before = max(progress.not_before, draft.now)
        instance.ready_at, instance.step, instance.lookup = progress.not_before, step, lookup
        draft.move("queue" if is_due else "back off")
        return
    if instance.kin or instance.is_bare:
        draft.context()
    work = progress.work = progress.work or first_work(table, draft)
    if not work.owes_lookup:
        work.attempt += 1
        work.began_at = draft.now
        if work.attempt == 1:
            work.first_began_at, work.first_version = draft.now, instance.version
    instance.lease, instance.due_at = slot.lease, slot.until
    if not draft.decision.records or draft.open_record.actor != draft.trigger.actor:
        draft.record(Trigger.BEGIN)
    began = {"step": policy.lookup if work.owes_lookup else policy.step, "attempt": work.attempt}
    draft.open_record.detail["began"] = began | {"of": work.borrowed.id} if work.borrowed else began
    if draft.phase is not Phase.EXECUTING:
        draft.move("begin")


def first_work(table: Table, draft: Draft, **names: Value) -> Work:
    """With its arguments and its key computed."""
    node, work = table.nodes[draft.instance.state], new_work(draft)
    if node.args:
        work.args = storable_value(table, node.args(draft.scope(**names)), "args")
    if node.key:
        key = node.key(draft.scope(**names))
        work.key = as_text(key)
        if key is None or not 0 < len(work.key) <= _LONGEST_KEY or not is_printable(work.key):
            raise ExpressionError(
                f"`{node.key.source}` gave {key!r:.60}, but a key is 1 to {_LONGEST_KEY} printable characters"
            )
    return work


def new_work(draft: Draft) -> Work:
    visit = draft.progress.visit
    return Work("run", draft.instance.state, visit, f"{draft.instance.nonce}-{visit}", {})


def end(table: Table, draft: Draft, outcome: Outcome) -> None:
    """The attempt in flight is over. Its facts ride on the next record."""
    work = draft.progress.work
    assert work is not None
    policy = policy_of(table, work)
    draft.instance.lease = None
    work.was_tried = True
    draft.unrecorded = {"step": policy.step, "attempt": work.attempt}
    if work.borrowed:
        draft.unrecorded["of"] = work.borrowed.id
    if outcome.ending is Ending.RETURNED:
        checkpoint(table, draft, work, outcome)
    elif work.owes_lookup:
        _last_lookup_ended(draft, work, policy, outcome)
    else:
        _failed(draft, work, policy, outcome)


def checkpoint(table: Table, draft: Draft, work: Work, outcome: Outcome) -> None:
    instance, is_run = draft.instance, work.kind == "run"
    fan_out = table.nodes[work.state].fan_out if is_run else None
    step = fan_out.name if fan_out else policy_of(table, work).step
    supersedes = is_run and work.state in instance.steps
    # The next record carries it.
    draft.decision.checkpoints.append(
        Finished(work, step, outcome.result, draft.now, instance.version + 1, supersedes)
    )
    draft.progress.work = None
    draft.unrecorded |= {"step": step, "checkpoint": {"visit": work.visit, "kind": work.kind}}
    if outcome.found_by_lookup:
        draft.unrecorded["found_by_lookup"] = True
    if is_run:
        # In the order of their visits, as they are when read back.
        instance.steps = dict(instance.steps)
        draft.thaw("steps")
        instance.steps.pop(work.state, None)
        instance.steps[work.state] = outcome.result
        instance.sizes = {**instance.sizes, f"steps/{work.state}": outcome.size}
        draft.progress.is_done = True
        if table.nodes[work.state].undo:
            undo.owe(draft, work, outcome.result, is_checkpointed=True)


def _last_lookup_ended(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> None:
    """It found no result. Unless it never got to answer, the step's failure now counts."""
    if outcome.failure:
        draft.unrecorded["lookup_error"] = outcome.failure.shown()
    work.losses += outcome.ending is Ending.LOST
    is_unanswered = outcome.ending in (Ending.LOST, Ending.ASKED_TO_RETRY) and not draft.progress.is_cancelling
    retry_at = _retry_time(draft, work, policy, outcome, is_permanent=False) if is_unanswered else None
    work.owes_lookup = retry_at is not None
    if retry_at is not None:
        _retry(draft, retry_at)
    elif outcome.ending is Ending.UNSTORABLE:
        work.happened, work.is_forced, work.failure = True, False, outcome.failure


def _retry(draft: Draft, retry_at: Micros) -> None:
    draft.progress.not_before = retry_at
    draft.record(Trigger.RETRY, retry_at=to_datetime(retry_at))


def _failed(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> None:
    failure, ending = outcome.failure, outcome.ending
    assert failure is not None
    draft.unrecorded["error"] = failure.shown()
    work.last_error = failure.type
    is_permanent = policy.is_permanent(failure)
    is_doubtful = ending in (Ending.LOST, Ending.TIMED_OUT) or (ending is Ending.RAISED and not is_permanent)
    work.in_doubt |= is_doubtful
    work.happened |= ending is Ending.UNSTORABLE
    work.is_forced &= not (ending is Ending.UNSTORABLE or (is_doubtful and policy.at_most_once))
    work.losses += ending is Ending.LOST
    work.failures += ending not in (Ending.LOST, Ending.ASKED_TO_RETRY)

    retry_at = None
    if policy.at_most_once and is_doubtful:
        cause = f"{policy.step} may or may not have happened: {failure.type}: {failure.message}"
        failure = Failure([OUTCOME_UNKNOWN], cause, failure.traceback)
    elif ending is not Ending.UNSTORABLE:
        retry_at = _retry_time(draft, work, policy, outcome, is_permanent)

    is_cancelled = draft.progress.is_cancelling and work.kind == "run"
    if retry_at is None or is_cancelled:
        work.failure = failure
        was_called = ending is not Ending.UNSTORABLE and failure.type != "InvalidArguments"
        work.owes_lookup = policy.lookup is not None and was_called and not is_cancelled
        if work.owes_lookup:
            draft.record(Trigger.RETRY, lookup=policy.lookup)
    else:
        _retry(draft, retry_at)


def _retry_time(draft: Draft, work: Work, policy: Policy, outcome: Outcome, is_permanent: bool) -> Micros | None:
    seed = f"{draft.instance.nonce} {draft.instance.version}"
    if outcome.ending is Ending.LOST:
        return draft.now + delay_after_loss(work.losses, seed) if work.losses < MOST_LOSSES else None
    limit = policy.retry.within and work.first_began_at + span(policy.retry.within)
    if outcome.ending is Ending.ASKED_TO_RETRY:
        # The service named its time, so an earlier call is no use.
        asked = draft.now + outcome.retry_after
        return None if limit and asked > limit else asked
    if is_permanent or not policy.has_attempts_after(work.failures) or (limit and draft.now >= limit):
        return None
    retry_at = draft.now + policy.backoff(work.failures, seed)
    return min(retry_at, limit) if limit else retry_at


def needs_confirmation(table: Table, work: Work) -> bool:
    """Running it again could do the work twice, so a person must say whether it happened."""
    return not work.is_forced and (work.happened or (work.in_doubt and policy_of(table, work).at_most_once))


def reset(draft: Draft, work: Work) -> None:
    """Start the attempts again, under the same key and arguments."""
    work.attempt = work.failures = work.losses = 0
    work.failure, work.owes_lookup = None, False
    draft.progress.not_before = draft.now

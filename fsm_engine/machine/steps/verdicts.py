"""What the end of a call says about the service behind its pool."""

from fsm_engine.machine.draft import Draft
from fsm_engine.machine.steps.attempts import Effect, Work
from fsm_engine.machine.steps.breaker import Verdict
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.triggers import Ending, Outcome

_NEVER_CALLED = ("InvalidArguments", "InvalidStep")


def verdict_on(draft: Draft, work: Work, policy: Policy, outcome: Outcome) -> Verdict | None:
    """None if it says nothing: the worker was lost, or the service only asked for time."""
    assert policy.pool is not None
    ending, error, is_probe = (
        outcome.ending,
        outcome.failure.type if outcome.failure else "",
        work.watch == "probe",
    )
    verdict = Verdict(policy.pool, "up", draft.now, draft.instance.uid, draft.instance.process, work.state, error)
    if is_probe and policy.at_most_once and outcome.effect(policy) is Effect.IN_DOUBT:
        verdict.kind, verdict.id = "doubt", draft.instance.id
    elif is_probe and ending is Ending.NOT_FOUND:
        # A service may answer questions while it does no work.
        verdict.kind = "no answer"
    elif ending is Ending.TIMED_OUT or (ending is Ending.RAISED and not outcome.is_permanent(policy)):
        verdict.kind = "down"
    elif ending is Ending.LOST and policy.is_external and work.losses:
        # A call that hangs sends no heartbeat. One loss alone is more likely the death of a worker.
        verdict.kind = "down"
    elif (
        ending not in (Ending.RETURNED, Ending.UNSTORABLE, Ending.REFUSED, Ending.RAISED) or error in _NEVER_CALLED
    ):
        return None
    return verdict

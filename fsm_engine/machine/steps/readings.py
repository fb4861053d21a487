"""Several errors of one attempt, as in an exception group, and the most careful reading of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.triggers import Ending, Outcome


def most_careful(outcomes: Sequence[Outcome], policy: Policy) -> Outcome:
    """Doubt comes before none. Then what is not retried comes first, and then what `catch` does not name."""

    def gravity(outcome: Outcome) -> tuple[bool, bool, bool]:
        assert outcome.failure is not None
        is_in_doubt = outcome.effect(policy) is not Effect.NONE
        is_final = outcome.ending is not Ending.ASKED_TO_RETRY and outcome.is_permanent(policy)
        is_named = any(name in policy.caught for name in outcome.failure.lineage)
        return is_in_doubt, is_final or (is_in_doubt and policy.at_most_once), not is_named

    return replace(max(outcomes, key=gravity), retry_after=max(each.retry_after for each in outcomes))

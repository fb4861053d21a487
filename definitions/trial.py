"""The steps of trial.yaml. The 30 days are the table's business: no step sleeps or reads a clock."""

from fsm_engine import StepContext, step

from ._services import Services


@step
def grant_premium(ctx: StepContext, account: str) -> None:
    Services(ctx).set_tier(account, "premium", key=ctx.idempotency_key)


@step
def revoke_premium(ctx: StepContext, account: str) -> None:
    Services(ctx).set_tier(account, "free", key=ctx.idempotency_key)

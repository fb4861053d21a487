"""The steps of loan.yaml."""

from decimal import Decimal

from fsm_engine import StepContext, step

from ._services import Services


@step
def open_identity_check(ctx: StepContext, customer: str) -> dict[str, str]:
    """The provider answers later, by a webhook that may come before this has returned."""
    return {"ref": Services(ctx).open_identity_check(customer, key=ctx.idempotency_key)}


@step
def pay_out(ctx: StepContext, account: str, amount: Decimal) -> str:
    return Services(ctx).transfer(account, amount)

"""The step of billing.yaml."""

from decimal import Decimal

from fsm_engine import PermanentError, StepContext, step

from ._ledger import Refused
from ._services import Services


class CardDeclined(PermanentError):
    """Never retried."""


@step
def charge_customer(ctx: StepContext, customer: str, amount: Decimal) -> str:
    try:
        return Services(ctx).debit(customer, amount, key=ctx.idempotency_key)
    except Refused as refusal:
        raise CardDeclined(str(refusal)) from refusal

"""The steps of payout.yaml."""

from decimal import Decimal

from fsm_engine import PermanentError, RetryAfter, StepContext, step

from ._ledger import Refused, Unavailable
from ._services import Services


class TransferRefused(PermanentError):
    """The bank said no, so no money moved."""


@step
def transfer_money(ctx: StepContext, account: str, amount: Decimal) -> dict[str, str]:
    # PermanentError and RetryAfter both vouch that nothing happened. Any other exception leaves it in doubt.
    try:
        return {"reference": Services(ctx).transfer(account, amount)}
    except Refused as refusal:
        raise TransferRefused(str(refusal)) from refusal
    except Unavailable as outage:
        raise RetryAfter("5m") from outage


@step
def send_notice(ctx: StepContext, to: str, text: str) -> str:
    return Services(ctx).send_mail(to, text, tag=ctx.idempotency_key)


@step
def find_sent_notice(ctx: StepContext, to: str) -> str | None:
    """None means not sent: `send_notice` is called. Anything else stands as its result."""
    return Services(ctx).find_mail(to, tag=ctx.idempotency_key)

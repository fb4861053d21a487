"""The steps of checkout.yaml.

A step may be called again after a failure or a crash. `ctx.idempotency_key` is the same each time,
so a service that honours it does the work once.
"""

from decimal import Decimal

from fsm_engine import PermanentError, StepContext, step

from ._ledger import Refused
from ._services import Services


class CardDeclined(PermanentError):
    """Never retried. The table's `catch` knows it by its name."""


@step
def charge_card(ctx: StepContext, order_id: str, amount: Decimal) -> dict[str, str]:
    try:
        return {"charge": Services(ctx).charge(order_id, amount, key=ctx.idempotency_key)}
    except Refused as refusal:
        raise CardDeclined(str(refusal)) from refusal


@step
def refund_card(ctx: StepContext, order_id: str) -> dict[str, str]:
    # In an undo, ctx.result is what the step returned.
    return {"refund": Services(ctx).refund(order_id, ctx.result["charge"], key=ctx.idempotency_key)}


@step
def ask_for_review(ctx: StepContext) -> dict[str, str]:
    return {"review": Services(ctx).open_review(ctx.input["order_id"], key=ctx.idempotency_key)}


@step
def reserve_stock(ctx: StepContext) -> dict[str, str]:
    return {"reservation": Services(ctx).reserve(ctx.input["order_id"], key=ctx.idempotency_key)}


@step
def release_stock(ctx: StepContext) -> None:
    Services(ctx).release(ctx.input["order_id"], ctx.result["reservation"], key=ctx.idempotency_key)


@step
def issue_invoice(ctx: StepContext) -> dict[str, str]:
    return {"number": Services(ctx).invoice(ctx.input["order_id"], ctx.input["amount"], key=ctx.idempotency_key)}


@step
def send_email(ctx: StepContext) -> str:
    # The mail service would send a repeat, so the key is only a tag for the lookup to search by.
    text = f"Thank you for order {ctx.input['order_id']}. Your invoice is {ctx.steps['invoice']['number']}."
    return Services(ctx).send_mail(ctx.input["email"], text, tag=ctx.idempotency_key)


@step
def find_sent_email(ctx: StepContext) -> str | None:
    return Services(ctx).find_mail(ctx.input["email"], tag=ctx.idempotency_key)

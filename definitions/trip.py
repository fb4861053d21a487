"""The steps of trip.yaml."""

from fsm_engine import PermanentError, StepContext, step

from ._ledger import Refused
from ._services import Services


class SoldOut(PermanentError):
    """It fails one branch. The parent's `catch` hears of it only if the join is then out of reach."""


@step
def book_flight(ctx: StepContext) -> str:
    return _book(ctx, "airline")


@step
def request_room(ctx: StepContext) -> str:
    # In a `for_each`, ctx.item is the branch's element of the list.
    return _book(ctx, ctx.item)


@step
def cancel_booking(ctx: StepContext) -> None:
    Services(ctx).cancel_booking(ctx.result, key=ctx.idempotency_key)


def _book(ctx: StepContext, supplier: str) -> str:
    try:
        return Services(ctx).book(supplier, ctx.input["trip_id"], key=ctx.idempotency_key)
    except Refused as refusal:
        raise SoldOut(str(refusal)) from refusal

"""The steps of order.yaml."""

from decimal import Decimal

import httpx
from sqlmodel import col, update

from fsm_engine import PermanentError, StepContext, step

from .tables import Product


class SoldOut(PermanentError): ...


class CardDeclined(PermanentError): ...


# The stock is in our own database, so each change to it commits with the step's checkpoint.
@step(transactional=True)
def reserve_stock(ctx: StepContext, sku: str) -> None:
    take = update(Product).where(col(Product.sku) == sku, col(Product.stock) > 0)
    if not ctx.connection.execute(take.values(stock=Product.stock - 1)).rowcount:
        raise SoldOut(sku)


@step(transactional=True)
def release_stock(ctx: StepContext, sku: str) -> None:
    ctx.connection.execute(update(Product).where(col(Product.sku) == sku).values(stock=Product.stock + 1))


# The money is not, so the gateway gets a key by which it knows a repeat.
@step
async def charge_card(ctx: StepContext, price: Decimal) -> str:
    reply = await _post(ctx, "/charges", amount=str(price))
    if reply.status_code == httpx.codes.PAYMENT_REQUIRED:
        raise CardDeclined(f"the gateway refused {price}")
    return str(reply.raise_for_status().json()["id"])


@step
async def refund_card(ctx: StepContext) -> None:
    (await _post(ctx, "/refunds", charge=ctx.result)).raise_for_status()


async def _post(ctx: StepContext, path: str, **body: str) -> httpx.Response:
    gateway: httpx.AsyncClient = ctx.resources
    return await gateway.post(path, json=body, headers={"Idempotency-Key": ctx.idempotency_key})

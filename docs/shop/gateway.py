"""A stand-in for a payment gateway, so that the shop runs with no account anywhere. It declines over 1,000."""

from decimal import Decimal
from typing import Annotated

import httpx
from fastapi import Body, FastAPI, Header, HTTPException

api = FastAPI()
charges: dict[str, Decimal] = {}
refunds: set[str] = set()


@api.post("/charges")
def charge(
    amount: Annotated[Decimal, Body(embed=True)], idempotency_key: Annotated[str, Header()]
) -> dict[str, str]:
    if amount > 1000:
        raise HTTPException(402)
    charges.setdefault(idempotency_key, amount)
    return {"id": idempotency_key}


@api.post("/refunds")
def refund(charge: Annotated[str, Body(embed=True)]) -> None:
    refunds.add(charge)


def client() -> httpx.AsyncClient:
    return httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://gateway")

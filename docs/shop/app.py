"""A shop whose orders are processes. From the folder above this one: uvicorn shop.app:app"""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from sqlmodel import Session, SQLModel, create_engine

from fsm_engine import Conflict, Engine, InvalidInput, InvalidTransition, NotFound

from . import gateway, steps
from .tables import Order, Product

URL = os.environ.get("SHOP_DATABASE_URL", "sqlite:///shop.db")
database = create_engine(URL)
engine = Engine(URL)
engine.load(Path(__file__).with_name("order.yaml"), steps)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    stock_the_shelves()
    async with gateway.client() as engine.resources, engine.aio.worker():
        yield


def stock_the_shelves() -> None:
    SQLModel.metadata.create_all(database)
    with Session(database) as session, session.begin():
        if not session.get(Product, "tea"):
            session.add_all(
                [Product(sku="tea", cents=450, stock=2), Product(sku="samovar", cents=120_000, stock=1)]
            )


def new_session() -> Iterator[Session]:
    with Session(database) as session:
        yield session


app = FastAPI(lifespan=lifespan)


@app.put("/orders/{id}")
def place(
    id: str, sku: Annotated[str, Body(embed=True)], session: Annotated[Session, Depends(new_session)]
) -> str:
    """The order and its process are one commit. The caller chooses the id, so it can safely try again."""
    if (order := session.get(Order, id)) and order.sku == sku:
        # Not `start` again: the price may have changed since, and that would be another input.
        return engine.get(id).status
    product = session.get(Product, sku)
    if product is None:
        raise HTTPException(404, "no such product")
    price = Decimal(product.cents) / 100
    process = engine.start("order", {"order_id": id, "sku": sku, "price": price}, id=id, connection=session)
    session.merge(Order(id=id, sku=sku))
    session.commit()
    return process.status


@app.get("/orders/{id}")
async def show(id: str) -> dict[str, str]:
    process = await engine.aio.get(id)
    return {"status": process.status, "state": process.state}


@app.post("/orders/{id}/shipped")
async def shipped(id: str) -> str:
    """A webhook may come early, or twice."""
    return (await engine.aio.send(id, "shipped", key="carrier", actor="carrier")).outcome


@app.delete("/orders/{id}")
async def cancel(id: str) -> str:
    return (await engine.aio.cancel(id, actor="customer")).status


@app.exception_handler(NotFound)
@app.exception_handler(InvalidInput)
@app.exception_handler(InvalidTransition)
@app.exception_handler(Conflict)
def refused(request: Request, error: Exception) -> JSONResponse:
    status = 404 if isinstance(error, NotFound) else 422 if isinstance(error, InvalidInput) else 409
    return JSONResponse({"detail": str(error)}, status)

"""The shop of docs/how-to/fastapi.md, behind a real server."""

import importlib
import sys
from decimal import Decimal

import pytest
from sqlmodel import Session, select

from docs.shop import gateway
from docs.shop.tables import Order, Product
from tests.support.monitor import client_of
from tests.support.processes import PATIENCE


@pytest.fixture
def shop(app_url, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE_URL", app_url.render_as_string(hide_password=False))
    monkeypatch.setattr(gateway, "charges", {})
    monkeypatch.setattr(gateway, "refunds", set())
    shop = importlib.import_module("docs.shop.app")
    yield shop
    del sys.modules[shop.__name__]
    shop.engine.close()
    shop.database.dispose()


def test_orders_are_shipped_declined_cancelled_and_sold_out(shop):
    def place(id, sku):
        assert client.put(f"/orders/{id}", json={"sku": sku}).status_code == 200
        return next(
            each.to_status for each in shop.engine.audit(instance=id).follow() if each.to_status in resting
        )

    resting = ("paused", "cancelled", "error")
    with client_of(shop.app) as client:
        assert [place(id, "tea") for id in ("A", "A", "B", "C")] == ["paused", "paused", "paused", "cancelled"]
        assert place("D", "samovar") == "cancelled"
        assert [client.post("/orders/A/shipped").json() for _ in range(2)] == ["applied", "duplicate"]
        assert client.get("/orders/A").json() == {"status": "completed", "state": "done"}
        refusals = (
            client.delete("/orders/A"),
            client.put("/orders/A", json={"sku": "samovar"}),
            client.get("/orders/Z"),
        )
        assert [each.status_code for each in refusals] == [409, 409, 404]
        client.delete("/orders/B")
        assert shop.engine.wait("B", PATIENCE).status == "cancelled"

    with Session(shop.database) as session:
        assert {each.sku: each.stock for each in session.exec(select(Product))} == {"tea": 1, "samovar": 1}
        assert [each.sku for each in session.exec(select(Order).order_by(Order.id))] == [*["tea"] * 3, "samovar"]
    assert (list(gateway.charges.values()), len(gateway.refunds)) == ([Decimal("4.5")] * 2, 1)
    assert shop.engine.verify() == []

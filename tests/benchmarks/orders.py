"""A realistic process: an order of 2 KB with Decimals, and five steps with arguments, results, a guard and undos.

    engine.register(DEFINITION, STEPS | UNDOS)
    engine.start("order", order(1))

The steps also take their amounts as text, which is how an engine that stores JSON passes them.
"""

from decimal import Decimal

LINES, TAX_RATE, CENT, REVIEW_ABOVE = 17, Decimal("0.19"), Decimal("0.01"), 5_000


def order(number):
    return {
        "order_id": f"order-{number:06}",
        "email": f"customer{number}@example.com",
        "address": {"name": "Ada Example", "street": "12 Harbour Road", "city": "Hamburg", "postcode": "20457"},
        "shipping": Decimal("4.90"),
        "lines": [
            {
                "sku": f"SKU-{line:05}",
                "title": f"Stoneware mug with a matt glaze, 350 ml, pattern {line:02}",
                "quantity": 1 + (number + line) % 3,
                "price": Decimal("12.95") + line,
            }
            for line in range(LINES)
        ],
    }


def price(order_id, lines, shipping):
    net = sum(Decimal(line["price"]) * line["quantity"] for line in lines) + Decimal(shipping)
    tax = (net * TAX_RATE).quantize(CENT)
    return {"net": net, "tax": tax, "total": net + tax}


def charge(order_id, amount):
    return {"id": f"charge-{order_id}", "amount": Decimal(amount)}


def reserve(order_id, lines):
    return {"id": f"reservation-{order_id}", "units": sum(line["quantity"] for line in lines)}


def invoice(order_id, address, paid, tax):
    return {"id": f"invoice-{order_id}", "to": address["name"], "paid": Decimal(paid), "tax": Decimal(tax)}


def confirm(order_id, email, invoice_id, paid):
    return {"message": f"To {email}: we have received {paid} for {invoice_id}."}


def give_back(order_id):
    raise AssertionError(f"{order_id} took the happy path, so nothing is undone")


STEPS = {step.__name__: step for step in (price, charge, reserve, invoice, confirm)}
UNDOS = {"refund": give_back, "release": give_back}


def running(step, **args):
    return {"run": step, "args": {"order_id": "=input.order_id", **args}}


DEFINITION = {
    "name": "order",
    "input": {
        "order_id": "str",
        "email": "str",
        "address": "dict",
        "shipping": "decimal",
        "lines": {
            "type": "list",
            "items": {
                "type": "dict",
                "fields": {"sku": "str", "title": "str", "quantity": "int", "price": "decimal"},
            },
        },
    },
    "initial": "price",
    "states": {
        "price": running("price", lines="=input.lines", shipping="=input.shipping")
        | {"next": [{"when": f"steps.price.total > {REVIEW_ABOVE}", "to": "review"}, "charge"]},
        "review": {"on": {"approve": "charge", "reject": "declined"}},
        "charge": running("charge", amount="=steps.price.total") | {"undo": "refund", "next": "reserve"},
        "reserve": running("reserve", lines="=input.lines") | {"undo": "release", "next": "invoice"},
        "invoice": running(
            "invoice", address="=input.address", paid="=steps.charge.amount", tax="=steps.price.tax"
        )
        | {"next": "confirm"},
        "confirm": running(
            "confirm", email="=input.email", invoice_id="=steps.invoice.id", paid="=steps.invoice.paid"
        )
        | {"next": "done"},
        "done": {"end": "completed", "output": "=steps.confirm.message"},
        "declined": {"end": "cancelled"},
    },
}


def fulfil(order, run):
    """The same process as code, for the peers. `run(name, *arguments)` makes a durable step."""
    id, undos = order["order_id"], []
    try:
        priced = run("price", id, order["lines"], order["shipping"])
        if Decimal(priced["total"]) > REVIEW_ABOVE:
            raise ValueError(f"{id} needs a review")
        charged = run("charge", id, priced["total"])
        undos.append("refund")
        run("reserve", id, order["lines"])
        undos.append("release")
        invoiced = run("invoice", id, order["address"], charged["amount"], priced["tax"])
        return run("confirm", id, order["email"], invoiced["id"], invoiced["paid"])["message"]
    except Exception:
        for undo in reversed(undos):
            run(undo, id)
        raise

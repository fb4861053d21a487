"""The demo's verdict. The engine says how each order stands; what happened comes from the services' ledger."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rich.text import Text

from fsm_engine.cli.demo.worker import DemoFailed
from fsm_engine.cli.output import safe, say, say_columns
from fsm_engine.engine import Engine
from fsm_engine.models import Instance, Status

_NOTHING = Decimal("0.00")


@dataclass(frozen=True)
class _Account:
    """One order, as the services know it."""

    order: Instance
    calls: int
    charges: dict[str, Decimal]
    """By the gateway's reference."""
    refunds: list[str]
    """The charge that each names."""
    stock_held: int

    @classmethod
    def of(cls, order: Instance, ledger: Any) -> "_Account":
        charges = ledger.effects("charge", order.id)
        return cls(
            order,
            len(ledger.calls("charge", order.id)),
            {f"charge-{each.id}": Decimal(each.details["amount"]) for each in charges},
            [each.details["charge"] for each in ledger.effects("refund", order.id)],
            len(ledger.effects("reservation", order.id)) - len(ledger.effects("release", order.id)),
        )

    @property
    def taken(self) -> Decimal:
        return sum(self.charges.values(), _NOTHING)

    @property
    def refunded(self) -> Decimal:
        return sum((self.charges.get(charge, _NOTHING) for charge in self.refunds), _NOTHING)

    @property
    def owed(self) -> Decimal:
        return _NOTHING if self.order.status is Status.CANCELLED else Decimal(self.order.input["amount"])

    def faults(self) -> Iterator[str]:
        id, status = self.order.id, self.order.status
        if len(self.charges) > 1:
            yield f"{id} was charged {len(self.charges)} times"
        if self.taken - self.refunded != self.owed:
            yield f"{id} owes {self.owed}, and was charged {self.taken} and refunded {self.refunded}"
        if not self.charges.keys() >= set(self.refunds):
            yield f"{id} has a refund for a charge that is not its own"
        if status is Status.CANCELLED and self.stock_held:
            yield f"{id} is cancelled, and still holds stock"
        if status is Status.ERROR:
            yield f"{id} is in error"


def count_double_charges(engine: Engine, ledger: Any) -> None:
    accounts = [_Account.of(order, ledger) for order in engine.instances()]
    doubled = sum(len(each.charges) > 1 for each in accounts)
    say("", Text(f"   Charged twice: {doubled} of {len(accounts)} orders so far.", "red" if doubled else "green"))


def check_the_books(engine: Engine, ledger: Any) -> None:
    """Raises DemoFailed unless each order was charged once, or is cancelled and has paid nothing in the end."""
    accounts = [_Account.of(order, ledger) for order in engine.instances()]
    rows = [
        (f"   {each.order.id}", each.order.status, each.calls, len(each.charges), each.taken, each.refunded)
        for each in accounts
    ]
    say("")
    say_columns(
        ["   order", "status", "gateway calls", "charges", "taken", "refunded"],
        [[Text(safe(cell)) for cell in row] for row in rows],
    )
    strangers = {each.subject for each in ledger.effects("charge")} - {each.order.id for each in accounts}
    faults = [fault for account in accounts for fault in account.faults()]
    faults += [f"{id} was charged, and is no order" for id in sorted(strangers)]
    faults += engine.verify()
    if faults:
        say("", Text("   The books are wrong.", "bold red"))
        raise DemoFailed("\n".join(faults))
    taken, refunded = sum(each.taken for each in accounts), sum(each.refunded for each in accounts)
    owed = sum(each.owed for each in accounts)
    say(
        "",
        Text(f"   The ledger balances: {taken} taken - {refunded} refunded = {owed} owed.", "bold green"),
        "   Nobody was charged twice, and verify() finds no fault in the engine's database.",
    )

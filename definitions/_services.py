"""Local stand-ins for outside services. In your own steps, the real clients go where these are called."""

from decimal import Decimal
from typing import Any

from fsm_engine import StepContext

from ._ledger import Ledger


class Services:
    """The engine's `resources` may give the path of the `ledger`, and a `before_reply` hook for it."""

    def __init__(self, ctx: StepContext) -> None:
        resources = ctx.resources or {}
        self._ledger = Ledger(resources.get("ledger"), before_reply=resources.get("before_reply"))

    # These honour an idempotency key: called again with the same key, they only repeat their answer.

    def charge(self, order_id: str, amount: Decimal, *, key: str) -> str:
        return self._once("charge", order_id, key, amount=str(amount))

    def refund(self, order_id: str, charge: str, *, key: str) -> str:
        return self._once("refund", order_id, key, charge=charge)

    def open_review(self, order_id: str, *, key: str) -> str:
        return self._once("review", order_id, key)

    def open_identity_check(self, customer: str, *, key: str) -> str:
        return self._once("kyc", customer, key)

    def reserve(self, order_id: str, *, key: str) -> str:
        return self._once("reservation", order_id, key)

    def release(self, order_id: str, reservation: str, *, key: str) -> str:
        return self._once("release", order_id, key, reservation=reservation)

    def invoice(self, order_id: str, amount: Decimal, *, key: str) -> str:
        return self._once("invoice", order_id, key, amount=str(amount))

    def set_tier(self, account: str, tier: str, *, key: str) -> str:
        return self._once("tier", account, key, tier=tier)

    def use_tool(self, tool: str, argument: str, *, key: str) -> str:
        return self._once("tool", tool, key, argument=argument)

    def post_message(self, to: str, text: str, *, key: str) -> str:
        return self._once("message", to, key, text=text)

    def deploy(self, version: str, *, key: str) -> str:
        return self._once("deployment", version, key)

    def book(self, supplier: str, trip_id: str, *, key: str) -> str:
        return self._once("booking", supplier, key, trip=trip_id)

    def cancel_booking(self, booking: str, *, key: str) -> str:
        return self._once("cancellation", booking, key)

    def debit(self, customer: str, amount: Decimal, *, key: str) -> str:
        return self._once("debit", customer, key, amount=str(amount))

    # These know no idempotency key: every call that gets through is done again.

    def transfer(self, account: str, amount: Decimal) -> str:
        return f"transfer-{self._ledger.serve('transfer', account, None, honour_key=False, amount=str(amount))}"

    def send_mail(self, to: str, text: str, *, tag: str) -> str:
        return f"mail-{self._ledger.serve('mail', to, tag, honour_key=False, text=text)}"

    def find_mail(self, to: str, *, tag: str) -> str | None:
        found = self._ledger.search("mail", to, tag)
        return None if found is None else f"mail-{found}"

    def scripted_model(self, task: str, transcript: list[dict[str, Any]]) -> dict[str, Any]:
        """A language model that bills every call, and whatever the task has one plan: search, publish, answer."""
        reply: dict[str, Any]
        match transcript:
            case []:
                reply = {"tool": "search", "text": task}
            case [*_, {"tool": "search", "result": found}]:
                reply = {"tool": "publish", "text": f"A summary of {found}"}
            case [*_, {"rejected_by": _}]:
                reply = {"text": "The summary was not approved, so nothing was published."}
            case _:
                reply = {"text": "The summary is published."}
        cost = "0.02"
        self._ledger.serve("model", task, None, honour_key=False, cost=cost, turn=str(len(transcript) + 1))
        return {**reply, "cost": cost}

    def _once(self, operation: str, subject: str, key: str, **details: str) -> str:
        return f"{operation}-{self._ledger.serve(operation, subject, key, honour_key=True, **details)}"

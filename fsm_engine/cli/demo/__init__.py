"""`fsm demo`: checkouts meet a lost reply, a killed worker, a cancel and an outage, and the ledger balances."""

from pathlib import Path
from typing import Any

from rich.text import Text

from fsm_engine.cli.demo.books import check_the_books, count_double_charges
from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.cli.demo.narrator import Narrator, say_heading
from fsm_engine.cli.demo.outage import UNTIL_RESTORED, Outage
from fsm_engine.cli.demo.report import suggest_commands
from fsm_engine.cli.demo.worker import LEASE_SECONDS, WorkerProcess
from fsm_engine.cli.output import say
from fsm_engine.engine import Engine
from fsm_engine.models import Notification, Trigger

_SMOOTH, _OUTAGE, _LOST_REPLY, _DECLINED, _LARGE, _CRASHED, _CANCELLED = (f"order-{n}" for n in range(1, 8))
_STRANDED = {"order-8": "42.00", "order-9": "18.75", "order-10": "310.00"}
_AMOUNTS = {
    _SMOOTH: "19.90",
    _OUTAGE: "64.00",
    _LOST_REPLY: "120.50",
    _DECLINED: "35.00",
    _LARGE: "7500.00",
    _CRASHED: "249.00",
    _CANCELLED: "88.00",
    **_STRANDED,
}


def run_demo(folder: Path) -> None:
    """Raises InvalidInput if the folder is not the demo's to use, and DemoFailed if the engine lets it down."""
    home = DemoFolder(folder.expanduser())
    home.start_afresh()
    ledger = home.open_ledger()
    say(
        Text("A checkout: charge the card, reserve the stock, invoice, send an email.", "bold"),
        "The engine, its database and its workers are real. The outside services are",
        "local stand-ins, which write down everything they do in a ledger of their own.",
    )
    inbox: list[Notification] = []
    # Its own sink, whatever FSM_NOTIFY says: a demo must not page anyone.
    with Engine(home.url, notify=inbox.append) as engine:
        engine.load(home.definitions / "checkout.yaml")
        story = _Story(engine, ledger)
        with WorkerProcess(home, stalls_on=_CRASHED) as first:
            story.services_fail(first)
            story.worker_is_killed(first)
        with WorkerProcess(home) as second:
            story.another_takes_over(second)
            count_double_charges(engine, ledger)
            story.a_customer_cancels(second)
            story.an_outage_needs_a_person(second, inbox)
            second.stop()
        say_heading(
            "6. The books", "The engine's orders, beside what the gateway says that it took and gave back."
        )
        check_the_books(engine, ledger)
    suggest_commands(home, crashed=_CRASHED, in_review=_LARGE)


class _Story:
    def __init__(self, engine: Engine, ledger: Any) -> None:
        self._engine = engine
        self._ledger = ledger
        self._narrator = Narrator(engine)

    def services_fail(self, worker: WorkerProcess) -> None:
        say_heading(
            "1. Services fail",
            f"{_SMOOTH} has no trouble. For {_OUTAGE}, invoicing is down for a while.",
            f"For {_LOST_REPLY}, the gateway takes the money but its reply is lost.",
            f"{_DECLINED} has a bad card. {_LARGE} is so large that a person must review it.",
        )
        self._ledger.fail("invoice", _OUTAGE, "unavailable", times=2)
        self._ledger.fail("charge", _LOST_REPLY, "reply lost")
        self._ledger.fail("charge", _DECLINED, "refused")
        orders = [_SMOOTH, _OUTAGE, _LOST_REPLY, _DECLINED, _LARGE]
        self._place(orders)
        self._narrator.tell("worker", f"pid {worker.pid} starts")
        self._narrator.follow(orders, worker)
        self._show_calls("charge", _LOST_REPLY, done="took the money", replayed="took nothing")

    def worker_is_killed(self, worker: WorkerProcess) -> None:
        say_heading(
            "2. The worker is killed at the worst moment",
            "That is after the gateway has taken the money, and before the engine knows.",
        )
        self._place([_CRASHED])
        worker.wait_until_stalled()
        [charge] = self._ledger.effects("charge", _CRASHED)
        self._narrator.tell("gateway", f"took {charge.details['amount']} for {_CRASHED}")
        status = worker.kill()
        self._narrator.tell("worker", f"pid {worker.pid} killed with SIGKILL (status {status})", "bold red")
        state, checkpoints = self._engine.get(_CRASHED).state, len(self._engine.checkpoints(_CRASHED))
        self._narrator.tell(_CRASHED, f"is left in the state {state}, with {checkpoints} checkpoints")

    def another_takes_over(self, worker: WorkerProcess) -> None:
        say_heading(
            "3. Another worker takes over, with no operator",
            f"Once the dead worker's {LEASE_SECONDS}s lease has lapsed, the step is run again. It carries",
            "the same idempotency key, so the gateway can tell that it is a repeat.",
        )
        self._narrator.tell("worker", f"pid {worker.pid} starts")
        self._narrator.follow([_CRASHED], worker)
        self._show_calls("charge", _CRASHED, done="took the money", replayed="took nothing")

    def a_customer_cancels(self, worker: WorkerProcess) -> None:
        say_heading(
            "4. A customer cancels, and gets the money back",
            f"{_CANCELLED} is charged and has its stock, but invoicing is down. A cancel undoes",
            "the finished steps, newest first. The reply to the refund is lost as well.",
        )
        self._ledger.fail("invoice", _CANCELLED, "unavailable", times=UNTIL_RESTORED)
        self._ledger.fail("refund", _CANCELLED, "reply lost")
        self._place([_CANCELLED])
        self._narrator.follow([_CANCELLED], worker, until=Trigger.RETRY)
        self._engine.cancel(_CANCELLED, actor="customer", note="tired of waiting")
        self._narrator.follow([_CANCELLED], worker)
        self._ledger.restore("invoice")
        self._show_calls("refund", _CANCELLED, done="gave the money back", replayed="gave nothing more")

    def an_outage_needs_a_person(self, worker: WorkerProcess, inbox: list[Notification]) -> None:
        say_heading(
            "5. An outage outlasts the retries, and a person is told",
            f"The gateway stays down while {len(_STRANDED)} more orders use up their attempts. The watchdog's",
            "messages are printed here; with FSM_NOTIFY, yours go to Slack, mail or a webhook.",
        )
        outage = Outage(self._engine, self._ledger, self._narrator, inbox, list(_STRANDED))
        outage.begin()
        self._place(list(_STRANDED))
        outage.raise_the_alarm(worker)
        outage.recover(worker)

    def _show_calls(self, operation: str, order: str, *, done: str, replayed: str) -> None:
        answers = {"done": done, "reply lost": f"{done}; reply lost", "replayed": replayed}
        say("", f"   The gateway's record of the {operation} for {order}:")
        for number, call in enumerate(self._ledger.calls(operation, order), 1):
            say(f"     call {number}, key {call.key}: {answers.get(call.outcome, call.outcome)}")

    def _place(self, orders: list[str]) -> None:
        inputs = [{"order_id": id, "amount": _AMOUNTS[id], "email": f"{id}@example.com"} for id in orders]
        self._engine.start_many("checkout", inputs, ids=orders, actor="shop")

"""`fsm demo`: checkouts survive failing services, a killed worker and an outage, and nobody is charged twice."""

from pathlib import Path
from typing import Any

from rich.text import Text

from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.cli.demo.narrator import Narrator, say_heading
from fsm_engine.cli.demo.outage import Outage
from fsm_engine.cli.demo.report import check_the_books, suggest_commands
from fsm_engine.cli.demo.worker import LEASE_SECONDS, WorkerProcess
from fsm_engine.cli.output import say
from fsm_engine.engine import Engine
from fsm_engine.models import Notification

_SMOOTH, _OUTAGE, _LOST_REPLY, _DECLINED, _LARGE, _CRASHED = (f"order-{number}" for number in range(1, 7))
_STRANDED = {"order-7": "42.00", "order-8": "18.75", "order-9": "310.00"}
_AMOUNTS = {
    _SMOOTH: "19.90",
    _OUTAGE: "64.00",
    _LOST_REPLY: "120.50",
    _DECLINED: "35.00",
    _LARGE: "7500.00",
    _CRASHED: "249.00",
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
            say_heading("4. The books", "The engine's orders, beside what the gateway says that it took.")
            check_the_books(engine, ledger)
            story.an_outage_needs_a_person(second, inbox)
            second.stop()
        say("   The books again, for these orders:")
        check_the_books(engine, ledger, only=_STRANDED)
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
        say("", f"   The gateway's record of {_CRASHED}:")
        for number, call in enumerate(self._ledger.calls("charge", _CRASHED), 1):
            answer = {"done": "took the money", "replayed": "took nothing"}.get(call.outcome, call.outcome)
            say(f"     call {number}, key {call.key}: {answer}")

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

    def _place(self, orders: list[str]) -> None:
        inputs = [{"order_id": id, "amount": _AMOUNTS[id], "email": f"{id}@example.com"} for id in orders]
        self._engine.start_many("checkout", inputs, ids=orders, actor="shop")

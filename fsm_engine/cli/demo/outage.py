"""The demo's last act: an outage outlasts the retries, the watchdog says so, and one resume mends it."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from fsm_engine.cli.demo.narrator import Narrator
from fsm_engine.cli.demo.worker import DemoFailed, WorkerProcess
from fsm_engine.cli.output import safe_lines, say
from fsm_engine.engine import Engine
from fsm_engine.models import Notification

UNTIL_RESTORED = 100


class Outage:
    def __init__(
        self, engine: Engine, ledger: Any, narrator: Narrator, inbox: list[Notification], orders: Sequence[str]
    ) -> None:
        """`inbox` is where the engine's sink puts its notifications."""
        self._engine = engine
        self._ledger = ledger
        self._narrator = narrator
        self._inbox = inbox
        self._orders = orders

    def begin(self) -> None:
        for order in self._orders:
            self._ledger.fail("charge", order, "unavailable", times=UNTIL_RESTORED)
        self._narrator.tell("gateway", "goes down", "bold red")

    def raise_the_alarm(self, worker: WorkerProcess) -> None:
        self._narrator.follow(self._orders, worker, tells_retries=False)
        self._watch(open_alerts=len(self._orders), style="yellow")

    def recover(self, worker: WorkerProcess) -> None:
        self._ledger.restore("charge")
        self._narrator.tell("gateway", "is back")
        failed = self._engine.instances(process="checkout", state="charge", status="error", error="Unavailable")
        resumed = failed.resume(actor="operator", note="the gateway is back")
        self._narrator.tell("operator", f"resumes {resumed.changed} orders at once, with the message's filters")
        self._narrator.follow(self._orders, worker, tells_retries=False)
        self._watch(open_alerts=0, style="green")

    def _watch(self, *, open_alerts: int, style: str) -> None:
        self._engine.run_watchdog()
        # Not the pass's own result: the worker's watchdog may have come first.
        found = len(self._engine.alerts())
        if found != open_alerts or not self._inbox:
            counts = f"{found} open alerts and {len(self._inbox)} messages"
            raise DemoFailed(f"the watchdog left {counts}, not {open_alerts} alerts and a message")
        self._narrator.tell("watchdog", f"makes a pass: {found} alerts are open. It sends:")
        for notification in self._inbox:
            say("", *(Text(f"     | {line}", style) for line in safe_lines(notification.text)))
        say("")
        self._inbox.clear()

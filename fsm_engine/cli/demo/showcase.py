"""`fsm demo --serve`: the Monitor on the demo's data, with some things left for a person to do."""

import logging
import socket
import sys
import webbrowser
from pathlib import Path
from threading import Thread
from typing import Any

from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.cli.demo.narrator import say_heading
from fsm_engine.cli.demo.outage import UNTIL_RESTORED
from fsm_engine.cli.demo.worker import PATIENCE_SECONDS
from fsm_engine.cli.monitoring import LOOPBACK, run_monitor
from fsm_engine.cli.output import logging_to_stderr
from fsm_engine.engine import Engine

_CUSTOMERS = ("acme", "globex", "initech")
_SMOOTH, _STRANDED = range(11, 30), range(30, 34)


def serve_demo(folder: Path, listener: socket.socket) -> None:
    home = DemoFolder(folder.expanduser())
    # No sink but a silent one, whatever FSM_NOTIFY says: a demo must not page anyone.
    with Engine(home.url, resources={"ledger": home.ledger}, notify=lambda notification: None) as engine:
        engine.load(home.definitions)
        with logging_to_stderr(logging.CRITICAL):
            leave_things_to_do(engine, home.open_ledger())
        say_heading(
            "The Monitor",
            f"{len(_STRANDED)} more orders failed in another outage. The gateway is back, so resume them.",
            'payout-1 lost its bank\'s reply. It did happen: answer yes, with {"reference": "TX-1"}.',
            "order-5, claim-1 and contract-17 wait for approval. The last two check who you are acting",
            "as: two different people for the claim, and each of its approvers for the contract.",
            "loan-1 is in the inbox of anyone with the role credit, and needs two of them.",
            "",
        )
        with logging_to_stderr():
            run_monitor(engine, listener, LOOPBACK, with_worker=True, when_up=_open_in_a_browser)


def leave_things_to_do(engine: Engine, ledger: Any) -> None:
    for number in [*_SMOOTH, *_STRANDED]:
        id, customer = f"order-{number}", _CUSTOMERS[number % len(_CUSTOMERS)]
        if number in _STRANDED:
            ledger.fail("charge", id, "unavailable", times=UNTIL_RESTORED)
        order = {"order_id": id, "amount": f"{number * 7}.50", "email": f"{customer}@example.com"}
        engine.start("checkout", order, id=id, labels={"customer": customer}, actor="shop")
    ledger.fail("transfer", "account-7", "reply lost")
    payout = {"account": "account-7", "amount": "1200.00", "email": "acme@example.com"}
    engine.start("payout", payout, id="payout-1", actor="payroll")
    engine.start("contract", {"contract_id": "C-17"}, id="contract-17", actor="sales")
    engine.start(
        "expense",
        {"employee": "intern", "amount": "1840.00", "purpose": "a conference"},
        id="claim-1",
        actor="intern",
    )
    engine.fire("claim-1", "submit", actor="intern")
    loan = {"customer": "7", "amount": "9000.00", "account": "account-9", "email": "kim@example.com"}
    engine.start("loan", loan | {"requester": "clerk"}, id="loan-1", actor="clerk")
    engine.send_to("loan", {"customer": "7"}, "kyc_result", {"passed": True}, key="delivery-1", actor="kyc")
    with engine.worker():
        for id in ["payout-1", *(f"order-{number}" for number in [*_SMOOTH, *_STRANDED])]:
            engine.wait(id, PATIENCE_SECONDS)
    ledger.restore("charge")
    engine.run_watchdog()


def _open_in_a_browser(url: str) -> None:
    if sys.stdout.isatty():
        # On a thread, since some browsers return only when they are closed.
        Thread(target=webbrowser.open, args=(url,), daemon=True).start()

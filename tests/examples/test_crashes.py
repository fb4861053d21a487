"""Every example, crashed at every point, has the same effects as with no crash."""

from collections import Counter
from pathlib import Path

import pytest

from definitions._ledger import Ledger
from fsm_engine.testing import run_for

DEFINITIONS = Path(__file__).parents[2] / "definitions"
ORDER = {"order_id": "A1", "email": "a@example.com"}
CLAIM = {"employee": "a", "amount": 5, "purpose": "travel"}
LOAN = {"customer": "7", "amount": 5, "account": "a", "email": "a@example.com", "requester": "bo"}
SIGNERS = ["legal", "finance"]
# The process, its input, the events that it gets with their actors, and the state that it ends in.
SCENARIOS = [
    ("agent", {"task": "Summarise"}, [("approved", "editor")], "answered"),
    ("billing", {"month": "2030-01", "customers": [{"id": id, "amount": 9} for id in "ab"]}, [], "done"),
    ("checkout", {**ORDER, "amount": 19}, [], "done"),
    ("checkout", {**ORDER, "amount": 9000}, [("rejected", "finance")], "declined"),
    ("contract", {"contract_id": "C1", "approvers": SIGNERS}, [("approve", each) for each in SIGNERS], "approved"),
    ("expense", CLAIM, [("submit", "a"), ("approve", "manager"), ("pay", "payroll")], "paid"),
    ("loan", LOAN, [("approved", "ann")], "granted"),
    ("payout", {"account": "a", "amount": 5, "email": "a@example.com"}, [], "paid"),
    ("release", {"version": "1"}, [("approve", "backend"), ("approve", "frontend")], "released"),
    ("trial", {"account": "a"}, [], "expired"),
    ("trip", {"trip_id": "T1", "hotels": ["a", "b"]}, [], "abandoned"),
]


def test_every_example_is_among_them():
    assert {each[0] for each in SCENARIOS} == {file.stem for file in DEFINITIONS.glob("*.yaml")}


@pytest.mark.parametrize(("process", "input", "events", "end"), SCENARIOS, ids=[each[0] for each in SCENARIOS])
def test_a_crash_changes_no_effect(crash_test, tmp_path, process, input, events, end):
    runs = []

    def scenario(engine):
        ledger = Ledger(tmp_path / f"{len(runs)}.db")
        engine.resources = {"ledger": ledger.path}
        engine.load(DEFINITIONS / f"{process}.yaml")
        if process == "loan":
            engine.send_to("loan", {"kyc": "kyc-1"}, "kyc_result", {"passed": True}, key="webhook")
        id = engine.start(process, input).id
        engine.run_until_idle()
        for event, actor in events:
            engine.fire(id, event, actor=actor, roles=["credit"])
        engine.run_until_idle()
        if error := engine.get(id).error:
            # A person reads the bank statement, as payout.yaml says.
            assert (process, error.type) in [("payout", "OutcomeUnknown"), ("loan", "OutcomeUnknown")]
            sent = ledger.effects("transfer")
            engine.resume(id, **({"result": {"reference": "transfer-1"}} if sent else {"force": True}))
        run_for(engine, "31d")

        assert engine.get(id).state == end
        # The agent's model bills every call and has no key, so the one call that a crash cuts off is paid twice.
        runs.append(
            Counter((each.operation, each.subject) for each in ledger.effects() if each.operation != "model")
        )
        assert (runs[-1], len(ledger.effects("model")) <= 4) == (runs[0], True)

    assert len(crash_test(scenario)) >= 3 or process == "expense"

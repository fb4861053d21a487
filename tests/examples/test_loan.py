from datetime import UTC, datetime

import pytest

from fsm_engine import AlreadyExists, InvalidTransition, NotAllowed
from tests.support.processes import where

LOAN = {"customer": "7", "amount": "9000", "account": "DE-1", "email": "kim@example.com", "requester": "Bo"}
CREDIT = ["credit"]


def in_review(engine, **changes):
    engine.start("loan", LOAN | changes, id="loan-1")
    engine.run_until_idle()
    ref = engine.get("loan-1").identifiers["kyc"]
    assert engine.send_to("loan", {"kyc": ref}, "kyc_result", {"passed": True}, key="w1").outcome == "applied"


def test_a_loan_is_granted_after_an_early_webhook_and_two_approvals(engine, ledger):
    early = engine.send_to("loan", {"kyc": "kyc-1"}, "kyc_result", {"passed": True}, key="w1")
    assert (early.outcome, early.instance) == ("kept", None)
    engine.start("loan", LOAN, id="loan-1")
    engine.run_until_idle()

    [task] = engine.tasks(actor="ann", roles=CREDIT)
    assert (task.instance_id, task.title) == ("loan-1", "Loan of 9000 to customer 7")
    assert task.due == datetime(2030, 1, 3, tzinfo=UTC)
    for actor, roles in ("bo", CREDIT), ("left the group", []):
        with pytest.raises(NotAllowed):
            engine.fire("loan-1", "approved", actor=actor, roles=roles)
    engine.fire("loan-1", "approved", actor="ann", roles=CREDIT)
    assert where(engine, "loan-1") == "paused/waiting review"
    engine.fire("loan-1", "approved", actor="cy", roles=CREDIT)
    engine.run_until_idle()

    [found] = engine.instances(labels={"email": "kim@example.com"}, where="input.amount > 5000")
    assert (found.status, found.output["approved_by"]) == ("completed", ["ann", "cy"])
    assert len(ledger.effects("transfer")) == 1


def test_a_customer_has_one_open_loan_and_is_free_after_a_cancel(engine):
    engine.start("loan", LOAN, id="loan-1")
    with pytest.raises(AlreadyExists) as clash:
        engine.start("loan", LOAN)
    assert clash.value.instance_id == engine.find("loan", {"customer": 7}).id == "loan-1"

    engine.cancel("loan-1")

    assert engine.start("loan", LOAN).id == engine.find("loan", {"customer": 7}).id


def test_a_rejection_needs_a_reason(engine):
    in_review(engine)
    with pytest.raises(InvalidTransition, match=r"^Say why\.$"):
        engine.fire("loan-1", "rejected", actor="ann", roles=CREDIT)

    assert engine.fire("loan-1", "rejected", {"reason": "no income"}, actor="ann", roles=CREDIT).state == "refused"


def test_an_overdue_review_alerts_and_reaches_the_head_of_credit(engine, clock):
    in_review(engine, amount="100")
    clock.advance("47h")
    assert not engine.run_watchdog() and not engine.tasks(actor="dee", roles=["head_of_credit"])

    clock.advance("1h")
    engine.run_until_idle()

    assert [alert.kind for alert in engine.run_watchdog()] == ["paused"]
    assert engine.tasks(actor="dee", roles=["head_of_credit"]).count() == 1
    assert engine.fire("loan-1", "approved", actor="dee", roles=["head_of_credit"]).state == "payout"

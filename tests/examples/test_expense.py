"""No test here runs a worker."""

import pytest

from fsm_engine import InvalidTransition


def submitted(engine, amount):
    claim = engine.start("expense", {"employee": "engineer", "amount": amount, "purpose": "travel"})
    return engine.fire(claim.id, "submit", actor="engineer").id


def test_a_small_claim_needs_only_the_manager(engine, ledger):
    claim = submitted(engine, "1000")
    assert engine.fire(claim, "approve", actor="manager").state == "approved"
    paid = engine.fire(claim, "pay", actor="payroll")

    assert (paid.status, paid.output) == ("completed", {"approvers": ["manager"]})
    assert (engine.checkpoints(claim), ledger.calls()) == ([], [])


def test_a_large_claim_needs_two_people_other_than_the_employee(engine):
    claim = submitted(engine, "1000.01")
    with pytest.raises(InvalidTransition):
        engine.fire(claim, "approve", actor="engineer")
    assert engine.fire(claim, "approve", actor="manager").state == "finance_review"
    for actor in ("engineer", "manager"):
        with pytest.raises(InvalidTransition):
            engine.fire(claim, "approve", actor=actor)
    engine.fire(claim, "approve", actor="controller")

    assert engine.fire(claim, "pay").output == {"approvers": ["manager", "controller"]}


def test_a_claim_that_is_sent_back_loses_its_approvals(engine):
    claim = submitted(engine, "2000")
    engine.fire(claim, "approve", actor="manager")
    returned = engine.fire(claim, "send_back", {"reason": "no receipt"}, actor="controller")

    assert (returned.state, returned.vars) == ("draft", {"approvers": [], "sent_back_because": "no receipt"})


def test_a_claim_under_review_can_be_rejected_but_not_paid(engine):
    claim = submitted(engine, "20")
    with pytest.raises(InvalidTransition) as refusal:
        engine.fire(claim, "pay")

    assert sorted(refusal.value.allowed) == ["approve", "reject", "send_back"]
    assert engine.fire(claim, "reject", actor="manager").status == "cancelled"

import pytest

from fsm_engine.testing import run_for

APPROVERS = ["legal", "finance", "security", "privacy", "sales"]


@pytest.fixture
def contract(engine):
    id = engine.start("contract", {"contract_id": "C1"}).id
    engine.run_until_idle()
    return id


def test_only_the_silent_are_reminded_and_all_five_are_needed(engine, ledger, contract):
    for approver in APPROVERS[1:]:
        engine.fire(contract, "approve", actor=approver)
    run_for(engine, "4d")
    assert [len(ledger.effects("message", approver)) for approver in APPROVERS] == [2, 1, 1, 1, 1]

    assert engine.fire(contract, "approve", actor="legal").output == {"approved_by": APPROVERS}


def test_one_rejection_or_two_weeks_end_it(engine, contract):
    rejected = engine.start("contract", {"contract_id": "C2"}).id
    run_for(engine, "13d")
    assert engine.fire(rejected, "reject", actor="privacy").state == "rejected"
    assert engine.get(contract).state == "approval"

    run_for(engine, "1d")
    assert engine.get(contract).state == "expired"
    assert {instance.status for instance in engine.instances(branches=True)} == {"cancelled"}


def test_answers_that_are_sent_while_a_message_goes_out_are_kept(engine):
    id = engine.start("contract", {"contract_id": "C1"}).id
    for approver in APPROVERS:
        assert engine.send(id, "approve", actor=approver).outcome == "kept"
    engine.run_until_idle()
    assert engine.get(id).output == {"approved_by": APPROVERS}

import pytest

from definitions._ledger import Fault
from fsm_engine import InvalidTransition
from fsm_engine.testing import run_for

ACCOUNT, EMAIL = "account-1", "seller@example.com"


def pay_out(engine):
    engine.start("payout", {"account": ACCOUNT, "amount": "250.00", "email": EMAIL}, id="P1")
    run_for(engine, "1h")
    return engine.get("P1")


def test_the_money_is_sent_and_its_owner_is_told(engine, ledger):
    payout = pay_out(engine)

    transfer, mail = ledger.effects()
    assert transfer.details == {"amount": "250.00"}
    assert payout.output == {"reference": f"transfer-{transfer.id}"}
    assert (mail.subject, mail.details["text"]) == (EMAIL, f"We have sent you 250.00, as transfer-{transfer.id}.")


@pytest.mark.parametrize(
    ("word", "transfers"), [({"result": {"reference": "transfer-1"}}, 1), ({"force": True}, 2)]
)
def test_a_transfer_in_doubt_is_repeated_only_on_a_persons_word(engine, ledger, word, transfers):
    ledger.fail("transfer", ACCOUNT, Fault.REPLY_LOST)
    assert pay_out(engine).error.type == "OutcomeUnknown"
    assert len(ledger.calls()) == 1
    with pytest.raises(InvalidTransition):
        engine.resume("P1")

    engine.resume("P1", **word)
    engine.run_until_idle()

    assert engine.get("P1").status == "completed"
    assert (len(ledger.effects("transfer")), len(ledger.effects("mail"))) == (transfers, 1)


def test_a_bank_that_says_it_is_down_is_waited_for(engine, ledger):
    ledger.fail("transfer", ACCOUNT, times=2)

    assert pay_out(engine).status == "completed"
    assert (len(ledger.calls("transfer")), len(ledger.effects("transfer"))) == (3, 1)


def test_a_refused_transfer_sends_no_mail(engine, ledger):
    ledger.fail("transfer", ACCOUNT, Fault.REFUSED)

    assert pay_out(engine).state == "refused"
    assert (len(ledger.calls()), ledger.effects()) == (1, [])


@pytest.mark.parametrize(
    ("fault", "calls"),
    [(Fault.REPLY_LOST, ["mail", "find mail"]), (Fault.UNAVAILABLE, ["mail", "find mail", "mail"])],
)
def test_the_mail_is_sent_again_only_if_the_lookup_finds_none(engine, ledger, fault, calls):
    ledger.fail("mail", EMAIL, fault)

    assert pay_out(engine).status == "completed"
    assert [call.operation for call in ledger.calls(subject=EMAIL)] == calls
    assert len(ledger.effects("mail")) == 1

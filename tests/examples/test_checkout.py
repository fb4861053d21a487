import pytest

from definitions._ledger import Fault
from fsm_engine.testing import run_for

EMAIL = "customer@example.com"


def place_order(engine, amount="19.90"):
    engine.start("checkout", {"order_id": "A1", "amount": amount, "email": EMAIL}, id="A1")
    engine.run_until_idle()
    return engine.get("A1")


def happened(ledger):
    return [effect.operation for effect in ledger.effects()]


def test_an_order_is_charged_reserved_invoiced_and_mailed(engine, ledger):
    order = place_order(engine)

    assert order.status == "completed"
    assert happened(ledger) == ["charge", "reservation", "invoice", "mail"]
    charge, _, invoice, mail = ledger.effects()
    assert charge.details == {"amount": "19.90"}
    assert order.output == {"invoice": f"invoice-{invoice.id}"}
    assert order.output["invoice"] in mail.details["text"]
    assert len(ledger.calls()) == 4


def test_lost_replies_double_neither_the_charge_nor_the_mail(engine, ledger):
    ledger.fail("charge", "A1", Fault.REPLY_LOST)
    ledger.fail("mail", EMAIL, Fault.REPLY_LOST)
    place_order(engine)
    run_for(engine, "1m")

    assert engine.get("A1").status == "completed"
    assert happened(ledger) == ["charge", "reservation", "invoice", "mail"]
    assert [call.outcome for call in ledger.calls("charge")] == ["reply lost", "replayed"]
    assert len(ledger.calls("mail")) == 1


def test_invoicing_is_retried_past_the_default_five_attempts(engine, ledger):
    ledger.fail("invoice", "A1", times=7)
    assert place_order(engine).reason == "retrying"
    run_for(engine, "1h")

    assert engine.get("A1").status == "completed"
    assert (len(ledger.calls("invoice")), len(ledger.effects("invoice"))) == (8, 1)
    assert len(ledger.calls("charge")) == 1


def test_a_declined_card_is_tried_once_and_nothing_happens(engine, ledger):
    ledger.fail("charge", "A1", Fault.REFUSED)
    order = place_order(engine)

    assert (order.status, order.state) == ("cancelled", "declined")
    assert (len(ledger.calls()), ledger.effects()) == (1, [])


def test_a_large_order_waits_for_approval(engine, ledger):
    order = place_order(engine, "5000.01")
    assert (order.status, order.state) == ("paused", "review")
    assert happened(ledger) == ["charge", "review"]

    engine.fire("A1", "approved", actor="supervisor")
    engine.run_until_idle()

    assert engine.get("A1").vars == {"approver": "supervisor"}
    assert happened(ledger) == ["charge", "review", "reservation", "invoice", "mail"]


@pytest.mark.parametrize("review", ["rejected", "forgotten"])
def test_a_large_order_that_is_not_approved_is_refunded(engine, ledger, review):
    charge = place_order(engine, "9000").steps["charge"]
    if review == "rejected":
        engine.fire("A1", "rejected")
    run_for(engine, "3d" if review == "forgotten" else 0)

    assert engine.get("A1").status == "cancelled"
    assert happened(ledger) == ["charge", "review", "refund"]
    assert ledger.effects("refund")[0].details == charge


@pytest.mark.parametrize(
    ("service", "subject", "afterwards"), [("invoice", "A1", ["release", "refund"]), ("mail", EMAIL, ["invoice"])]
)
def test_a_cancel_undoes_the_order_only_until_it_is_invoiced(engine, ledger, service, subject, afterwards):
    ledger.fail(service, subject)
    place_order(engine)
    engine.cancel("A1")
    run_for(engine, "1m")

    assert engine.get("A1").status == "cancelled"
    assert happened(ledger) == ["charge", "reservation", *afterwards]


def test_an_outage_of_the_gateway_alerts_at_once_and_a_resume_clears_it(engine, ledger):
    ledger.fail("charge", "A1", times=9)
    place_order(engine)
    run_for(engine, "10s")
    assert [(alert.kind, alert.error) for alert in engine.run_watchdog()] == [("error", "Unavailable")]

    ledger.restore("charge")
    engine.resume("A1")
    engine.run_until_idle()
    engine.run_watchdog()

    assert (engine.get("A1").status, engine.alerts()) == ("completed", [])
    assert (len(ledger.calls("charge")), len(ledger.effects("charge"))) == (4, 1)


def test_a_forgotten_review_alerts_before_it_lapses(engine, clock):
    place_order(engine, "9000")
    clock.advance("1d")

    assert [(alert.kind, alert.state) for alert in engine.run_watchdog()] == [("paused", "review")]

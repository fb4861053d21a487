from decimal import Decimal

from definitions._ledger import Fault
from fsm_engine.testing import run_for

RUN = {"month": "2030-01", "customers": [{"id": id, "amount": "9.90"} for id in "abc"]}


def test_a_resume_repeats_only_the_failed_customer_and_a_second_run_nobody(engine, ledger):
    ledger.fail("debit", "a", Fault.UNAVAILABLE, times=5)
    ledger.fail("debit", "b", Fault.REFUSED, times=2)
    first = engine.start("billing", RUN).id
    run_for(engine, "1m")
    assert (engine.get(first).error.type, engine.get(first).branches.completed) == ("Unavailable", 2)

    engine.resume(first)
    engine.run_until_idle()
    assert engine.get(first).output == {"collected": Decimal("19.80"), "unpaid": ["b"]}
    assert [len(ledger.calls("debit", id)) for id in "abc"] == [6, 1, 1]

    second = engine.start("billing", RUN).id
    engine.run_until_idle()
    assert engine.get(second).output == engine.get(first).output
    assert [effect.subject for effect in ledger.effects("debit")] == ["c", "a"]

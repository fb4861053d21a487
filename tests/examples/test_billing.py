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


def run_of(shop, customers, **more):
    return {
        **RUN,
        "shop": shop,
        "customers": [{"id": f"{shop}{n}", "amount": 1} for n in range(customers)],
        **more,
    }


def test_a_small_shop_takes_turns_with_a_large_one_and_an_urgent_run_goes_first(engine, ledger):
    engine.start_many("billing", [run_of("large", 20), run_of("small", 2), run_of("urgent", 2, urgent=True)])
    engine.worker(concurrency=1).run(until_idle=True)
    first = [effect.subject for effect in ledger.effects("debit")][:6]
    assert first == ["urgent0", "urgent1", "large0", "small0", "large1", "small1"]


def test_a_run_waits_out_an_outage(engine, ledger):
    run = run_of("s", 12)
    for customer in run["customers"]:
        ledger.fail("debit", customer["id"], Fault.UNAVAILABLE, times=4)
    started = engine.start("billing", run).id
    run_for(engine, "10m")
    assert [each.kind for each in engine.run_watchdog()] == ["pool_down"]
    run_for(engine, "20m")
    assert engine.get(started).output == {"collected": 12, "unpaid": []}

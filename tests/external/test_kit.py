"""`stub` and `crash_test`."""

import pytest

from fsm_engine import NotFound
from fsm_engine.testing import crash_test, run_for, stub
from tests.external.remote import charging, launch_charge
from tests.support.processes import Script, launch, register, where


def test_stubs_stand_in_for_an_external_step_its_lookup_and_its_undo(engine):
    states = charging(args={"amount": 5}, lookup="find", undo="refund", next="wait")
    launch(engine, {**states, "wait": {"after": {"delay": "1d", "to": "off"}}, "off": {"end": "cancelled"}})
    with pytest.raises(NotFound, match="did you mean 'charge'"):
        stub(engine, "chrage")
    charge, find, refund = stub(engine, "charge", OSError, "receipt"), stub(engine, "find"), stub(engine, "refund")
    run_for(engine, "2d")
    assert (charge.calls, find.calls) == ([{"amount": 5}] * 2, [{"amount": 5}])
    assert (refund.contexts[0].result, where(engine)) == ("receipt", "cancelled off")


def test_a_stub_is_for_one_process_if_it_is_told_so(engine):
    launch_charge(engine)
    register(engine, charging(), name="q")
    engine.start("q", id="other")
    stub(engine, "charge", process="q")
    engine.run_until_idle()
    assert (where(engine), where(engine, "other")) == ("started pay", "completed done")


def test_a_function_of_the_same_name_has_no_say_in_a_stub_and_never_takes_its_place(engine):
    steps = {"charge": lambda card: pytest.fail("it is external")}
    launch_charge(engine, steps, args={"amount": 5})
    stub(engine, "charge", "receipt")
    register(engine, charging(args={"amount": 5}))
    engine.run_until_idle()
    assert engine.get("i").steps == {"pay": "receipt"}
    charge = Script()
    register(engine, charging(), {"charge": charge})
    engine.start("p", id="later")
    engine.run_until_idle()
    assert (where(engine, "later"), charge.count) == ("started pay", 0)


def paying(*, asks_first=True, stubs=("charge", "find")):
    def scenario(fsm):
        charges = []
        launch_charge(fsm, **{"lookup": "find"} if asks_first else {})
        doing = {"charge": lambda ctx: charges.append(1), "find": lambda ctx: len(charges) or None}
        for step in stubs:
            stub(fsm, step, doing[step])
        run_for(fsm, "1h")
        assert (where(fsm), charges) == ("completed done", [1])

    return scenario


def test_crash_test_tries_every_point_of_an_external_step():
    points = crash_test(paying(), doubt=True)
    assert [point.partition(" charge ")[0] for point in points] == [
        "before",
        "after the effect of",
        "after the checkpoint of",
        "a lost reply from",
        "a late success of",
    ]
    with pytest.raises(AssertionError, match="a crash after the effect of charge"):
        crash_test(paying(asks_first=False, stubs=["charge"]))


def test_crash_test_names_the_external_step_that_has_no_stub():
    def asserting_nothing(fsm):
        launch(fsm, {"own": {"run": "own", "next": "pay"}, **charging()}, {"own": Script()})
        fsm.run_until_idle()

    for scenario, step in (
        (paying(stubs=[]), "charge"),
        (paying(stubs=["charge"]), "find"),
        (asserting_nothing, "charge"),
    ):
        with pytest.raises(AssertionError, match=f"the external step p/{step}.*`stub`"):
            crash_test(scenario)

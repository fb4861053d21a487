"""The check that follows each kill test tells a repeat from an attempt that a late success overtook."""

from types import SimpleNamespace

import pytest

from fsm_engine.testing import FakeClock
from tests.effects.bank import TIMEOUT, WAIT, begin, pay
from tests.support.invariants import check_none_repeated


@pytest.fixture
def clock():
    return FakeClock("2030-01-01T00:00:00Z")


@pytest.mark.parametrize("attempts_of_the_next_step", [1, 3])
def test_only_the_attempts_that_began_before_a_late_success_are_excused(engine, bank, attempts_of_the_next_step):
    slow = bank.slowly()
    bank.ship.script = [*[OSError()] * (attempts_of_the_next_step - 1), "shipped"]
    charge = pay(timeout=TIMEOUT, retry={"attempts": 2, "delay": 0}, catch={"OSError": "ship"})
    ship = {"ship": {"run": "ship", "retry": {"attempts": 3, "delay": 0}, "next": "wait"}}
    begin(engine, charge | ship | WAIT, bank.steps(slow, OSError()))
    slow.finish(engine)
    assert (bank.charge.count, bank.ship.count) == (2, attempts_of_the_next_step)
    [late] = [each for each in engine.checkpoints("i") if each.step == "charge"]

    def calls(count):
        key = late.idempotency_key
        return [SimpleNamespace(key=key, attempt=n, receipt=f"r{n}") for n in range(1, count + 1)]

    check_none_repeated(engine, [late], calls(2))
    with pytest.raises(AssertionError, match="a step ran again"):
        check_none_repeated(engine, [late], calls(3))

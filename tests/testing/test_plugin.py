import subprocess
import sys

import pytest

from fsm_engine import NotFound
from fsm_engine.testing import Stub, run_for, stub
from fsm_engine.testing.coverage import rows_of
from tests.support.processes import DONE, Declined, launch, register, where

ORDER = """
name: order
initial: charge
on: {withdrawn: refused}
states:
  charge:
    run: charge
    catch: {ValueError: refused}
    next: [{when: input.large, to: review}, {to: paid}]
  review: {on: {approved: paid}, after: {delay: 3d, to: refused}}
  paid: {end: completed}
  refused: {end: cancelled}
"""
TESTS = """
from fsm_engine.testing import Stub, run_for

def test_large(fsm, fsm_clock):
    fsm.load("order.yaml", {"charge": Stub()})
    order = fsm.start("order", {"large": True})
    run_for(fsm, "3d")
    assert (fsm.get(order.id).state, fsm_clock.now().day) == ("refused", 4)

def test_small(crash_test):
    def scenario(fsm):
        fsm.load("order.yaml", {"charge": Stub()})
        order = fsm.start("order", {"large": False})
        fsm.run_until_idle()
        assert fsm.get(order.id).state == "paid"
    crash_test(scenario)
"""


@pytest.fixture
def fsm_url(url):
    return url


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_coverage_adds_up_the_rows_of_all_tests_and_processes(tmp_path):
    (tmp_path / "order.yaml").write_text(ORDER)
    (tmp_path / "test_order.py").write_text(TESTS)
    report = run_pytest(tmp_path, "--fsm-coverage", "--numprocesses=2").partition("fsm coverage")[2]
    assert report.splitlines()[1:-1] == [
        "order: 3 of 6 rows taken",
        "  never taken  charge: catch ValueError -> refused",
        "  never taken  any state: on withdrawn -> refused",
        "  never taken  review: on approved -> paid",
    ]


def test_another_test_suite_loads_nothing_but_the_plugin(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test():\n"
        "    print(sorted(name for name in sys.modules if name.startswith(('fsm_', 'sqlalchemy', 'pydantic'))))"
    )
    loaded = [
        "fsm_engine",
        "fsm_engine.support",
        "fsm_engine.support.lazy",
        "fsm_engine.testing",
        "fsm_engine.testing.plugin",
    ]
    printed = run_pytest(tmp_path, "-s")
    assert (str(loaded) in printed, "fsm coverage" in printed) == (True, False)


def test_coverage_tells_rows_of_one_target_apart_and_sees_into_branches(fsm):
    branch = {"initial": "w", "states": {"w": {"on": {"x": "z", "y": "z"}}, "z": DONE}}
    launch(fsm, {"a": {"parallel": {"b": branch}, "next": [{"when": "False", "to": "done"}, "done"]}})
    fsm.fire("i", "y")
    assert rows_of(fsm)["p"] == {
        "a: next when False -> done": False,
        "a: next -> done": True,
        "a/b/w: on x -> z": False,
        "a/b/w: on y -> z": True,
    }


def test_a_stub_has_its_outcomes_in_turn_and_is_given_what_the_real_step_would_be(fsm):
    def charge(amount: int):
        raise AssertionError("the real step")

    register(fsm, {"a": {"run": "charge", "args": {"amount": "=input.n"}, "next": "done"}}, {"charge": charge})
    charges = stub(fsm, "charge", TimeoutError, OSError("down"), lambda ctx: ctx.attempt)
    fsm.start_many("p", [{"n": "5"}, {"n": "five"}], ids=["i", "unfit"])
    run_for(fsm, "1m")
    assert (fsm.get("i").steps, fsm.get("unfit").error.type) == ({"a": 3}, "InvalidArguments")
    assert (charges.calls, len({ctx.idempotency_key for ctx in charges.contexts})) == ([{"amount": 5}] * 3, 1)
    with pytest.raises(NotFound, match="did you mean 'charge'"):
        stub(fsm, "chrage")


def test_a_stub_can_stand_for_a_step_that_is_not_written_yet(fsm):
    states = {"a": {"run": "charge", "catch": {"Declined": "done"}, "next": "a"}}
    launch(fsm, states, {"charge": Stub("paid", Declined)})
    fsm.run_until_idle()
    assert (where(fsm), fsm.get("i").steps) == ("completed done", {"a": "paid"})

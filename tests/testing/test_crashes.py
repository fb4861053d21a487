import itertools
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from fsm_engine import step
from fsm_engine.testing import Stub, crash_test, run_for
from tests.support import postgres
from tests.support.processes import launch, where

CHECKOUT = {
    "charge": {"run": "charge", "undo": "refund", "next": "review"},
    "review": {"after": {"delay": "1d", "to": "lapsed"}},
    "lapsed": {"end": "cancelled"},
}


@pytest.fixture(params=["sqlite", "postgres"])
def databases(request, tmp_path):
    if request.param == "sqlite":
        yield None
        return
    server, migrated = map(request.getfixturevalue, ("postgres_server", "migrated_postgres"))
    with ExitStack() as made:
        yield lambda: made.enter_context(postgres.empty_database(server, migrated))


def checkout(*, keyed):
    def scenario(engine):
        books, numbers = {"charge": set(), "refund": set()}, itertools.count()
        steps = {
            name: lambda ctx, name=name: books[name].add(ctx.idempotency_key if name in keyed else next(numbers))
            for name in books
        }
        launch(engine, CHECKOUT, steps)
        run_for(engine, "2d")
        assert where(engine) == "cancelled lapsed"
        assert (len(books["charge"]), len(books["refund"])) == (1, 1)

    return scenario


def test_it_passes_steps_that_use_their_keys_and_tries_every_point(databases):
    assert crash_test(checkout(keyed=["charge", "refund"]), url=databases) == [
        "before charge (p at charge)",
        "after the effect of charge (p at charge), before its checkpoint",
        "after the checkpoint of charge (p at charge)",
        "before the undo refund (p at charge)",
        "after the effect of the undo refund (p at charge), before its checkpoint",
        "after the checkpoint of the undo refund (p at charge)",
    ]


@pytest.mark.parametrize(("keyed", "twice"), [("refund", "charge"), ("charge", "the undo refund")])
def test_it_names_the_first_point_at_which_something_happens_twice(databases, keyed, twice):
    with pytest.raises(AssertionError, match=rf"a crash after the effect of {twice} \(p at charge\), before its"):
        crash_test(checkout(keyed=[keyed]), url=databases)


def test_with_doubt_it_also_loses_each_reply_and_lets_each_step_succeed_late(databases):
    points = crash_test(checkout(keyed=["charge", "refund"]), url=databases, doubt=True)
    assert [point for point in points if point.startswith("a ")] == [
        "a lost reply from charge (p at charge)",
        "a late success of charge (p at charge)",
        "a lost reply from the undo refund (p at charge)",
        "a late success of the undo refund (p at charge)",
    ]
    assert len(points) == 10


def test_a_lost_reply_shows_a_catch_that_takes_a_timeout_for_a_refusal(databases):
    def scenario(engine):
        books = set()
        steps = {"charge": lambda: books.add("paid"), "refund": lambda: books.discard("paid")}
        charge = {"run": "charge", "undo": "refund", "catch": {"TimeoutError": "lapsed"}, "next": "lapsed"}
        launch(engine, {"charge": charge, "lapsed": {"end": "cancelled"}}, steps)
        engine.run_until_idle()
        assert not books

    assert len(crash_test(scenario, url=databases)) == 6
    with pytest.raises(AssertionError, match=r"^a lost reply from charge \(p at charge\) breaks the scenario"):
        crash_test(scenario, url=databases, doubt=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_late_success_comes_after_the_retry_and_what_followed_it(databases, is_async):
    def scenario(engine):
        calls = []

        def hold(ctx):
            calls.append(f"hold {ctx.attempt}")

        async def hold_async(ctx):
            hold(ctx)

        states = {"a": {"run": "hold", "next": "b"}, "b": {"run": "ship", "next": "done"}}
        launch(engine, states, {"hold": hold_async if is_async else hold, "ship": lambda: calls.append("ship")})
        engine.run_until_idle()
        assert calls[-1] == "ship", calls

    with pytest.raises(AssertionError, match=r"^a late success of hold .*\['hold 2', 'ship', 'hold 1'\]"):
        crash_test(scenario, url=databases, doubt=True)


def test_a_transactional_step_needs_no_key(databases):
    calls = []

    @step(transactional=True)
    def work(ctx):
        calls.append(ctx.attempt)
        ctx.connection.execute(sa.text("CREATE TABLE only_once (x INTEGER)"))

    def scenario(engine):
        launch(engine, {"a": {"run": "work", "retry": False, "next": "done"}}, {"work": work})
        engine.run_until_idle()
        assert where(engine) == "completed done"

    assert len(crash_test(scenario, url=databases)) == 3
    assert calls == [1, 1, 2, 1, 2, 1, 1]
    assert len(crash_test(scenario, url=databases, doubt=True)) == 3


def test_retries_and_branches_are_points_too_and_an_async_step_may_be_among_them():
    async def other(): ...

    def scenario(engine):
        fan = {"parallel": {"left": {"run": "flaky"}, "right": {"run": "other"}}, "next": "done"}
        launch(engine, {"a": fan}, {"flaky": Stub(OSError, None), "other": other})
        run_for(engine, "1m")
        assert where(engine) == "completed done"

    points = crash_test(scenario)
    assert (len(points), points[-1]) == (8, "after the checkpoint of flaky (p at left, branch left, attempt 2)")


def test_a_scenario_that_fails_with_no_crash_or_runs_no_step_says_so():
    with pytest.raises(KeyError):
        crash_test(lambda engine: {}["own"])
    with pytest.raises(AssertionError, match="ran no step"):
        crash_test(lambda engine: None)

    with pytest.raises(AssertionError, match="once but not twice"):
        crash_test(lambda engine, left=[1]: left.pop())

    async def scenario(engine): ...

    with pytest.raises(TypeError, match="plain function"):
        crash_test(scenario)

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

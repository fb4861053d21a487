"""An exception means what its author meant, whatever wraps it and however it behaves."""

import asyncio
import functools
from dataclasses import dataclass

import pytest

from fsm_engine import InvalidInput, PermanentError, RetryAfter, step
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Declined, Script, launch, register, run, where

CAUGHT = {"a": {"run": "work", "next": "done", "catch": {"Declined": "declined"}}, "declined": DONE}


class Invalid(PermanentError):
    pass


def group(*errors):
    return ExceptionGroup("several", [errors[0], ExceptionGroup("inner", errors[1:])] if errors[1:] else errors)


def test_a_permanent_error_in_a_task_group_is_caught_and_not_retried(engine):
    calls = []

    async def decline():
        raise Declined("no funds")

    async def work():
        calls.append(1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(decline())
            tasks.create_task(asyncio.Event().wait())

    launch(engine, CAUGHT, {"work": work})
    run_for(engine, "1h")
    detail = engine.history("i")[-1].detail
    assert (where(engine), len(calls), "left_in_doubt" in detail) == ("completed declined", 1, False)
    assert (detail["error"]["type"], detail["error"]["message"]) == ("Declined", "no funds")
    assert "ExceptionGroup" in detail["error"]["traceback"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("errors", "options", "calls", "ending"),
    [
        ([Declined(), Declined()], {}, 1, "declined"),
        ([Declined(), Invalid()], {}, 1, "Invalid"),
        ([Declined(), RetryAfter(1)], {}, 1, "declined"),
        ([Declined(), OSError()], {}, 5, "OSError"),
        ([Declined(), Exception()], {}, 5, "Exception"),
        ([Declined(), OSError()], {"no_effect_on": ["OSError"]}, 1, "OSError"),
        ([KeyError(), OSError()], {"no_effect_on": ["OSError"]}, 5, "KeyError"),
        ([KeyError(), OSError()], {"retry": {"never_on": ["OSError"]}}, 1, "OSError"),
        ([Declined(), OSError()], {"delivery": "at_most_once"}, 1, "OutcomeUnknown"),
        ([RetryAfter(1), OSError()], {"delivery": "at_most_once"}, 1, "OutcomeUnknown"),
        (
            [KeyError(), OSError()],
            {"delivery": "at_most_once", "catch": {"KeyError": "declined"}},
            1,
            "OutcomeUnknown",
        ),
        ([KeyError(), OSError()], {"catch": {"ExceptionGroup": "declined"}}, 1, "declined"),
    ],
)
def test_leaves_that_differ_get_the_most_careful_reading(engine, errors, options, calls, ending, order):
    work = Script(group(*errors[::order]))
    states = {**CAUGHT, "a": CAUGHT["a"] | options}
    launch(engine, states, {"work": work})
    run_for(engine, "1h")
    instance = engine.get("i")
    assert (work.count, instance.error.type if instance.error else instance.state) == (calls, ending)


@pytest.mark.parametrize("other", [RetryAfter("1m"), OSError()])
def test_no_retry_comes_before_the_latest_time_that_a_leaf_names(engine, other):
    work = Script(group(other, RetryAfter("1h")), "fine")
    launch(engine, CAUGHT, {"work": work})
    run_for(engine, "59m")
    assert work.count == 1
    run_for(engine, "1m")
    assert where(engine) == "completed done"


def test_a_group_that_is_itself_permanent_is_taken_at_its_word(engine):
    class Rejected(ExceptionGroup, PermanentError):
        pass

    work = Script(Rejected("rows", [ValueError(), ValueError()]))
    launch(engine, CAUGHT, {"work": work})
    run_for(engine, "1h")
    assert (work.count, engine.get("i").error.type) == (1, "Rejected")


class Proxy(Declined):
    def __getattr__(self, name):
        return {}[name]


class Secretive(Declined):
    def __getattribute__(self, name):
        raise KeyError(name)


class Unprintable(Declined):
    def __str__(self):
        raise SystemExit


class Empty(Declined):
    def __len__(self):
        return 0

    def with_traceback(self, frames):
        raise NotImplementedError


@dataclass(frozen=True)
class Frozen(Declined):
    code: int = 1


@pytest.mark.parametrize("kind", [Proxy, Secretive, Unprintable, Empty, Frozen])
@pytest.mark.parametrize("how", ["plain", "async", "transactional", "in a group", "as a cause"])
def test_an_exception_that_behaves_badly_is_still_the_step_s_error(engine, kind, how):
    def work():
        if how == "as a cause":
            raise Declined from kind()
        raise ExceptionGroup("", [kind()]) if how == "in a group" else kind()

    async def awaited():
        work()

    function = awaited if how == "async" else step(work, transactional=how == "transactional")
    assert run(engine, CAUGHT, {"work": function}).state == "declined"
    assert ", in work\n" in engine.history("i")[-1].detail["error"]["traceback"]


def test_a_request_to_retry_whose_delay_cannot_be_read_is_retried(engine):
    class Later(RetryAfter):
        def __init__(self):
            pass

        def __getattr__(self, name):
            return {}[name]

    launch(engine, CAUGHT, {"work": Script(Later(), "fine")})
    run_for(engine, "1m")
    assert where(engine) == "completed done"


def rows():
    yield


async def async_rows():
    yield


class Rows:
    def __call__(self):
        yield


@pytest.mark.parametrize("function", [rows, async_rows, Rows(), Rows().__call__, functools.partial(rows)])
def test_a_generator_function_is_refused(engine, function):
    with pytest.raises(InvalidInput, match="the step 'work' has `yield` in it"):
        register(engine, CAUGHT, {"work": function})


@pytest.mark.parametrize("function", [rows, async_rows])
def test_one_that_a_decorator_hides_fails_and_is_owed_no_undo(engine, function):
    undo, hidden = Script(), functools.wraps(function)(lambda: function())
    failed = run(engine, {"a": {"run": "work", "undo": "undo", "next": "done"}}, {"work": hidden, "undo": undo})
    engine.cancel("i")
    engine.run_until_idle()
    assert (failed.error.type, where(engine), undo.count) == ("InvalidStep", "cancelled a", 0)
    assert engine.run_watchdog() == []


def test_a_decorator_that_runs_the_generator_makes_a_good_step(engine):
    assert run(engine, CAUGHT, {"work": functools.wraps(rows)(lambda: list(rows()))}).steps == {"a": [None]}


def test_what_an_async_step_returns_unawaited_is_run(engine):
    async def work():
        return asyncio.sleep(0, "sent")

    assert run(engine, CAUGHT, {"work": work}).steps == {"a": "sent"}

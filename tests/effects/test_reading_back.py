"""An instance that was read back from the database behaves like one that stayed in memory."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic_core import to_json

from fsm_engine import Limits
from fsm_engine.testing import run_for
from tests.support.processes import Script, register, where
from tests.support.sql import execute

DECIMALS = [Decimal("1.50")] * 300
STATES = {
    "first": {"run": "first", "next": "second"},
    "second": {"run": "second", "next": {"to": "done", "set": {"seen": True}}},
}


@pytest.fixture
def ending(engine, make_engine):
    """How an instance ends whose first step returns `result`. If paused after that, another engine goes on."""

    def run(result, limit, *, is_paused):
        one, other = (make_engine(limits=Limits(context_bytes=limit)) for _ in range(2))
        steps = {"first": Script(lambda ctx: (is_paused and one.pause(ctx.instance_id), result)[1])}
        for each in one, other:
            register(each, STATES, steps | {"second": Script(1)})
        id = one.start("p").id
        one.run_until_idle()
        if one.get(id).reason == "operator":
            other.resume(id)
            other.run_until_idle()
        instance = other.get(id)
        assert instance.steps["first"] == result
        return instance.error.type if instance.error else instance.status

    return run


@pytest.mark.parametrize("is_paused", [False, True], ids=["straight", "paused"])
def test_three_hundred_decimals_fit_in_three_thousand_bytes(ending, is_paused):
    assert ending(DECIMALS, 3000, is_paused=is_paused) == "completed"


@pytest.mark.parametrize("is_paused", [False, True], ids=["straight", "paused"])
def test_what_is_too_large_is_so_either_way(ending, is_paused):
    assert ending(DECIMALS * 10, 3000, is_paused=is_paused) == "ContextTooLarge"


@pytest.mark.parametrize(
    "value",
    [date(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC), timedelta(seconds=1), {"$": {"$": 1}}, "é€\0"],
    ids=["date", "datetime", "timedelta", "dollar keys", "text"],
)
def test_a_pause_does_not_change_whether_a_value_fits(ending, value):
    # Just over its size as plain JSON, where any wrapping that storage adds would tip it over.
    limit = len(to_json([value] * 100)) + 50
    assert ending([value] * 100, limit, is_paused=True) == ending([value] * 100, limit, is_paused=False)


@pytest.mark.parametrize("place", ["input", "vars"])
def test_decimals_in_the_input_or_a_variable_fit_after_a_wait(engine, make_engine, place):
    engine = make_engine(limits=Limits(context_bytes=3000))
    states = {"wait": {"on": {"go": {"to": "done", "set": {"seen": True}}}}}
    register(engine, states, vars={"prices": []})
    engine.start("p", id="i", **{place: {"prices": DECIMALS}}, **({"state": "wait"} if place == "vars" else {}))
    engine.fire("i", "go")
    assert where(engine) == "completed done"


def test_arguments_are_kept_out_of_the_instance_s_row(engine):
    seen, big = [], "x" * 500_000

    def work(text):
        seen.append(text)
        raise OSError

    register(engine, {"a": {"run": "work", "args": {"text": "=input.text"}, "next": "done"}}, {"work": work})
    engine.start("p", {"text": big}, id="big")
    run_for(engine, "2s")
    [row] = execute(engine, "SELECT * FROM fsm_instances WHERE id = 'big'")
    assert (seen, len(str(row)) < 2_000) == ([big, big], True)


@pytest.mark.parametrize("item", [{}, [], 0, False, "", None])
def test_an_item_that_is_empty_is_read_back_as_it_was(engine, item):
    branch = {"initial": "wait", "states": {"wait": {"on": {"go": "done"}}, "done": {"end": "completed"}}}
    register(engine, {"fan": {"for_each": "=input.items", "do": branch, "next": "done"}})
    engine.start("p", {"items": [item]}, id="i")
    [stored] = engine.instances(parent="i")
    assert repr(stored.item) == repr(item)

"""A cursor is taken only as it was given, and the other arguments of a list may be anything."""

import inspect
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fsm_engine import InvalidInput, NotFound
from tests.support.fuzzing import ANYTHING, ODD_TEXT, searching, spliced
from tests.support.processes import register


@pytest.fixture
def lists(engine):
    register(engine, {"wait": {"on": {"go": "done"}}})
    engine.start_many("p", [{}] * 3)
    return [engine.instances, engine.audit]


def test_a_damaged_cursor_is_refused(lists):
    @searching(8)
    @given(st.sampled_from(lists), st.integers(0, 45), st.integers(0, 45), spliced([*"0f.-", *ODD_TEXT], 2))
    def damage(query, place, lost, slip):
        cursor = query().page(1).next_cursor
        damaged = cursor[:place] + slip + cursor[place + lost :]
        assume(damaged != cursor)
        with pytest.raises(InvalidInput, match="cursor must be"):
            query().page(1, damaged)

    damage()


def test_any_filter_size_or_cursor_gives_a_page_or_is_refused(lists):
    filters = [(query, name) for query in lists for name in inspect.signature(query).parameters]

    @searching(12)
    @given(st.sampled_from(filters), ANYTHING)
    def ask(filter, value):
        query, name = filter
        for call in (
            lambda: query(**{name: value}).page(),
            lambda: query().page(value),
            lambda: query().page(1, value),
        ):
            with suppress(InvalidInput, NotFound):
                call()

    ask()

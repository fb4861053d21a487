"""Loading takes a bounded number of Python calls for each state, and leaves the program as it found it."""

import gc

import pytest

from fsm_engine import DefinitionError
from fsm_engine.definition.expressions.templates import parse
from fsm_engine.definition.loading.source import read_source
from fsm_engine.limits import DEFAULT_LIMITS
from tests.support.calls import counted_calls
from tests.support.large_definitions import STEPS, guarded, plain, shared_rows, typed_events, written

STATES = 250


@pytest.mark.parametrize(
    ("shape", "most"), [(plain, 560), (guarded, 720), (shared_rows, 950), (typed_events, 470)]
)
def test_each_state_takes_so_many_calls(engine, shape, most):
    # What a program does only once is left out.
    engine.register(shape(2), STEPS)
    definition = shape(STATES)
    parse.cache_clear()
    with counted_calls() as calls:
        engine.register(definition, STEPS)
    assert calls.total() / STATES < most


@pytest.mark.parametrize("is_on", [True, False])
def test_the_cycle_collector_is_left_as_it_was(tmp_path, is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        read_source(written(plain(2), tmp_path / "p.yaml"), DEFAULT_LIMITS)
        with pytest.raises(DefinitionError):
            read_source(tmp_path / "missing.yaml", DEFAULT_LIMITS)
        assert gc.isenabled() == is_on
    finally:
        gc.enable()

"""A value is refused, or else comes back from each database as it was admitted."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from fsm_engine import InvalidInput
from fsm_engine.limits import DEFAULT_LIMITS
from fsm_engine.support.json_text import parse_json, parse_json_values
from fsm_engine.values import admit, admit_with_size, decode, encode
from tests.support.fuzzing import ANYTHING, ODD_TEXT, searching, spliced
from tests.support.processes import register

JSON_TOKENS = [*'[]{},:"\\ \n-1', '"a"', '"a":', '{"a":1', "NaN", "null", "1e999", "e" + "9" * 30, '"\\ud800"']


@searching(20)
@given(ANYTHING)
def test_what_is_admitted_is_encoded_exactly(given_value):
    with suppress(InvalidInput):
        value = admit(given_value, "it")
        assert repr(decode(encode(value))) == repr(value)


@searching(10)
@given(st.text())
def test_text_counts_for_its_size_as_json(text):
    assert admit_with_size(text, "it", DEFAULT_LIMITS)[1] == len(json.dumps(text, ensure_ascii=False).encode())


@searching(20)
@given(spliced([*JSON_TOKENS, "[" * 5_000], 10) | spliced([*JSON_TOKENS, *ODD_TEXT]))
def test_any_text_is_json_or_is_refused(text):
    with suppress(InvalidInput):
        admit(parse_json(text, "it"), "it")
    with suppress(InvalidInput):
        list(parse_json_values(text, "it"))


def test_an_input_and_an_event_come_back_from_the_database(engine):
    register(engine, {"wait": {"on": {"go": {"to": "done", "set": {"got": "=event.data.x"}}}}})

    @searching(6)
    @given(ANYTHING)
    def round_trip(value):
        try:
            id = engine.start("p", {"x": value}).id
        except InvalidInput:
            return
        engine.fire(id, "go", {"x": value})
        stored = engine.get(id)
        assert repr(stored.input["x"]) == repr(stored.vars["got"]) == repr(admit(value, "it"))
        assert stored.model_dump_json() and all(record.model_dump_json() for record in engine.history(id))

    round_trip()

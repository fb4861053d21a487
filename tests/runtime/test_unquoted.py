"""The engine's own errors are stored, logged and sent, so they name a field and a type, and never a value."""

import logging
from typing import Annotated, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import AfterValidator, Field, PlainSerializer
from pydantic_core import PydanticCustomError

from fsm_engine import InvalidInput
from fsm_engine.definition.expressions.grammar import FUNCTIONS
from fsm_engine.definition.expressions.templates import ExpressionError, parse
from fsm_engine.values import Undecodable, decode
from tests.support.objects import Cat, Dog, Quote, holding, model
from tests.support.processes import DONE, register

MARK = "41114111"
CARD = f"card{MARK}"
INPUT = {"text": CARD, "number": int(MARK), "list": [CARD], "keyed": {CARD: CARD}, "pet": {"Kind": CARD}}


def refusing(error):
    def refuse(value):
        raise error(value)

    return Annotated[str, AfterValidator(refuse)]


def chained(value):
    error = KeyError("no such card")
    error.__cause__ = ValueError(value)
    return error


# The hint, the field of the input that it is given, and what the message must say.
ARGUMENTS = [
    (int, "text", "x of 'work': should be a valid integer, unable to parse string as an integer (got text)"),
    (Annotated[int, Field(lt=5)], "number", "should be less than 5 (got a number)"),
    (Literal["a"], "text", "should be 'a' (got text)"),
    (UUID, "text", "`uuid_parsing`"),
    (ZoneInfo, "text", "(got text)"),
    (model(name=str), "text", "should be a mapping, not text"),
    (model(ssn=str), "keyed", "x.ssn of 'work': this field is required"),
    (Quote, "keyed", "x[...] of 'work': extra inputs are not permitted"),
    (Quote, "pet", "x.Kind of 'work': extra inputs are not permitted"),
    (dict[str, int], "keyed", "x[...] of"),
    (dict[int, str], "keyed", "x[...]"),
    (list[int], "list", "x[0] of"),
    (Annotated[Cat | Dog, Field(discriminator="kind")], "pet", "`union_tag_invalid`"),
    (refusing(ValueError), "text", "its validator refuses it (got text)"),
    (refusing(AssertionError), "text", "its validator refuses it"),
    (refusing(lambda value: PydanticCustomError("bad_card", value)), "text", "`bad_card`"),
    (refusing(lambda value: PydanticCustomError("int_type", value)), "text", "valid integer"),
    (refusing(RuntimeError), "text", "raised RuntimeError"),
    (refusing(chained), "text", "raised KeyError"),
]
RESULTS = [
    ({CARD: {"rate": float("nan")}}, "the result[...].rate: "),
    ({int(MARK): 1, MARK: 2}, "two of its keys"),
    ([CARD.encode() + b"\xff"], "the result[0]: a value of type bytes"),
    (model(x=(str, Field("", exclude=True)))(x=CARD), "the result.x: "),
    (holding(Annotated[str, PlainSerializer(lambda card: int(card))], CARD), "the result: "),
]
RUN, EACH = {"run": "work"}, {"do": {"run": "work"}}
STATES = [
    ({**RUN, "args": {"x": "=int(input.text)"}}, "ExpressionError", "`int(input.text)`: the text is not"),
    ({**RUN, "args": {"x": "={input.text: {input.number: 1, str(input.number): 2}}"}}, "ExpressionError", "args"),
    ({**RUN, "idempotency_key": "input.text * 30"}, "ExpressionError", "gave 360 characters"),
    ({**RUN, "idempotency_key": "input.text + '\\n'"}, "ExpressionError", "gave unprintable text"),
    ({**RUN, "after": {"delay": "=input.text", "to": "done"}}, "ExpressionError", "the text is not a duration"),
    ({**RUN, "after": {"delay": "=-input.number", "to": "done"}}, "ExpressionError", "a number"),
    ({**RUN, "after": {"at": "=input.text", "to": "done"}}, "ExpressionError", "the text is not a date"),
    ({**EACH, "for_each": "=input.keyed"}, "NotAList", "got a mapping"),
    ({**EACH, "for_each": [1], "join": "=input.text"}, "ExpressionError", "`join` must be a whole number"),
    ({**EACH, "for_each": [1], "join": "=input.number"}, "QuorumTooLarge", "than the 1 that it has"),
    ({**EACH, "for_each": [1], "max_parallel": "=-input.number"}, "ExpressionError", "`max_parallel`"),
    ({"call": "child", "input": "=input.text"}, "InvalidInput", "named fields, not text"),
    ({"call": "child", "input": "=input.keyed"}, "InvalidInput", "input[...]: unknown field"),
    ({"call": "child", "input": {"count": "=input.text"}}, "InvalidInput", "input.count: should be a valid int"),
    ({"call": "child", "input": {"day": "=input.text"}}, "InvalidInput", "input.day: should be a valid date"),
    ({"call": "child", "input": {"size": "=input.text"}}, "InvalidInput", "input.size: should be one of S, M"),
]
CHILD = {
    "name": "child",
    "input": {
        "count": {"type": "int", "default": None},
        "day": {"type": "date", "default": None},
        "size": {"type": "str", "enum": ["S", "M"], "default": None},
    },
    "initial": "done",
    "states": {"done": DONE},
}


def taking(hint):
    def work(x: hint): ...

    return work


@pytest.fixture
def assert_fails(engine, caplog, recwarn):
    """Runs a state on INPUT. Its error says `words`, and neither that nor the log has the mark."""
    caplog.set_level(logging.DEBUG, "fsm_engine")

    def check(state, work, type, words, event=None):
        register(engine, {"a": state}, {"work": work}, watchdog={"error": "0s"})
        id = engine.start("p", INPUT).id
        if event:
            engine.send(id, "go", event)
        engine.run_until_idle()
        error = engine.get(id).error
        assert (error.type, words in error.message) == (type, True), error
        assert MARK not in f"{error!r} {caplog.text} {[each.message for each in recwarn]}"

    yield check
    engine.run_watchdog()
    assert engine.alerts() and MARK not in f"{engine.alerts()} {caplog.text}"


def test_arguments_that_do_not_fit(assert_fails):
    for hint, field, words in ARGUMENTS:
        state = {**RUN, "args": {"x": f"=input.{field}"}, "next": "done"}
        assert_fails(state, taking(hint), "InvalidArguments", words)


def test_results_that_cannot_be_stored(assert_fails):
    for result, words in RESULTS:
        assert_fails({**RUN, "next": "done"}, lambda result=result: result, "InvalidResult", words)


def test_keys_timers_branches_and_children(engine, assert_fails):
    engine.register(CHILD, {})
    for state, type, words in STATES:
        assert_fails({**state, "next": "done"}, lambda x=None: None, type, words)


def test_a_kept_event_whose_data_breaks_its_row(assert_fails):
    state = {**RUN, "on": {"go": {"when": "event.data.card > 5", "to": "done"}}}
    assert_fails(state, lambda: None, "ExpressionError", "cannot compare text with a number", {"card": CARD})


OPERANDS = ["text", "number", "-number", "list", "keyed", "now", "'card'"]
SHAPES = [
    *(f"A {operator} B" for operator in ["+", "-", "*", "/", "//", "%", "**", "<", "==", "in"]),
    *(f"{name}({arguments})" for name in FUNCTIONS for arguments in ("A", "A, B")),
    *("A[B]", "A[B:]", "A[::B]", "(A).card4111", "{A: B}", "f'{A:{B}}'", "f'{A:d}'", "[a for a, b in [A]]"),
]


def test_no_operation_on_any_kinds_of_value_quotes_them(clock):
    scope, failures = INPUT | {"now": clock.now()}, 0
    sources = {shape.replace("A", a).replace("B", b) for shape in SHAPES for a in OPERANDS for b in OPERANDS}
    for source in sources:
        try:
            parse(source)(scope)
        except ExpressionError as error:
            failures += 1
            # The second is the year that add_months makes of it.
            assert MARK not in str(error) and str(2030 + int(MARK) // 12) not in str(error)
    assert failures > len(sources) / 2


def test_a_damaged_value_is_not_quoted():
    with pytest.raises(Undecodable, match=r"^a stored number, time or duration is malformed$"):
        decode(f'{{"$date": "{CARD}"}}')


def test_whoever_has_just_given_a_value_is_shown_it(engine):
    engine.register(CHILD, {})
    with pytest.raises(InvalidInput, match=f"input.count: .*{CARD}"):
        engine.start("child", {"count": CARD})

"""An expression gives plain data or an ExpressionError, and changes nothing that it reads."""

import copy
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsm_engine.definition.expressions.grammar import FUNCTIONS
from fsm_engine.definition.expressions.templates import ExpressionError, parse
from tests.support.fuzzing import ODD_NUMBERS, ODD_TEXT, ODD_TYPED, searching, spliced

PLAIN = {type(None), bool, int, float, Decimal, str, date, datetime, timedelta, list, dict}
OPERANDS = [None, True, "abc", "UTC", [], [2, 1], ["a", 1], [[1, 2]], {"k": 1}]
OPERANDS += [*ODD_NUMBERS, *ODD_TYPED, *(text for text in ODD_TEXT if text != "\ud800")]
INTERNALS = ["__class__", "__globals__", "__dict__", "gi_frame", "format", "real", "tzinfo", "max", "weekday"]
OPERATORS = [*"+-*/%<", "//", "**", "==", "in", "is", "and", "or"]
SHAPES = [
    *(f"(A {operator} B)" for operator in OPERATORS),
    *(f"{function}({operands})" for function in FUNCTIONS for operands in ("A", "A, B", "[A, B]")),
    *(f"(A).{name}" for name in INTERNALS),
    *("(-A)", "(not A)", "[A, B]", "(A, B)", "{A: B}", "(A)[B]", "(A)[B:]", "(A)[::B]", "(A if B else a)"),
    *("[A for a in B]", "(A for a, b in B)", "{A: a for a in B}", "[a for len in [A] for a in len if B]"),
    *("f'{ A }'", "f'{ A!r}'", "f'{ A!a:>9}'", "f'{ A:{ B }}'", "f'{ A:.2f}'", "f'{ A:%c}'", "f'{ A:c}'"),
    *("min(A, default=B)", "sorted(A, reverse=B)", "get(A, B, a)"),
]
WELL_FORMED = st.recursive(
    st.sampled_from(["a", "b", "c", "a", "b", "c", "2", "len", "__builtins__"]),
    lambda inner: st.builds(
        lambda shape, a, b: shape.translate({ord("A"): a, ord("B"): b}), st.sampled_from(SHAPES), inner, inner
    ),
    max_leaves=5,
)
TOKENS = [*"()[]{}.,:=*#!'\"\n\\ a1", "f'", " for a in ", " if ", "lambda", "yield", ":=", "0x", "\uff41", "len"]


def is_plain(value):
    inside = [*value, *value.values()] if type(value) is dict else value if type(value) is list else []
    return type(value) in PLAIN and all(map(is_plain, inside))


def evaluate(source, operands):
    scope = dict(zip("abc", operands, strict=True))
    before = copy.deepcopy(scope)
    with suppress(ExpressionError):
        expression = parse(source)
        expression.references()
        assert is_plain(expression(scope))
    assert scope == before


@searching(30)
@given(WELL_FORMED, st.randoms(use_true_random=True))
def test_any_operation_on_any_values(source, chance):
    for _ in range(20):
        evaluate(source, chance.choices(OPERANDS, k=3))


@pytest.mark.filterwarnings("ignore:invalid (escape sequence|decimal literal)")
@searching(30)
@given(WELL_FORMED, st.integers(0, 30), spliced(TOKENS, 5) | st.sampled_from(ODD_TEXT))
def test_any_text(source, place, slip):
    for text in slip, source[:place] + slip + source[place:]:
        evaluate(text, [1, [1], {}])

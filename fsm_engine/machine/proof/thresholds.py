"""What comparisons of one part of the input with whole numbers imply of each other."""

import ast
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from fsm_engine.definition.expressions.templates import parse_part

_TESTS: dict[type[ast.cmpop], Callable[[Fraction, int], bool]] = {ast.Gt: operator.gt, ast.Lt: operator.lt}


class _Threshold(NamedTuple):
    subject: str
    test: Callable[[Fraction, int], bool]
    number: int


def implied(question: str, answers: Mapping[str, bool]) -> bool | None:
    """The one answer that the others leave. An amount that is not above 500 is not above 5000."""
    if (asked := _threshold(question)) is None:
        return None
    found = ((_threshold(text), answer) for text, answer in answers.items())
    known = [(each, answer) for each, answer in found if each and each.subject == asked.subject]
    # Between two neighbouring whole numbers, every number gives the same answers.
    numbers = {asked.number, *(each.number for each, _ in known)}
    samples = (number + Fraction(halves, 2) for number in numbers for halves in (-1, 0, 1))
    possible = {
        asked.test(sample, asked.number)
        for sample in samples
        if all(each.test(sample, each.number) == answer for each, answer in known)
    }
    return possible.pop() if len(possible) == 1 else None


@lru_cache(maxsize=4_096)
def _threshold(question: str) -> _Threshold | None:
    """A question has only `>` and `<`, since `<=` and `>=` are asked as their opposites."""
    match parse_part(question).tree:
        case ast.Compare(left, [test], [ast.Constant(int(number))]) if type(test) in _TESTS:
            return _Threshold(ast.unparse(left), _TESTS[type(test)], number)
    return None

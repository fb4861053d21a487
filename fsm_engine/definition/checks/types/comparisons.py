"""Comparisons of a direct reference with a literal that must fail, or that can never find the two equal."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from types import NoneType
from typing import NamedTuple

from fsm_engine.clock import parse_time
from fsm_engine.definition.checks.types.references import Read
from fsm_engine.definition.checks.types.shapes import (
    NUMBERS,
    Form,
    choices_in,
    described,
    described_in_full,
    spelt,
    unless_null,
)
from fsm_engine.definition.expressions.allowance import Allowance
from fsm_engine.definition.expressions.evaluator import evaluate
from fsm_engine.definition.expressions.grammar import names_in
from fsm_engine.definition.expressions.operations import OPERATORS
from fsm_engine.definition.expressions.templates import ExpressionError, Path, names_read, path_of
from fsm_engine.definition.expressions.workdays import calendar_calls
from fsm_engine.durations import parse_duration
from fsm_engine.support.text import closest
from fsm_engine.values import Value

_MAY_BE_EQUAL = ({bool, *NUMBERS}, {date, datetime})
_EQUALITY = (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)
_MEMBERSHIP = (ast.In, ast.NotIn)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_TRUTHS = {"true": "true", "yes": "true", "false": "false", "no": "false"}

Forms = tuple[Form, ...]


class _Literal(NamedTuple):
    value: Value
    node: ast.expr

    def __str__(self) -> str:
        return f"{ast.unparse(self.node):.60}"


def findings(tree: ast.expr, read: Callable[[Path], Read]) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    of_loops = {name for node in nodes if isinstance(node, ast.comprehension) for name in names_in(node.target)}
    for node in nodes:
        if not isinstance(node, ast.Compare):
            continue
        for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            for side, other in (left, right), (right, left):
                path = path_of(side)
                known = read(path) if path and path[0] not in of_loops else None
                if known and known.shape and (literal := _literal(other)):
                    comparison = _Comparison(known, ast.Compare(left, [operator], [right]), literal)
                    yield from (known.basis + each for each in comparison.findings())


def _literal(node: ast.expr) -> _Literal | None:
    """Also `-1` and `duration('1h')`."""
    if not names_read(node) and not calendar_calls(node):
        with suppress(ExpressionError):
            return _Literal(evaluate(node, {}, Allowance(share=100)), node)
    return None


class _Comparison:
    def __init__(self, read: Read, node: ast.Compare, literal: _Literal) -> None:
        assert read.shape
        self._name, self._shape, self._node, self._literal = read.name, read.shape, node, literal
        [self._operator] = node.ops
        self._is_on_the_left = node.left is not literal.node

    def findings(self) -> Iterator[str]:
        name, shape, literal = f"`{self._name}`", self._shape, self._literal
        if isinstance(self._operator, _EQUALITY):
            yield from self._unequal(name, shape, literal)
        elif isinstance(self._operator, _MEMBERSHIP) and self._is_on_the_left and type(literal.value) is list:
            nodes = getattr(literal.node, "elts", None) or map(ast.Constant, literal.value)
            for member in map(_Literal, literal.value, nodes):
                # In a list, null is there to be on the safe side.
                yield from () if member.value is None else self._unequal(name, shape, member)
        elif self._must_fail():
            yield f"{name} is {described(shape)}, so {self._is_an_error()}; {self._advice_on_failure()}"
        elif isinstance(self._operator, _MEMBERSHIP) and not self._is_on_the_left and literal.value is not None:
            match unless_null(shape):
                case [Form(kind, element=tuple(element))] if kind is list:
                    yield from self._unequal(f"each element of {name}", element, literal)

    def _unequal(self, name: str, shape: Forms, literal: _Literal) -> Iterator[str]:
        if any(_may_equal(form, literal.value) for form in shape):
            return
        if literal.value is None:
            yield f"{name} is never null; if it may be left out, declare it with `default: null`"
        elif self._must_fail():
            yield f"{name} is {described(shape)}, so {self._is_an_error()}; {_advice(shape, literal)}"
        else:
            yield f"{name} is {described_in_full(shape)}, so it is never {literal}; {_advice(shape, literal)}"

    def _must_fail(self) -> bool:
        operate, literal = OPERATORS[type(self._operator)], self._literal.value
        for sample in (sample for form in unless_null(self._shape) for sample in form.samples):
            with suppress(TypeError):
                operate(sample, literal) if self._is_on_the_left else operate(literal, sample)
                return False
        return True

    def _is_an_error(self) -> str:
        return f"`{ast.unparse(self._node):.200}` fails when it runs"

    def _advice_on_failure(self) -> str:
        kinds, value = {form.kind for form in unless_null(self._shape)}, self._literal.value
        if isinstance(self._operator, _MEMBERSHIP):
            if kinds == {str} and not self._is_on_the_left and type(value) in NUMBERS:
                return _advice(self._shape, self._literal)
            return "give `in` a list on its right, or compare with `==`"
        if kinds == {str} and type(value) in NUMBERS:
            # As text, '10' is less than '9'.
            return f"write `decimal({self._name})`, or declare it as a number"
        if kinds == {str} and isinstance(value, date | timedelta):
            return f"write `{'datetime' if isinstance(value, date) else 'duration'}({self._name})`"
        if kinds <= {list, dict} and type(value) in NUMBERS:
            return f"for its size, write `len({self._name})`"
        if value is None or kinds == {dict}:
            return "compare with `==` or `!=`"
        return _respelling(self._shape, self._literal) or f"compare it with {described(self._shape)}"


def _may_equal(form: Form, value: Value) -> bool:
    if choices := form.choices or ([True, False] if form.kind is bool else None):
        with suppress(TypeError):
            return any(OPERATORS[ast.Eq](choice, value) for choice in choices)
        return False
    if form.kind is int and type(value) in NUMBERS:
        return bool(value == int(value))
    return form.kind is type(value) or any({form.kind, type(value)} <= kinds for kinds in _MAY_BE_EQUAL)


def _advice(shape: Forms, literal: _Literal) -> str:
    if choices := choices_in(shape):
        by_text = {str(each): each for each in choices if isinstance(each, str | int)}
        match = closest(str(literal.value), by_text)
        return f"did you mean {spelt(by_text[match])}?" if match else "compare it with a value that it can have"
    return _respelling(shape, literal) or f"compare it with {described(shape)}"


def _respelling(shape: Forms, literal: _Literal) -> str | None:
    """The advice to write the literal as one of the declared kind, if it reads as one."""
    kinds, value = {form.kind for form in shape}, literal.value
    # Without quotes, 2030-12-31 is a subtraction.
    text = value if isinstance(value, str) else str(literal).replace(" ", "")
    meant = None
    if isinstance(value, list | dict):
        return "to look for it among several, write `in`" if type(value) is list and list not in kinds else None
    if kinds & NUMBERS and _NUMBER.fullmatch(text) and type(value) is str:
        meant = text
    elif bool in kinds:
        meant = _TRUTHS.get(text.lower())
    elif str in kinds and type(value) in (bool, *NUMBERS):
        meant = repr(text)
    elif kinds & {date, datetime, timedelta}:
        function, parse = ("duration", parse_duration) if timedelta in kinds else ("datetime", parse_time)
        with suppress(ValueError):
            parse(text)
            meant = f"{function}({text!r})"
    elif NoneType in kinds and text.lower() in ("null", "none"):
        meant = "null"
    return meant and f"write {meant} instead of {literal}"

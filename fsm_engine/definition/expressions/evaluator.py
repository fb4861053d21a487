"""Evaluating a vetted expression with simpleeval, within its allowance."""

import ast
import decimal
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

import simpleeval

from fsm_engine.definition.expressions import allowance
from fsm_engine.definition.expressions.grammar import (
    COMPREHENSIONS,
    CONSTANTS,
    ExpressionError,
    MissingValue,
    names_in,
    source_of,
)
from fsm_engine.definition.expressions.operations import FUNCTIONS, OPERATORS, Unfit, as_text
from fsm_engine.definition.expressions.workdays import CALENDAR_FUNCTIONS, calendar_in
from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import did_you_mean
from fsm_engine.values import Value, kind_of
from fsm_engine.values.kinds import is_field_name

DATE_PARTS = ("year", "month", "day", "weekday")
TIME_PARTS = (*DATE_PARTS, "hour", "minute")
_LONGEST_FORMAT = 100
_MOST_KEYS_OF_ONE_HASH = 16
_TAKE_TEXT_APART = ("min", "max", "sum", "any", "all", "sorted")
_NUMBERS = {int, float, decimal.Decimal}
_BUILDERS = (ast.BinOp, ast.FormattedValue, ast.Slice, ast.List, ast.Tuple, ast.Dict, *COMPREHENSIONS)
_DECIMALS = decimal.Context(prec=50)


class _Absent(Unfit):
    """A field or an element is not there, or an operand is null."""


def evaluate(tree: ast.AST, scope: Mapping[str, Value], allowed: allowance.Allowance) -> Value:
    with decimal.localcontext(_DECIMALS):
        return _evaluator().run(tree, scope, allowed)


class _Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    """Reads fields where simpleeval would read attributes, and counts its work."""

    def __init__(self) -> None:
        functions = FUNCTIONS | {name: self._with_calendar(each) for name, each in CALENDAR_FUNCTIONS.items()}
        super().__init__(
            operators={kind: self._metered(kind, operate) for kind, operate in OPERATORS.items()},
            functions={name: self._metered(name, function) for name, function in functions.items()},
            names={},
        )
        self.nodes[ast.DictComp] = self._eval_dictcomp

    def run(self, tree: ast.AST, scope: Mapping[str, Value], allowed: allowance.Allowance) -> Value:
        self.names = scope
        self._allowance = allowed
        # The allowance takes the place of simpleeval's own cap of 10,000 elements.
        self._max_count = -math.inf
        try:
            return self._eval(tree)
        finally:
            self.names = {}

    def _with_calendar(self, function: Callable[..., Value]) -> Callable[..., Value]:
        return lambda *operands: function(calendar_in(self.names), self._allowance, *operands)

    def _metered(self, operation: object, operate: Callable[..., Value]) -> Callable[..., Value]:
        def metered(*operands: Value, **options: Value) -> Value:
            self._allowance.spend(allowance.POWER if operation is ast.Pow else allowance.NODE)
            self._allowance.spend_on(*_read_in_full(operation, (*operands, *options.values())))
            if operation in _TAKE_TEXT_APART and len(operands) == 1 and type(operands[0]) is str:
                self._allowance.spend(allowance.ELEMENT * len(operands[0]))
            try:
                return operate(*operands, **options)
            except (TypeError, Unfit) as error:
                if any(each is None for each in operands):
                    raise _Absent(str(error)) from None
                raise

        return metered

    def _eval(self, node: ast.AST) -> Value:
        # The base class also walks every result for modules, which no value can hold.
        try:
            self._allowance.spend(allowance.NODE)
            value = self.nodes[type(node)](node)
            if _builds(node):
                self._allowance.spend_on(value)
        except ExpressionError as error:
            if isinstance(node, COMPREHENSIONS):
                # A fault in an element is a fault in what it came from.
                for generator in reversed(node.generators):
                    if error.reads & names_in(generator.target):
                        error.reads |= names_in(generator.iter)
            raise
        except HolidaysUnavailable:
            # As an ExpressionError, it would put an instance in error that another host can move on.
            raise
        except Exception as error:
            kind = MissingValue if isinstance(error, _Absent) else ExpressionError
            raise kind(_cause(error, node), names_in(node)) from None
        return value

    def _eval_tuple(self, node: ast.Tuple) -> Value:
        # A stored value has no tuples, and one would equal no list.
        return self._eval_list(node)

    def _eval_dictcomp(self, node: ast.DictComp) -> Value:
        pairs = self.nodes[ast.ListComp](ast.ListComp(ast.List([node.key, node.value]), node.generators))
        mapping, alike = {}, Counter[int]()
        for key, value in pairs:
            # Only the hash of text is unforeseeable. Numbers that share one are all compared at each lookup.
            if type(key) is not str and key not in mapping:
                alike[hash(key)] += 1
                if alike[hash(key)] > _MOST_KEYS_OF_ONE_HASH:
                    raise Unfit("too many of the keys share a hash; make text of them with str()")
            mapping[key] = value
        return mapping

    def _eval_name(self, node: ast.Name) -> Value:
        if node.id in CONSTANTS:
            return CONSTANTS[node.id]
        if node.id not in self.names:
            raise Unfit(f"unknown name {node.id!r}")
        return self.names[node.id]

    def _eval_attribute(self, node: ast.Attribute) -> Value:
        owner = self._eval(node.value)
        if isinstance(owner, date) and node.attr in (TIME_PARTS if type(owner) is datetime else DATE_PARTS):
            return owner.weekday() if node.attr == "weekday" else getattr(owner, node.attr)
        return _field(owner, node.attr, node)

    def _eval_subscript(self, node: ast.Subscript) -> Value:
        owner, key = self._eval(node.value), self._eval(node.slice)
        if not isinstance(owner, str | list) or isinstance(key, str):
            self._allowance.spend_on(key)
            return _field(owner, key, node)
        if isinstance(key, int) and not -len(owner) <= key < len(owner):
            position = source_of(node.slice)
            raise _Absent(f"{source_of(node.value)} has {len(owner)} elements, so there is no [{position:.60}]")
        return owner[key]

    def _eval_joinedstr(self, node: ast.JoinedStr) -> str:
        return "".join(self._eval(part) for part in node.values)

    def _eval_formattedvalue(self, node: ast.FormattedValue) -> str:
        value = self._eval(node.value)
        if node.conversion != -1:
            is_quoted = node.conversion != ord("s") and isinstance(value, str)
            value = repr(value) if is_quoted else as_text(value)
        layout = self._eval(node.format_spec) if node.format_spec else ""
        if len(layout) > _LONGEST_FORMAT or re.search(r"\d{4}", layout):
            raise Unfit("the format is too long or too wide")
        try:
            return format(value, layout) if layout else as_text(value)
        except ValueError:
            raise Unfit(f"the format does not suit {kind_of(value)}") from None


def _builds(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) != "get"
    return isinstance(node.slice if isinstance(node, ast.Subscript) else node, _BUILDERS)


def _read_in_full(operation: object, operands: tuple[Value, ...]) -> tuple[Value, ...]:
    """The operands whose size decides how long an operation takes."""
    if operation in (ast.Not, "len"):
        return ()
    if operation == "get":
        return tuple(each for each in operands if not isinstance(each, list | dict))
    if operation in (ast.In, ast.NotIn) and isinstance(operands[1], dict):
        return operands[:1]
    if operation in (ast.Eq, ast.NotEq, ast.Is, ast.IsNot):
        kinds = set(map(type, operands))
        return operands if len(kinds) == 1 or kinds <= _NUMBERS else ()
    return operands


def _cause(error: Exception, node: ast.AST) -> str:
    """It may be stored, logged or sent, so it quotes no value."""
    if isinstance(error, ZeroDivisionError):
        return "division by zero"
    if isinstance(error, OverflowError | decimal.Overflow):
        return "the result is out of range"
    if isinstance(error, decimal.DecimalException):
        return "the result is not a number"
    # Python's TypeErrors name only types.
    if isinstance(error, Unfit | TypeError | InvalidInput):
        return str(error)
    return f"`{source_of(node):.60}` fails on these values ({type(error).__name__})"


def _field(owner: Value, key: Any, node: ast.Attribute | ast.Subscript) -> Value:
    if isinstance(owner, dict) and key in owner:
        return owner[key]
    field, hint = f"{key!r:.60}", ""
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant):
        field = f"by the name that `{source_of(node.slice):.60}` gives"
    elif isinstance(owner, dict) and len(owner) <= 1000:
        hint = did_you_mean(str(key), filter(is_field_name, owner))
    which = "" if isinstance(owner, dict) else f" is {kind_of(owner)}, which"
    raise _Absent(f"{source_of(node.value)}{which} has no field {field}{hint}")


_per_thread = threading.local()


def _evaluator() -> _Evaluator:
    # An evaluator is slow to build and holds the state of one evaluation.
    if not hasattr(_per_thread, "evaluator"):
        _per_thread.evaluator = _Evaluator()
    evaluator: _Evaluator = _per_thread.evaluator
    return evaluator

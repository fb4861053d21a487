"""What an expression may hold: a small part of Python's syntax, and our own functions."""

import ast
import inspect
import math
from functools import cache, partial

from fsm_engine.definition.expressions import operations
from fsm_engine.definition.expressions.operations import OPERATORS
from fsm_engine.definition.expressions.workdays import CALENDAR_FUNCTIONS
from fsm_engine.errors import FsmError
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import has_too_many_digits

FUNCTIONS = operations.FUNCTIONS | {name: partial(each, None, None) for name, each in CALENDAR_FUNCTIONS.items()}
"""As an expression calls them, for their names and signatures."""
CONSTANTS = {"true": True, "false": False, "null": None}
COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.DictComp)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.keyword),
    *(ast.BoolOp, ast.And, ast.Or, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.FormattedValue),
    *(ast.comprehension, ast.Load, ast.Store, *COMPREHENSIONS, *OPERATORS),
)
_DEEPEST = 100
_MOST_UNPACKED = 20
_signature = cache(inspect.signature)


class ExpressionError(FsmError):
    """`reads` holds the names that the failing part of the expression reads."""

    def __init__(self, message: str, reads: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.reads = reads


class MissingValue(ExpressionError):
    """It failed because a field that it reads is absent, or null."""


def vet(tree: ast.AST) -> None:
    nodes, level = list[ast.AST](), [tree]
    for _ in range(_DEEPEST):
        nodes += level
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            break
    if level:
        raise ExpressionError(f"the expression is nested more than {_DEEPEST} levels deep")
    # First, because no message could quote it.
    if any(isinstance(node, ast.Constant) and has_too_many_digits(node.value) for node in nodes):
        raise ExpressionError("a number in the expression has too many digits")
    for node in nodes:
        if not _is_in_language(node):
            raise ExpressionError(f"`{source_of(node):.60}` is not allowed in an expression")
        if isinstance(node, ast.Call):
            _vet_call(node)
        # The allowance does not see a loop assign its names.
        if isinstance(node, ast.comprehension) and _parts(node.target) > _MOST_UNPACKED:
            raise ExpressionError(f"a loop may unpack an element into at most {_MOST_UNPACKED} parts")


def _parts(target: ast.AST) -> int:
    return sum(1 + _parts(part) for part in getattr(target, "elts", ()))


def _vet_call(call: ast.Call) -> None:
    if not isinstance(call.func, ast.Name):
        raise ExpressionError(f"there are no method calls; the functions are: {listing(FUNCTIONS)}")
    name = call.func.id
    if name not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS) or f"; the functions are: {listing(FUNCTIONS)}"
        raise ExpressionError(f"unknown function {name!r}{hint}")
    try:
        _signature(FUNCTIONS[name]).bind(*call.args, **{str(each.arg): each for each in call.keywords})
    except TypeError as error:
        raise ExpressionError(f"{name}(): {error}") from None


def _is_in_language(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value):
            return isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
        case ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
            return type(operator) in OPERATORS
        case ast.Call(keywords=keywords):
            return all(each.arg for each in keywords)
        case ast.comprehension(is_async=1):
            return False
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return False
    return isinstance(node, _SYNTAX)


def names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def source_of(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except ValueError:
        # Python 3.11 cannot write an f-string that has an unprintable character between its braces.
        return "an_f_string"

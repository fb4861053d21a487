"""Expressions: parsed and vetted once, then evaluated by simpleeval."""

import ast
import decimal
import inspect
import keyword
import math
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import simpleeval

from fsm_engine.definition import allowance
from fsm_engine.definition.operations import FUNCTIONS, OPERATORS, as_text, kind_of
from fsm_engine.definition.schema import is_expression
from fsm_engine.errors import FsmError
from fsm_engine.text import composed, did_you_mean, listing
from fsm_engine.values import Value, has_too_many_digits

Scope = Mapping[str, Value]
Template = Callable[[Scope], Value]
Path = tuple[str | int, ...]

_CONSTANTS = {"true": True, "false": False, "null": None}
_DATE_PARTS = ("year", "month", "day", "weekday")
_TIME_PARTS = (*_DATE_PARTS, "hour", "minute")
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.DictComp)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.keyword),
    *(ast.BoolOp, ast.And, ast.Or, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.JoinedStr, ast.FormattedValue),
    *(ast.comprehension, ast.Load, ast.Store, *_COMPREHENSIONS, *OPERATORS),
)
_LONGEST = 10_000
_DEEPEST = 100
_LONGEST_FORMAT = 100
_MOST_KEYS_OF_ONE_HASH = 16
_MOST_UNPACKED = 20
_TAKE_TEXT_APART = ("min", "max", "sum", "any", "all", "sorted")
_NUMBERS = {int, float, decimal.Decimal}
_BUILDERS = (ast.BinOp, ast.FormattedValue, ast.Slice, ast.List, ast.Tuple, ast.Dict, *_COMPREHENSIONS)
_SPLIT_BY_YAML = "inside { } or [ ], YAML splits at commas: quote this expression"
_DECIMALS = decimal.Context(prec=50)


class ExpressionError(FsmError):
    """`reads` holds the names that the failing part of the expression reads."""

    def __init__(self, message: str, reads: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.reads = reads


class Expression:
    """Raises ExpressionError if `source` is not in the language."""

    def __init__(self, source: str) -> None:
        self.source = source.strip()
        if not self.source:
            raise ExpressionError("the expression is empty")
        if len(self.source) > _LONGEST:
            raise ExpressionError(f"the expression is longer than {_LONGEST:,} characters")
        try:
            # The brackets let an expression run over several lines.
            self._tree = ast.parse(f"({self.source}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(f"`{self.source:.200}` does not parse: {self._why(error)}") from None
        if (self._tree.lineno, self._tree.col_offset) == (1, 0):
            # It leans on those brackets. As a guard, `a, b` would be a list, and always true.
            raise ExpressionError(f"`{self.source:.200}` does not parse: it is not one expression")
        _vet(self._tree)
        if not self.source.isascii():
            _restore_spelling(self._tree, self.source)

    def __call__(self, scope: Scope, shared: allowance.Allowance | None = None) -> Value:
        try:
            with decimal.localcontext(_DECIMALS):
                return _evaluator().run(self._tree, scope, shared or allowance.Allowance())
        except ExpressionError as error:
            raise ExpressionError(f"`{self.source:.200}`: {error}", error.reads) from None

    def references(self) -> list[Path]:
        """What it reads, as far as the text shows: `input.items[0].sku` is ("input", "items", 0, "sku")."""
        return list(_references(self._tree, frozenset(_CONSTANTS)))

    def as_path(self) -> Path | None:
        """What it reads, if it does nothing else."""
        return _path(self._tree)

    def _why(self, error: Exception) -> str:
        if sum(map(self.source.count, "([{")) > sum(map(self.source.count, ")]}")):
            return f"a bracket is never closed ({_SPLIT_BY_YAML})"
        if re.search("[\u2018\u2019\u201c\u201d]", self.source):
            return "it has curly quotes; use straight ones"
        if "unterminated string" in str(error):
            return f"a quote is never closed ({_SPLIT_BY_YAML})"
        if re.search(r"&&|\|\||!(?![=rsa])", self.source):
            return "write `and`, `or` and `not` for &&, || and !"
        for field in re.findall(r"\.(\w+)", self.source):
            if keyword.iskeyword(field):
                return f"`{field}` is a reserved word; write [{field!r}] for .{field}"
        return error.msg if isinstance(error, SyntaxError) else "it is too complex"


@lru_cache(maxsize=4096)
def parse(source: str) -> Expression:
    return Expression(source)


def compile_template(template: Value) -> Template:
    """A value in which, at any depth, a string that starts with `=` is an expression."""
    compiled = _compiled(template)
    # Its expressions share one allowance, as all their results are held at once.
    return lambda scope: compiled(scope, allowance.Allowance())


def _compiled(template: Value) -> Callable[[Scope, allowance.Allowance], Value]:
    if is_expression(template):
        return parse(template[1:])
    if isinstance(template, dict):
        fields = {key: _compiled(item) for key, item in template.items()}
        return lambda scope, shared: {key: field(scope, shared) for key, field in fields.items()}
    if isinstance(template, list):
        items = [_compiled(item) for item in template]
        return lambda scope, shared: [item(scope, shared) for item in items]
    literal = template.removeprefix("=") if isinstance(template, str) else template
    return lambda scope, shared: literal


def expressions_in(template: Value, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if is_expression(template):
        yield path, template[1:]
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from expressions_in(item, (*path, key))


def _restore_spelling(tree: ast.AST, source: str) -> None:
    """Python's parser folds names to NFKC, which respells `nº` and many Thai words. A field's must stay."""
    words = re.findall(r"(?:\w|[^\x00-\x7f])+", source)
    as_written = {unicodedata.normalize("NFKC", word): composed(word) for word in words}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            node.attr = as_written.get(node.attr, node.attr)


def _vet(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ExpressionError(f"the expression is nested more than {_DEEPEST} levels deep")
    # First, because no message could quote it.
    if any(isinstance(node, ast.Constant) and has_too_many_digits(node.value) for node in ast.walk(tree)):
        raise ExpressionError("a number in the expression has too many digits")
    for node in ast.walk(tree):
        if not _is_in_language(node):
            raise ExpressionError(f"`{ast.unparse(node):.60}` is not allowed in an expression")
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
        inspect.signature(FUNCTIONS[name]).bind(*call.args, **{str(each.arg): each for each in call.keywords})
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


def _references(node: ast.AST, bound: frozenset[str]) -> Iterator[Path]:
    if path := _path(node):
        if path[0] not in bound:
            yield path
        return
    if isinstance(node, _COMPREHENSIONS):
        for generator in node.generators:
            yield from _references(generator.iter, bound)
            bound |= _names(generator.target)
            for condition in generator.ifs:
                yield from _references(condition, bound)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension) and child is not getattr(node, "func", None):
            yield from _references(child, bound)


def _path(node: ast.AST) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key) | int(key))):
            start = _path(owner)
            return start and (*start, key)
    return None


def _names(node: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))


class _Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    """Reads fields where simpleeval would read attributes, and counts its work."""

    def __init__(self) -> None:
        super().__init__(
            operators={kind: self._metered(kind, operate) for kind, operate in OPERATORS.items()},
            functions={name: self._metered(name, function) for name, function in FUNCTIONS.items()},
            names={},
        )
        self.nodes[ast.DictComp] = self._eval_dictcomp

    def run(self, tree: ast.AST, scope: Scope, allowed: allowance.Allowance) -> Value:
        self.names = scope
        self._allowance = allowed
        # The allowance takes the place of simpleeval's own cap of 10,000 elements.
        self._max_count = -math.inf
        try:
            return self._eval(tree)
        finally:
            self.names = {}

    def _metered(self, operation: object, operate: Callable[..., Value]) -> Callable[..., Value]:
        def metered(*operands: Value, **options: Value) -> Value:
            self._allowance.spend(allowance.POWER if operation is ast.Pow else allowance.NODE)
            self._allowance.spend_on(*_read_in_full(operation, operands))
            if operation in _TAKE_TEXT_APART and len(operands) == 1 and type(operands[0]) is str:
                self._allowance.spend(allowance.ELEMENT * len(operands[0]))
            return operate(*operands, **options)

        return metered

    def _eval(self, node: ast.AST) -> Value:
        # The base class also walks every result for modules, which no value can hold.
        try:
            self._allowance.spend(allowance.NODE)
            value = self.nodes[type(node)](node)
            if _builds(node):
                self._allowance.spend_on(value)
        except ExpressionError as error:
            if isinstance(node, _COMPREHENSIONS):
                # A fault in an element is a fault in what it came from.
                for generator in reversed(node.generators):
                    if error.reads & _names(generator.target):
                        error.reads |= _names(generator.iter)
            raise
        except Exception as error:
            raise ExpressionError(_cause(error), _names(node)) from None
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
                    raise ValueError("too many of the keys share a hash; make text of them with str()")
            mapping[key] = value
        return mapping

    def _eval_name(self, node: ast.Name) -> Value:
        if node.id in _CONSTANTS:
            return _CONSTANTS[node.id]
        if node.id not in self.names:
            raise NameError(f"unknown name {node.id!r}")
        return self.names[node.id]

    def _eval_attribute(self, node: ast.Attribute) -> Value:
        owner = self._eval(node.value)
        if isinstance(owner, date) and node.attr in (_TIME_PARTS if type(owner) is datetime else _DATE_PARTS):
            return owner.weekday() if node.attr == "weekday" else getattr(owner, node.attr)
        return _field(owner, node.attr, node.value)

    def _eval_subscript(self, node: ast.Subscript) -> Value:
        owner, key = self._eval(node.value), self._eval(node.slice)
        if not isinstance(owner, str | list) or isinstance(key, str):
            return _field(owner, key, node.value)
        if isinstance(key, int) and not -len(owner) <= key < len(owner):
            raise IndexError(f"{ast.unparse(node.value)} has {len(owner)} elements, so there is no [{key}]")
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
            raise ValueError("the format is too long or too wide")
        return format(value, layout) if layout else as_text(value)


def _builds(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) != "get"
    return isinstance(node.slice if isinstance(node, ast.Subscript) else node, _BUILDERS)


def _read_in_full(operation: object, operands: tuple[Value, ...]) -> tuple[Value, ...]:
    """The operands whose size decides how long an operation takes."""
    if operation in (ast.Not, "len", "get"):
        return ()
    if operation in (ast.In, ast.NotIn) and isinstance(operands[1], dict):
        return operands[:1]
    if operation in (ast.Eq, ast.NotEq, ast.Is, ast.IsNot):
        kinds = set(map(type, operands))
        return operands if len(kinds) == 1 or kinds <= _NUMBERS else ()
    return operands


def _cause(error: Exception) -> str:
    if isinstance(error, ZeroDivisionError):
        return "division by zero"
    if isinstance(error, OverflowError | decimal.Overflow):
        return "the result is out of range"
    return "the result is not a number" if isinstance(error, decimal.DecimalException) else str(error)


def _field(owner: Value, key: Any, node: ast.AST) -> Value:
    if not isinstance(owner, dict):
        raise TypeError(f"{ast.unparse(node)} is {kind_of(owner)}, which has no field {key!r:.60}")
    if key not in owner:
        hint = did_you_mean(str(key), map(str, owner)) if len(owner) <= 1000 else ""
        raise LookupError(f"{ast.unparse(node)} has no field {key!r:.60}{hint}")
    return owner[key]


_per_thread = threading.local()


def _evaluator() -> _Evaluator:
    # An evaluator is slow to build and holds the state of one evaluation.
    if not hasattr(_per_thread, "evaluator"):
        _per_thread.evaluator = _Evaluator()
    evaluator: _Evaluator = _per_thread.evaluator
    return evaluator

"""Expressions, and the templates that hold them: parsed and vetted once, then called many times."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from math import inf

from fsm_engine.definition.expressions import allowance
from fsm_engine.definition.expressions.evaluator import evaluate
from fsm_engine.definition.expressions.grammar import COMPREHENSIONS, CONSTANTS, names_in, vet
from fsm_engine.definition.expressions.grammar import ExpressionError as ExpressionError
from fsm_engine.definition.expressions.grammar import MissingValue as MissingValue
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.support.text import composed
from fsm_engine.values import Value, kind_of

Scope = Mapping[str, Value]
Template = Callable[[Scope], Value]
Path = tuple[str | int, ...]

_LONGEST = 10_000
_SPLIT_BY_YAML = "inside { } or [ ], YAML splits at commas: quote this expression"


class Expression:
    """Raises ExpressionError if `source` is not in the language."""

    def __init__(self, source: str, longest: float = _LONGEST) -> None:
        self.source = source.strip()
        if not self.source:
            raise ExpressionError("the expression is empty")
        if len(self.source) > longest:
            raise ExpressionError(f"the expression is longer than {longest:,} characters")
        try:
            # The brackets let an expression run over several lines.
            self.tree = ast.parse(f"({self.source}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(f"`{self.source:.200}` does not parse: {self._why(error)}") from None
        if (self.tree.lineno, self.tree.col_offset) == (1, 0):
            # It leans on those brackets. As a guard, `a, b` would be a list, and always true.
            raise ExpressionError(f"`{self.source:.200}` does not parse: it is not one expression")
        vet(self.tree)
        if not self.source.isascii():
            _restore_spelling(self.tree, self.source)
        path = path_of(self.tree)
        self._fields = path if path and path[0] not in CONSTANTS else None

    def __call__(self, scope: Scope, shared: allowance.Allowance | None = None) -> Value:
        if self._fields:
            # Most only name a field. The evaluator is needed if that is not simply there.
            value: Value = scope
            for field in self._fields:
                if type(value) is not dict or field not in value:
                    break
                value = value[field]
            else:
                return value
        try:
            return evaluate(self.tree, scope, shared or allowance.Allowance())
        except ExpressionError as error:
            raise type(error)(f"`{self.source:.200}`: {error}", error.reads) from None

    def references(self) -> list[Path]:
        """What it reads, as far as the text shows: `input.items[0].sku` is ("input", "items", 0, "sku")."""
        return list(self._references)

    @cached_property
    def _references(self) -> tuple[Path, ...]:
        return tuple(_references(self.tree, frozenset(CONSTANTS)))

    @cached_property
    def names(self) -> set[str | int]:
        return {path[0] for path in self._references}

    def as_path(self) -> Path | None:
        """What it reads, if it does nothing else."""
        return path_of(self.tree)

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


# Enough for the largest definition, whose expressions are parsed for its checks and again for its table.
@lru_cache(maxsize=16_384)
def parse(source: str) -> Expression:
    return Expression(source)


@lru_cache(maxsize=16_384)
def parse_part(source: str) -> Expression:
    """A part of a valid expression, as `ast.unparse` writes it. That adds spaces, so it may pass the limit."""
    return Expression(source, inf)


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
    for place, text in texts_in(template, path):
        if is_expression(text):
            yield place, text[1:]


def texts_in(template: Value, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(template, str):
        yield path, template
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            if isinstance(item, str | dict | list):
                yield from texts_in(item, (*path, key))


def names_read(node: ast.AST) -> set[str]:
    return {str(path[0]) for path in _references(node, frozenset(CONSTANTS))}


def _restore_spelling(tree: ast.AST, source: str) -> None:
    """Python's parser folds names to NFKC, which respells `nº` and many Thai words. A field's must stay."""
    words = re.findall(r"(?:\w|[^\x00-\x7f])+", source)
    as_written = {unicodedata.normalize("NFKC", word): composed(word) for word in words}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            node.attr = as_written.get(node.attr, node.attr)


def _references(node: ast.AST, bound: frozenset[str]) -> Iterator[Path]:
    if path := path_of(node):
        if path[0] not in bound:
            yield path
        return
    if isinstance(node, COMPREHENSIONS):
        for generator in node.generators:
            yield from _references(generator.iter, bound)
            bound |= names_in(generator.target)
            for condition in generator.ifs:
                yield from _references(condition, bound)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension) and child is not getattr(node, "func", None):
            yield from _references(child, bound)


def path_of(node: ast.AST) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key) | int(key))):
            start = path_of(owner)
            return start and (*start, key)
    return None


def as_count(value: Value, what: str) -> int:
    """Of what a template gave."""
    if type(value) is not int or value < 1:
        got = "a smaller one" if type(value) is int else kind_of(value)
        raise ExpressionError(f"{what} must be a whole number from 1, not {got}")
    return value

"""The values that a proof can keep track of, and the expressions that read them."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from fsm_engine.definition.branches import declared, nested
from fsm_engine.definition.exits import exits_by_state
from fsm_engine.definition.expressions.grammar import source_of
from fsm_engine.definition.expressions.templates import Expression, parse, parse_part
from fsm_engine.definition.fields import field_at
from fsm_engine.definition.schema import Definition, FieldSpec
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.values import Value

Name = tuple[str | int, ...]
"""A variable, a field of the input or of an event, ("whether", a test of the input) or ("size", a `for_each`)."""

_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.LtE: ast.Gt,
    ast.GtE: ast.Lt,
    ast.NotEq: ast.Eq,
    ast.NotIn: ast.In,
    ast.IsNot: ast.Is,
}
_EXACT_TYPES = {"str": str, "int": int, "bool": bool}


class Atom(NamedTuple):
    """A part of an expression that has no `and`, `or`, `not` or `if` at its top."""

    expression: Expression
    reads: tuple[Name, ...]
    question: Name | None
    """If it reads only the input, its answer is the same wherever it is asked."""
    is_negated: bool
    """It asks the opposite of `question`, as `a <= b` does of `a > b`."""


@lru_cache(maxsize=16_384)
def atom_of(node: ast.expr) -> Atom:
    expression, asked = parse_part(source_of(node)), node
    reads = tuple(dict.fromkeys(expression.references()))
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPPOSITES:
        asked = ast.Compare(node.left, [_OPPOSITES[type(node.ops[0])]()], node.comparators)
    question = ("whether", ast.unparse(asked)) if expression.names == {"input"} else None
    return Atom(expression, reads, question, asked is not node)


def _atoms_in(node: ast.expr) -> Iterator[Atom]:
    match node:
        case ast.BoolOp(values=parts):
            pass
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            parts = [operand]
        case ast.IfExp(test, body, orelse):
            parts = [test, body, orelse]
        case _:
            yield atom_of(node)
            return
    for part in parts:
        yield from _atoms_in(part)


def choices(fields: Mapping[str, FieldSpec] | None, path: Name) -> list[Value] | None:
    """All that a boolean or an enum can be. None for any other field."""
    spec = field_at(fields, path)
    if spec is None or spec.type not in _EXACT_TYPES:
        return None
    values = spec.enum or ([True, False] if spec.type == "bool" else None)
    if values is None or any(type(each) not in (_EXACT_TYPES[spec.type], type(None)) for each in values):
        return None
    return list(dict.fromkeys([*values, *[None] * (spec.has_default and spec.default is None)]))


def is_variable(name: Name) -> bool:
    return name[0] == "vars" and len(name) == 2


class Names:
    """Those of one process, its branches included."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._assigned: dict[Name, list[Value]] = {
            ("vars", name): [each] for name, each in definition.vars.items()
        }
        self._guards: set[str] = set()
        for table in nested(definition):
            rows = {exit.path: exit.row for exits in exits_by_state(table).values() for exit in exits}
            branches = [branch for state in table.states.values() for branch in declared(state).values()]
            self._guards.update(each.when for each in branches if each.when)
            self._guards.update(row.when for row in rows.values() if row.when)
            for row in rows.values():
                for name, template in row.set.items():
                    self._assigned.setdefault(("vars", name), []).append(template)

    @cached_property
    def all(self) -> frozenset[Name]:
        return self.behind(self._guards)

    def behind(self, guards: Iterable[str]) -> frozenset[Name]:
        """What these guards read, and what that is computed from."""
        found, sources = set[Name](), list(guards)
        for source in sources:
            for name in {name for atom in _atoms_in(parse(source).tree) for name in self._of(atom)} - found:
                found.add(name)
                sources += [each[1:] for each in self._assigned.get(name, ()) if is_expression(each)]
        return frozenset(found)

    def _of(self, atom: Atom) -> Iterable[Name]:
        own = [name for name in atom.reads if name[:2] != ("event", "data")]
        if all(is_variable(name) or self.choices(name) for name in own):
            return own
        return [atom.question] if atom.question else ()

    def choices(self, name: Name) -> list[Value] | None:
        return choices(self._definition.input, name[1:]) if name[0] == "input" else None

    def ceiling(self, tracked: frozenset[Name]) -> int:
        """The largest number that a counter among these is set to or compared with."""
        variables = set(filter(is_variable, tracked))
        if not variables:
            return 0
        templates = [each for name in variables for each in self._assigned.get(name, ())]
        trees = [parse(each[1:]).tree for each in templates if is_expression(each)]
        tests = (atom for guard in self._guards for atom in _atoms_in(parse(guard).tree))
        trees += [atom.expression.tree for atom in tests if variables.intersection(atom.reads)]
        written = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        declared = [each for name in tracked for each in self.choices(name) or ()]
        return max((abs(each) for each in (*templates, *written, *declared) if type(each) is int), default=0)

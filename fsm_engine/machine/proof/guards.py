"""Every way that a guard can go, given what is known of the values.

Only tracked values are known. A boolean or an enum is tried with each of its values when it is first read. A
counter is exact up to the largest number that it is compared with, and past that is only "above". Whatever is
fully known is computed by the engine's own evaluator. Anything else goes both ways, and is noted as assumed.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import product
from math import prod
from typing import Any, NamedTuple

from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions.templates import (
    Expression,
    ExpressionError,
    Scope,
    compile_template,
    expressions_in,
    parse,
    parse_part,
)
from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.machine.proof.names import Atom, Name, Names, atom_of, choices, is_variable
from fsm_engine.machine.proof.thresholds import implied
from fsm_engine.machine.table import Table
from fsm_engine.values import Value

_MOST_CASES = 1_000
_LONGEST_TEXT = 200
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)


class Vague(Enum):
    UNKNOWN = auto()
    TRUTHY = auto()
    FALSY = auto()
    ABOVE = auto()
    BELOW = auto()

    def __bool__(self) -> bool:
        return self is not Vague.FALSY


UNKNOWN, TRUTHY, FALSY, ABOVE, BELOW = Vague
Known = frozenset[tuple[Name, type, Value]]
"""With the types, since True equals 1."""
NOTHING: Known = frozenset()


class TooManyCases(Exception):
    """One guard can go more ways than are worth counting."""


class Case(NamedTuple):
    known: Known
    given: tuple[tuple[Name, Value], ...] = ()
    """The booleans and enums that it has picked."""
    assumed: tuple[str, ...] = ()

    def get(self, name: Name) -> Value:
        return next((value for each, _, value in self.known if each == name), UNKNOWN)

    def answer(self, question: Name) -> bool | None:
        answers = {str(name[1]): bool(value) for name, _, value in self.known if name[0] == "whether"}
        return answers.get(str(question[1]), implied(str(question[1]), answers)) if answers else None

    def setting(self, values: Mapping[Name, Value]) -> "Case":
        kept = (each for each in self.known if each[0] not in values)
        added = ((name, type(value), value) for name, value in values.items() if value is not UNKNOWN)
        return self._replace(known=frozenset((*kept, *added)))


class Choice(NamedTuple):
    exit: Exit | None
    """None if no guard holds."""
    case: Case
    guards: tuple[str, ...]
    """Those that were tried."""


Outcomes = list[tuple[Value, Case]]


class Guards:
    def __init__(self, root: Table, names: Names, tracked: frozenset[Name]) -> None:
        self._root = root
        self._names = names
        self._tracked = tracked
        self._ceiling = names.ceiling(tracked)

    def at_the_start(self) -> list[Case]:
        return self._assign(self._root.definition.vars, (), Case(NOTHING), None)

    def of_an_instance(self, scope: Scope) -> Known:
        """What is tracked of its real values."""
        values = {}
        for name in self._tracked:
            if name[0] == "whether":
                value = _computed(parse_part(str(name[1])), {**self._root.calendar, **scope})
                values[name] = value if value is UNKNOWN else bool(value)
            elif name[0] != "size":
                value = _at(scope, name)
                values[name] = self._widened(value) if is_variable(name) else value
        return Case(NOTHING).setting({name: each for name, each in values.items() if _is_plain(each)}).known

    def choose(self, rows: Sequence[Exit], known: Known) -> list[Choice]:
        """The first row whose guard holds, with its variables assigned."""
        found, open_cases, tried = [], [Case(known)], tuple[str, ...]()
        for exit in rows:
            row, event = exit.row, exit.key if exit.kind == "on" else None
            tried += (row.when,) if row.when else ()
            tested = _distinct(each for case in open_cases for each in self.test(row.when, case, event))
            for holds, case in tested:
                for after in self._assign(row.set, row.append, case, event) if holds else ():
                    found.append(Choice(exit, _without_the_event(after), tried))
            open_cases = [case for holds, case in tested if not holds]
        return found + [Choice(None, _without_the_event(case), tried) for case in open_cases]

    def test(self, guard: str | None, case: Case, event: str | None = None) -> Outcomes:
        if guard is None:
            return [(True, case)]
        return [(bool(value), after) for value, after in self._tested(parse(guard).tree, case, event)]

    def _assign(
        self, values: Mapping[str, Value], lists: Iterable[str], case: Case, event: str | None
    ) -> list[Case]:
        """Every value is computed before any is assigned."""
        found: list[tuple[dict[Name, Value], Case]] = [({("vars", name): UNKNOWN for name in lists}, case)]
        for name, template in values.items():
            if ("vars", name) in self._tracked:
                found = [
                    (done | {("vars", name): self._widened(value)}, after)
                    for done, before in found
                    for value, after in self._filled(template, before, event)
                ]
                _require_few(found)
        return [after.setting(done) if done else after for done, after in found]

    def _filled(self, template: Value, case: Case, event: str | None) -> Outcomes:
        if is_expression(template):
            return self._value(parse(template[1:]).tree, case, event)
        return [(UNKNOWN if any(expressions_in(template)) else compile_template(template)({}), case)]

    def _widened(self, value: Value) -> Value:
        """So that a variable has only so many values."""
        if type(value) is int and abs(value) > self._ceiling:
            return ABOVE if value > 0 else BELOW
        is_kept = _is_plain(value) and not (type(value) is str and len(value) > _LONGEST_TEXT)
        return value if is_kept else TRUTHY if value else FALSY

    def _value(self, node: ast.expr, case: Case, event: str | None) -> Outcomes:
        match node:
            case ast.BoolOp(operator, operands):
                found, open_cases = list[tuple[Value, Case]](), [case]
                for operand in operands:
                    tested = _distinct(each for one in open_cases for each in self._tested(operand, one, event))
                    is_last, settles = operand is operands[-1], isinstance(operator, ast.Or)
                    found += [each for each in tested if is_last or bool(each[0]) is settles]
                    open_cases = [after for value, after in tested if bool(value) is not settles]
                return _distinct(found)
            case ast.UnaryOp(ast.Not(), operand):
                return [(not value, after) for value, after in self._tested(operand, case, event)]
            case ast.IfExp(test, body, orelse):
                tested = self._tested(test, case, event)
                return _distinct(
                    each for holds, one in tested for each in self._value(body if holds else orelse, one, event)
                )
            case ast.Compare():
                values = self._atom(atom_of(node), case, event)
                return [(bool(value), after) for each in values for value, after in self._guessed(node, *each)]
        return self._atom(atom_of(node), case, event)

    def _tested(self, node: ast.expr, case: Case, event: str | None) -> Outcomes:
        """Its values, each known well enough to be true or false."""
        return [each for outcome in self._value(node, case, event) for each in self._guessed(node, *outcome)]

    def _guessed(self, node: ast.expr, value: Value, case: Case) -> Outcomes:
        if value is not UNKNOWN:
            return [(value, case)]
        atom = atom_of(node)
        if atom.question and (answer := case.answer(atom.question)) is not None:
            return [(TRUTHY if answer != atom.is_negated else FALSY, case)]
        found, path = [], atom.expression.as_path()
        for guess in (TRUTHY, FALSY):
            learnt: dict[Name, Value] = {}
            if atom.question and atom.question in self._tracked:
                learnt[atom.question] = bool(guess) != atom.is_negated
            elif path and is_variable(path) and path in self._tracked:
                learnt[path] = guess
            note = f"`{atom.expression.source:.200}` is {'true' if guess else 'false'}"
            found.append((guess, case.setting(learnt)._replace(assumed=(*case.assumed, note))))
        return found

    def _atom(self, atom: Atom, case: Case, event: str | None) -> Outcomes:
        known = {name: case.get(name) for name in atom.reads}
        to_pick = {name: self._choices(name, event) for name, value in known.items() if value is UNKNOWN}
        options = [each for each in to_pick.values() if each]
        if len(options) < len(to_pick) or prod(map(len, options)) > _MOST_CASES:
            return [(UNKNOWN, case)]
        found = []
        for values in product(*options):
            picked = dict(zip(to_pick, values, strict=True))
            after = case.setting(picked)._replace(given=(*case.given, *picked.items())) if picked else case
            found.append((self._compute(atom, known | picked), after))
        return found

    def _choices(self, name: Name, event: str | None) -> list[Value] | None:
        if name[:2] == ("event", "data") and event is not None:
            return choices(self._root.definition.events.get(event), name[2:])
        return self._names.choices(name) if name in self._tracked else None

    def _compute(self, atom: Atom, values: dict[Name, Value]) -> Value:
        if (path := atom.expression.as_path()) in values:
            return values[path]
        vague = [name for name, value in values.items() if isinstance(value, Vague)]
        if not vague:
            return _computed(atom.expression, _as_scope(values) | dict(self._root.calendar))
        if len(vague) > 1 or values[vague[0]] not in (ABOVE, BELOW):
            return UNKNOWN
        return self._past_the_ceiling(atom, vague[0], values)

    def _past_the_ceiling(self, atom: Atom, counter: Name, values: dict[Name, Value]) -> Value:
        """Such a counter can be compared, and counted further the same way."""

        def others(operands: list[ast.expr]) -> Iterator[Value]:
            for each in map(atom_of, operands):
                if each.expression.as_path() != counter:
                    yield (
                        UNKNOWN
                        if counter in each.reads
                        else self._compute(each, {n: values[n] for n in each.reads})
                    )

        sign = 1 if values[counter] is ABOVE else -1
        match atom.expression.tree:
            case ast.Compare(left, operators, rest) if all(isinstance(each, _ORDERINGS) for each in operators):
                if all(type(each) is int and abs(each) <= self._ceiling for each in others([left, *rest])):
                    return self._compute(atom, values | {counter: sign * (self._ceiling + 1)})
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                steps, is_added = list(others([left, right])), isinstance(operator, ast.Add)
                is_counting = is_added or atom_of(left).expression.as_path() == counter
                if is_counting and [type(each) for each in steps] == [int]:
                    return values[counter] if sign * steps[0] * (1 if is_added else -1) >= 0 else UNKNOWN
        return UNKNOWN


def _is_plain(value: Value) -> bool:
    return value is None or type(value) in (bool, int, str, Vague)


def _computed(expression: Expression, scope: Scope) -> Value:
    try:
        return expression(scope)
    except (ExpressionError, HolidaysUnavailable):
        return UNKNOWN


def _at(value: Any, path: Name) -> Value:
    for key in path:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return UNKNOWN
    return value


def _as_scope(values: Mapping[Name, Value]) -> dict[str, Value]:
    scope: dict[Any, Any] = {}
    for (*way, last), value in values.items():
        holder = scope
        for key in way:
            holder = holder.setdefault(key, {})
        holder[last] = value
    return scope


def _distinct(outcomes: Iterable[tuple[Value, Case]]) -> Outcomes:
    """Of those that differ only in how they came about, the one that assumes least."""
    found: dict[object, tuple[Value, Case]] = {}
    for value, case in sorted(outcomes, key=lambda each: len(each[1].assumed)):
        found.setdefault((repr(value), case.known), (value, case))
    _require_few(found)
    return list(found.values())


def _require_few(cases: Sequence[object] | Mapping[object, object]) -> None:
    if len(cases) > 10 * _MOST_CASES:
        raise TooManyCases


def _without_the_event(case: Case) -> Case:
    return case._replace(known=frozenset(each for each in case.known if each[0][0] != "event"))

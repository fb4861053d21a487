"""Guards that compare a part of the event with a part of the item, such as `event.data.id == item`.

Each side can be worked out alone and given a key. Sides with different keys are unequal, so the guard does not
hold.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from fsm_engine.clock import parse_time
from fsm_engine.definition.expressions.allowance import Allowance
from fsm_engine.definition.expressions.evaluator import evaluate
from fsm_engine.definition.expressions.templates import Expression, ExpressionError, Scope, names_read
from fsm_engine.definition.expressions.workdays import calendar_calls
from fsm_engine.values import Value

TEXT, QUANTITY, OTHER = "t", "q", "o"
CLASHES_WITH = {TEXT: QUANTITY, QUANTITY: TEXT}
"""To compare these is an error, and not just false."""

_EXACT_FLOATS = 2**53
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Key(NamedTuple):
    """Equal values have the same key. Unequal ones may."""

    kind: str
    text: str


@dataclass(frozen=True)
class Match:
    """A side has no key if it fails, and then only the guard itself can tell what happens."""

    before: Sequence[ast.expr]
    """The terms of an `and` that come first. They read only the event."""
    of_event: ast.expr
    of_item: ast.expr

    def event_key(self, event: Value) -> Key | None:
        return _key_of_last([*self.before, self.of_event], {"event": event})

    def item_key(self, item: Value, index: int) -> Key | None:
        return _key_of_last([self.of_item], {"item": item, "index": index})


def match_in(guard: Expression) -> Match | None:
    """The comparison must be the guard, or a term of its `and`."""
    terms = _terms(guard.tree)
    for at, term in enumerate(terms):
        if calendar_calls(term):
            # A side is worked out with no calendar, and its key outlasts a change of revision.
            break
        match term:
            case ast.Compare(left, [ast.Eq()], [right]):
                for of_event, of_item in (left, right), (right, left):
                    if names_read(of_event) == {"event"} and set() < names_read(of_item) <= {"item", "index"}:
                        return Match(terms[:at], of_event, of_item)
        if not names_read(term) <= {"event"}:
            break
    return None


def _terms(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [term for value in node.values for term in _terms(value)]
    return [node]


def _key_of_last(nodes: Sequence[ast.expr], scope: Scope) -> Key | None:
    # The whole guard has one allowance, for both sides and their comparison.
    allowed = Allowance(share=8)
    try:
        *_, value = (evaluate(node, scope, allowed) for node in nodes)
    except ExpressionError:
        return None
    try:
        allowed.spend_on(value)
    except ValueError:
        return None
    return _key(value)


def _key(value: Value) -> Key | None:
    match value:
        case str():
            return Key(TEXT, value)
        case float() if abs(value) >= _EXACT_FLOATS:
            # It may equal one integer as it is stored, and another as it is written.
            return None
        case int() | float() | Decimal():
            return Key(QUANTITY, hex(int(value)) if value == int(value) else repr(float(value)))
        case date():
            return Key(QUANTITY, repr(parse_time(value) - _EPOCH))
        case timedelta():
            return Key(QUANTITY, repr(value))
    return Key(OTHER, "")

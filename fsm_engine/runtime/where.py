"""The filter `where`: an expression, which is tried on each instance that the other filters select."""

import ast
from collections.abc import Mapping
from contextlib import suppress

from fsm_engine.clock import to_datetime
from fsm_engine.definition.expressions.allowance import Allowance
from fsm_engine.definition.expressions.evaluator import evaluate
from fsm_engine.definition.expressions.templates import Expression, ExpressionError, MissingValue
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import Status
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.support.text import brief, listing, misspelt
from fsm_engine.values import Value

_NAMES = (
    *("input", "vars", "steps", "output", "item", "index", "labels", "identifiers"),
    *("instance_id", "state", "status", "started_at", "now"),
)


class Where:
    """A term that reads what an instance lacks does not hold, but another term of an `or` still may."""

    def __init__(self, source: object) -> None:
        if not isinstance(source, str):
            raise InvalidInput(f"where must be an expression such as 'input.amount > 5000', not {brief(source)}")
        try:
            # Not `parse`, whose cache is for the expressions of definitions.
            whole = Expression(source.strip().removeprefix("="))
        except ExpressionError as error:
            raise InvalidInput(f"where: {error}") from None
        for name in sorted(map(str, whole.names - {*_NAMES})):
            match = misspelt(name, _NAMES)
            hint = f"did you mean {match!r}?" if match else f"write input.{name} for a field, or {name!r} for text"
            raise InvalidInput(f"where: unknown name {name!r}; {hint}; the names are: {listing(_NAMES)}")
        for each in ast.walk(whole.tree):
            if isinstance(each, ast.Compare):
                _refuse_what_never_holds(each)
        self._whole = whole

    def holds_for(self, reader: StoreReader, instance: Snapshot) -> bool:
        """Raises InvalidInput if it cannot be worked out, since leaving the instance out could mislead."""
        try:
            return self._holds(self._whole.tree, _scope(reader, instance), Allowance())
        except ExpressionError as error:
            raise InvalidInput(f"where: `{self._whole.source:.200}` fails on {instance.id!r}: {error}") from None

    def _holds(self, term: ast.expr, scope: Mapping[str, Value], allowed: Allowance) -> bool:
        if isinstance(term, ast.BoolOp):
            combine = all if isinstance(term.op, ast.And) else any
            return combine(self._holds(each, scope, allowed) for each in term.values)
        try:
            return bool(evaluate(term, scope, allowed))
        except MissingValue:
            return False


def _refuse_what_never_holds(comparison: ast.Compare) -> None:
    """Or the mistake would pass for no match."""
    read, literal = ast.unparse(comparison.left), comparison.comparators[0]
    if (
        read == "status"
        and isinstance(comparison.ops[0], ast.Eq | ast.NotEq)
        and isinstance(literal, ast.Constant)
    ):
        if literal.value not in [*Status]:
            raise InvalidInput(f"where: there is no status {literal.value!r:.60}; they are: {listing(Status)}")
    elif read.startswith("labels") and (word := ast.unparse(literal).lower()) in ("true", "false"):
        raise InvalidInput(f"where: a label is text, so compare {read:.60} with {word!r}, in quotes")


def _scope(reader: StoreReader, instance: Snapshot) -> dict[str, Value]:
    """A branch has what it inherits too, as its own expressions do."""
    link = instance.link
    calendar: Mapping[str, Value] = {}
    with suppress(StorageError):
        calendar = reader.catalog.table_of(reader.transaction, instance).calendar
        reader.inherit(instance)
    return {
        **calendar,
        **instance.context()._asdict(),
        "output": instance.output,
        "item": instance.item,
        "index": link.index if link else None,
        "labels": instance.labels,
        "identifiers": instance.identifiers,
        "instance_id": instance.id,
        "state": instance.state,
        "status": SHOWN_AS[instance.phase][0].value,
        "started_at": to_datetime(instance.created_at),
        "now": to_datetime(reader.transaction.now),
    }

"""Giving a new instance its tenant and its priority."""

from fsm_engine.clock import to_datetime
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.table import Table


def rank(table: Table, new: Snapshot, what: str = "input", *, quoting: bool = True) -> None:
    """What its definition does not give stays as it is. Raises InvalidInput, which begins with `what`."""
    started_at = to_datetime(new.created_at)
    scope = {"input": new.input, "instance_id": new.id, "now": started_at, "started_at": started_at}
    scope |= table.calendar
    for key, (template, valid) in table.ranks.items():
        try:
            setattr(new, key, valid(template(scope), quoting=quoting))
        except ExpressionError as error:
            raise InvalidInput(f"{what}: cannot work out its {key}: {error}") from None
        except ValueError as error:
            source = getattr(table.definition, key).removeprefix("=")
            raise InvalidInput(f"{what}: `{source:.200}`: {error}") from None

"""Keeping values, and the whole context, within their limits."""

from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import show_size
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.table import Table
from fsm_engine.values import Value, admit


class Unstorable(ExpressionError):
    """An expression gave a value that is past a limit."""


def storable_value(table: Table, value: Value, what: str) -> Value:
    try:
        return admit(value, what, table.limits)
    except InvalidInput as error:
        raise Unstorable(str(error)) from None


def check_context_size(table: Table, sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > table.limits.context_bytes:
        limit = show_size(table.limits.context_bytes)
        raise Halt.named("ContextTooLarge", f"input, vars and steps together pass the limit of {limit}")

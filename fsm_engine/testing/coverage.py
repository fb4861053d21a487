"""Which rows of an engine's definitions its instances have taken, read from the audit log."""

from collections.abc import Iterator

from fsm_engine import harness
from fsm_engine.definition.diagram import trigger_of
from fsm_engine.definition.exits import Exit
from fsm_engine.engine import Engine
from fsm_engine.machine.table import Table
from fsm_engine.models import AuditRecord, Trigger

Rows = dict[str, dict[str, bool]]
"""By process, and then by the row in words: whether it was taken."""

_KINDS = {Trigger.NEXT: "next", Trigger.EVENT: "on", Trigger.TIMER: "after", Trigger.CATCH: "catch"}


def rows_of(engine: Engine) -> Rows:
    rows: Rows = {
        process: {_in_words(each, exit): False for each in _nested(table) for exit in _exits(each)}
        for process, table in harness.registered_tables(engine).items()
    }
    for record, table in harness.records_with_tables(engine):
        exit = _taken_by(record, table)
        if exit and (row := _in_words(table, exit)) in rows.get(table.process, ()):
            rows[table.process][row] = True
    return rows


def _nested(table: Table) -> Iterator[Table]:
    yield table
    for state, node in table.nodes.items():
        for name in node.fan_out.guards if node.fan_out else ():
            yield from _nested(table.branch(state, name))


def _exits(table: Table) -> Iterator[Exit]:
    return (exit for exits in table.exits.values() for exit in exits)


def _taken_by(record: AuditRecord, table: Table) -> Exit | None:
    if record.trigger not in _KINDS or record.detail.get("skipped"):
        return None
    exits = table.exits[str(record.from_state)]
    kind = "deadline" if record.detail.get("timer") == "deadline" else _KINDS[record.trigger]
    return (
        exits[record.detail["row"]]
        if "row" in record.detail
        else next(each for each in exits if each.kind == kind)
    )


def _in_words(table: Table, exit: Exit) -> str:
    """A row that many states share is one row, as it is written."""
    state = (
        exit.state if exit.path[0] == "states" else ", ".join(getattr(exit.row, "from_", None) or ["any state"])
    )
    guard = f" when {exit.row.when}" if exit.row.when else ""
    place = f"{table.path}/{state}" if table.path else state
    return f"{place}: {trigger_of(table.definition, exit)}{guard} -> {exit.row.to or '(stays)'}"

"""Matching a sheet's header to the fields of a process."""

from typing import NamedTuple

from fsm_engine.cli.each.entries import Expected, Faults, meant
from fsm_engine.cli.each.sheet import Row
from fsm_engine.support.text import did_you_mean, listing


class Column(NamedTuple):
    position: int
    heading: str
    field: str | None
    """None for an id that is no part of the input."""
    type: str
    is_required: bool
    is_id: bool


def match_columns(header: Row, expected: Expected, faults: Faults) -> list[Column]:
    """Those that have a heading."""
    headings = {position: heading for position, heading in enumerate(header.cells) if heading}
    id_heading, fields = meant(expected.id_name, set(headings.values())), expected.fields or {}
    required = [name for name, spec in fields.items() if not spec.has_default]
    if id_heading is None:
        faults.add(
            header.line,
            f"no single column is named {expected.id_name!r}, and without ids a second run would start every row"
            f" again; add it, or choose one with --id-column: {listing(headings.values())}",
        )
    columns: dict[str | None, Column] = {}
    for position, heading in headings.items():
        field, is_id = heading if expected.fields is None else meant(heading, fields), heading == id_heading
        if field is None and not is_id:
            # Not skipped: a misspelt heading would give every row the field's default.
            advice = "remove the column" if id_heading else "remove the column, unless it holds the ids"
            hint = did_you_mean(heading, fields) or f"; {advice}. The fields are: {listing(fields)}"
            faults.add(header.line, f"the process has no such field{hint}", heading)
        elif field in columns:
            faults.add(header.line, f"it repeats the column {columns[field].heading!r}; remove one", heading)
        else:
            type = fields[field].type if field and field in fields else "str"
            columns[field] = Column(position, heading, field, type, is_id or field in required, is_id)
    for name in required:
        if name not in columns:
            faults.add(header.line, f"there is no column for the field {name!r}, which has no default")
    return list(columns.values())

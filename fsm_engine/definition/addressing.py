"""The events that a branch of a `for_each` can take only if they name its item."""

import ast
import hashlib

from fsm_engine.definition.branches import nested
from fsm_engine.definition.expressions.matches import Match, match_in
from fsm_engine.definition.expressions.templates import parse
from fsm_engine.definition.schema import Definition

Matches = list[tuple[str, Match]]
"""Each with a name for what it reads of the item, which is the same in every revision."""


def matches_by_event(branch: Definition) -> dict[str, Matches]:
    """Of the events whose every row has such a guard, and for which no branch inside this one has a row."""
    _, *inner = nested(branch)
    others = {event for table in inner for state in table.states.values() for event in state.on}
    guards: dict[str, dict[str, None]] = {}
    for state in branch.states.values():
        for event, rows in state.on.items():
            guards.setdefault(event, {}).update(dict.fromkeys(row.when or "true" for row in rows))
    found = {event: [match_in(parse(each)) for each in guards[event]] for event in guards.keys() - others}
    return {
        event: [(_name(each), each) for each in matches if each]
        for event, matches in found.items()
        if all(matches)
    }


def _name(match: Match) -> str:
    return hashlib.sha256(ast.unparse(match.of_item).encode()).hexdigest()[:16]

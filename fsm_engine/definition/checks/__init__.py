"""Everything that can be known to be wrong with a definition before it runs."""

from collections.abc import Mapping

from fsm_engine.definition.checks import error_names, flow, literals, reads, shape, steps
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.parsing import Damage, parse_definition
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.definition.source import Source
from fsm_engine.limits import Limits

# Every state gets its own copy of a shared row, so a small file can stand for a huge table.
_MOST_SHARED_ROWS = 100_000


def check(source: Source, functions: Mapping[str, StepFunction] | None, limits: Limits) -> Definition | None:
    """Reports every problem to `source`, and returns the definition if none is an error.

    With `functions` None, the steps are not checked.
    """
    definition, damage = parse_definition(source, limits)
    if definition is not None and _can_be_examined(definition, source, damage):
        subject = Subject(definition, source, damage)
        shape.check(subject)
        flow.check(subject)
        reads.check(subject)
        literals.check(subject)
        if functions is not None:
            steps.check(subject, functions)
            error_names.check(subject, functions)
    # A shared row is met once for each state that has it.
    source.problems = sorted(dict.fromkeys(source.problems), key=lambda problem: problem.line or 0)
    return None if any(problem.severity == "error" for problem in source.problems) else definition


def _can_be_examined(definition: Definition, source: Source, damage: Damage) -> bool:
    copies = sum(len(row.from_ or definition.states) for rows in definition.on.values() for row in rows)
    if copies > _MOST_SHARED_ROWS:
        limit = f"more than the limit of {_MOST_SHARED_ROWS:,}; narrow them with `from`"
        source.report(("on",), f"counted once for each state, the shared rows are {copies:,}, {limit}")
        return False
    return bool(definition.states) or not damage.near("states")

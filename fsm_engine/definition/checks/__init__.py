"""Everything that can be known to be wrong with a definition before it runs."""

from collections.abc import Mapping

from fsm_engine.definition.checks import flow, reads, shape, steps
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.parsing import parse_definition
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.definition.source import Source
from fsm_engine.limits import Limits


def check(source: Source, functions: Mapping[str, StepFunction] | None, limits: Limits) -> Definition | None:
    """Reports every problem to `source`, and returns the definition if none is an error.

    With `functions` None, the steps are not checked.
    """
    definition, damage = parse_definition(source, limits)
    if definition is not None and ("states",) not in damage.places:
        subject = Subject(definition, source, damage)
        shape.check(subject)
        flow.check(subject)
        reads.check(subject)
        if functions is not None:
            steps.check(subject, functions)
    # A shared row is met once for each state that has it.
    source.problems = sorted(dict.fromkeys(source.problems), key=lambda problem: problem.line or 0)
    return None if any(problem.severity == "error" for problem in source.problems) else definition

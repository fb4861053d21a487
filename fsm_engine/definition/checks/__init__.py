"""Everything that can be known to be wrong with a definition before it runs."""

from collections.abc import Mapping

from fsm_engine.definition.checks import (
    calendars,
    calls,
    doubts,
    erasure,
    error_names,
    events,
    flow,
    invariants,
    literals,
    pools,
    reads,
    recursion,
    schedules,
    shape,
    steps,
    tasks,
    types,
    undos,
    work,
)
from fsm_engine.definition.checks.exceptions import Exceptions
from fsm_engine.definition.checks.processes import Processes
from fsm_engine.definition.checks.sites import sites_in
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.loading.damage import Damage
from fsm_engine.definition.loading.parsing import parse_definition
from fsm_engine.definition.loading.source import Source
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.limits import Limits
from fsm_engine.support.collector import collector_paused

# Every state gets its own copy of a shared row, so a small file can stand for a huge table.
_MOST_SHARED_ROWS = 100_000


class Draft:
    """A definition that is read and not yet checked, so that those of one load can see each other."""

    @collector_paused()
    def __init__(self, source: Source, limits: Limits) -> None:
        self.source = source
        self._limits = limits
        definition, damage = parse_definition(source, limits)
        self.root: Subject | None = None
        if definition is not None and _can_be_examined(definition, source, damage):
            self.root = Subject(definition, source, damage)

    def check(self, functions: Mapping[str, StepFunction] | None, processes: Processes) -> Definition | None:
        source = self.source
        if self.root:
            _check_all(self.root, functions, processes, self._limits)
        # A shared row is met once for each state that has it.
        source.problems = sorted(dict.fromkeys(source.problems), key=lambda problem: problem.line or 0)
        return self.root.definition if self.root and not source.has_errors else None


@collector_paused()
def _check_all(
    root: Subject, functions: Mapping[str, StepFunction] | None, processes: Processes, limits: Limits
) -> None:
    shape.check_fields(root)
    calendars.check(root)
    schedules.check(root, limits)
    pools.check(root)
    for subject in root.tree():
        work.check(subject)
        shape.check(subject)
        flow.check(subject)
        undos.check(subject)
        tasks.check(subject)
        calls.check(subject, processes)
    events.check(root, processes)
    erasure.check(root, processes)
    sites = {subject: list(sites_in(subject)) for subject in root.tree()}
    reads.check(root, sites)
    recursion.check(root)
    invariants.check(root)
    exceptions = Exceptions(functions.values() if functions else ())
    for subject in root.tree():
        literals.check(subject)
        doubts.check(subject, functions, exceptions)
        if functions is not None:
            steps.check(subject, functions)
    if functions is not None:
        error_names.check(root, exceptions)
    if not root.source.has_errors:
        types.check(sites, functions or {}, processes)


def _can_be_examined(definition: Definition, source: Source, damage: Damage) -> bool:
    copies = sum(len(row.from_ or definition.states) for rows in definition.on.values() for row in rows)
    if copies > _MOST_SHARED_ROWS:
        limit = f"more than the limit of {_MOST_SHARED_ROWS:,}; narrow them with `from`"
        source.report(("on",), f"counted once for each state, the shared rows are {copies:,}, {limit}")
        return False
    return bool(definition.states) or not damage.near("states")

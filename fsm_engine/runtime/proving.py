"""Proving the definitions of a load. A process whose invariant is broken or not proved is not loaded."""

from functools import cache

from fsm_engine.definition.loading.loader import Callees, Findings, Process
from fsm_engine.definition.schema import Definition
from fsm_engine.limits import Limits
from fsm_engine.machine.proof.claims import claims
from fsm_engine.machine.proof.dead_ends import dead_ends
from fsm_engine.machine.proof.prover import Verdict, prove
from fsm_engine.machine.proof.timeline import in_words, numbered
from fsm_engine.machine.table import Table


def proved(findings: Findings, limits: Limits) -> tuple[Findings, dict[str, list[Verdict]]]:
    """With what the search has found, and by process the verdicts."""
    processes, problems, verdicts = [], [*findings.problems], {}
    for process in findings.processes:
        source = process.subject.source
        before = len(source.problems)
        _warn_of_dead_ends(process, limits)
        found = verdicts[process.definition.name] = verdicts_on(process.definition, process.callee, limits)
        for verdict in (each for each in found if each.outcome != "holds"):
            source.report(("invariants", verdict.claim.invariant), in_words(verdict), run=numbered(verdict.run))
        problems += source.problems[before:]
        if all(each.outcome == "holds" for each in found):
            processes.append(process)
    return Findings(processes, list(dict.fromkeys(problems))), verdicts


def verdicts_on(definition: Definition, callees: Callees, limits: Limits) -> list[Verdict]:
    if not definition.invariants:
        return []

    @cache
    def callee(name: str) -> Table | None:
        found = callees(name)
        return Table(found, 0, limits) if found else None

    table = Table(definition, 0, limits)
    return [prove(table, claim, callee) for claim in claims(definition)]


def _warn_of_dead_ends(process: Process, limits: Limits) -> None:
    for (path, state), run in dead_ends(process.definition, limits):
        subject, names = process.subject, path.split("/") if path else []
        for origin in zip(names[::2], names[1::2], strict=True):
            subject = next(each for each in subject.branches if each.origin and each.origin[1:3] == origin)
        if run:
            message = f"an instance can wait in {state!r} with no event or timer left that could end the wait"
            subject.warn(("states", state), message, numbered(run))
        else:
            message = f"the join of {state!r} can never be met: too few of its branches can complete"
            subject.warn(("states", state, "join"), message)

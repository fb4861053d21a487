"""What is proved of a process, for a person."""

from typing import Literal

from fsm_engine.definition.diagram import Marks
from fsm_engine.machine.proof import timeline
from fsm_engine.machine.proof.prover import ASSUMPTIONS as ASSUMPTIONS
from fsm_engine.machine.proof.prover import Verdict
from fsm_engine.models import Result


class Proof(Result):
    """Of one rule of an invariant."""

    invariant: str
    statement: str
    outcome: Literal["holds", "broken", "not proved"]
    """A stored revision held when it was loaded. It may no longer, if a process that it calls has changed."""
    states: int
    """How many the search went through."""
    values: list[str]
    """Those that it had to keep track of."""


def proof_of(verdict: Verdict) -> Proof:
    claim, is_timed = verdict.claim, verdict.claim.longest_wait is not None and verdict.outcome == "holds"
    longest = f"; the longest waits {timeline.duration(verdict.longest_wait)}" if is_timed else ""
    return Proof(
        invariant=claim.invariant,
        statement=claim.statement + longest,
        outcome=verdict.outcome,
        states=verdict.states,
        values=timeline.values_used(verdict),
    )


def marks_of(verdict: Verdict) -> Marks:
    """The run that breaks it, numbered as its timeline is."""
    marks, process = Marks(set(), {}), verdict.run[0].table.process
    for number, (_, moves) in enumerate(timeline.timeline(verdict.run), 1):
        for move in moves:
            if move.table.process == process and (move.is_told or move.exit):
                marks.states.update((move.table.path, state) for state in (move.state, move.to) if state)
                if move.exit:
                    marks.rows.setdefault((move.table.path, move.state, move.exit.path), []).append(number)
    return marks

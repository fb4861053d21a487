"""The work that `worker --until-idle` leaves behind."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fsm_engine.cli.output import safe
from fsm_engine.cli.step_code import missing_steps
from fsm_engine.models import Group, Reason, Status
from fsm_engine.narration.phrases import counted
from fsm_engine.narration.pools import is_held

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_WHY: dict[Reason | None, str] = {
    Reason.EXECUTING: "executing elsewhere; if that worker is gone, another takes over once its lease lapses",
    Reason.RETRYING: "retrying later",
    Reason.UNDOING: "undoing: the undo is with another worker, backing off, or has no code here",
}


def leftovers(engine: Engine) -> Iterator[str]:
    for status in Status.STARTED, Status.RUNNING:
        for group in engine.instances(status=status, branches=True).groups():
            which = f"{counted(group.count, 'instance')} of {group.process} in {group.state}"
            why = _why_no_worker_would_do(engine, group) or _WHY.get(group.reason) or _why_not_begun(engine, group)
            yield safe(f"left {which}: {why}")


def _why_no_worker_would_do(engine: Engine, group: Group) -> str | None:
    """The oldest speaks for the group."""
    from fsm_engine import admin

    alike = engine.instances(
        process=group.process, state=group.state, status=group.status, reason=group.reason, branches=True
    )
    oldest = admin.selections.in_outline(alike).page(1).items
    if not (oldest and (lane := admin.pools.lane_of(engine, oldest[0].id))):
        return None
    if lane.pool and (use := admin.pools.uses(engine).get(lane.pool)) and is_held(use):
        why = "which is paused" if use.paused else "whose breaker is open"
        return f"waiting for the pool {lane.pool}, {why}; see `workers`"
    if lane.external_step:
        waiting = "retrying, and then waiting" if group.reason is Reason.RETRYING else "waiting"
        return f"{waiting} for an external worker to claim {lane.external_step}; see `serve`"
    return None


def _why_not_begun(engine: Engine, group: Group) -> str:
    from fsm_engine.definition.branches import nested

    if step := missing_steps(engine, group.process).get(group.state):
        return f"ready, but this worker lacks the step {step}; see --definitions"
    tables = nested(engine.definition(group.process))
    for pool in (table.states[group.state].pool for table in tables if group.state in table.states):
        if pool:
            return f"waiting for a turn in the pool {pool}; see `stats`"
    return "ready, but not begun: not due yet, or on a revision whose step this worker lacks"

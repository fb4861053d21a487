"""What queued steps need to begin: a worker, a server for external workers, or a pool that lets them in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.cli.views.capacity import to_resume
from fsm_engine.models import Instance, Status
from fsm_engine.support.text import listing

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_MOST_ASKED = 20


def commands(
    engine: Engine, target: Target, instances: Iterable[Instance], otherwise: Mapping[str, str]
) -> dict[str, str]:
    """`otherwise` is the advice for the steps that have Python functions."""
    from fsm_engine import admin

    # One speaks for all that are at the same place, which may be thousands.
    alike = {
        (each.process, each.revision, each.parent_state, each.branch, each.state, each.reason): each.id
        for each in instances
        if each.status in (Status.STARTED, Status.RUNNING)
    }
    lanes = [admin.pools.lane_of(engine, id) for id in [*alike.values()][:_MOST_ASKED]]
    found: dict[str, str] = {}
    if names := {lane.pool for lane in lanes if lane and lane.pool}:
        for name, use in admin.pools.uses(engine).items():
            found |= to_resume(target, use) if name in names else {}
    external = [lane.external_step for lane in lanes if lane and lane.external_step]
    if external:
        steps = listing(dict.fromkeys(external))
        found[target.command_line("serve")] = f"let an external worker claim {steps}, unless a server is up"
    return found if external and len(external) == len(alike) else found | dict(otherwise)

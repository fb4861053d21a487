"""The use of the pools, and the commands on one."""

from fsm_engine.engine import Engine
from fsm_engine.machine.steps.lanes import Lane, named
from fsm_engine.models import PoolUse
from fsm_engine.narrowed import opened
from fsm_engine.queries import narrowing, views
from fsm_engine.runtime import pool_commands
from fsm_engine.runtime.arguments import signature


def uses(engine: Engine) -> dict[str, PoolUse]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return {each.name: each for each in narrowing.pool_uses(engine._catalog, transaction, within)}


def lane_of(engine: Engine, id: str) -> Lane | None:
    """Where its next attempt is queued, if one is."""
    with engine._database.read() as transaction:
        lane = views.find(transaction, id).lane
    return named(lane) if lane else None


def pause(engine: Engine, name: str, *, actor: str | None, note: str | None) -> pool_commands.Outcome:
    return pool_commands.pause(engine._database, name, signature(actor, note))


def resume(
    engine: Engine, name: str, *, actor: str | None, note: str | None, check: pool_commands.Check | None = None
) -> pool_commands.Outcome:
    return pool_commands.resume(engine._database, name, signature(actor, note), check)

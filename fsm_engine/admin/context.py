"""What a front end runs within: the caller's processes, the time, the limits, and names as they are stored."""

from datetime import datetime

from fsm_engine.clock import to_datetime
from fsm_engine.engine import Engine
from fsm_engine.limits import Limits
from fsm_engine.narrowed import Forbidden as Forbidden
from fsm_engine.narrowed import NarrowedEngine, opened
from fsm_engine.runtime import arguments
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.maintenance import copying
from fsm_engine.store.moving import moves
from fsm_engine.store.reads.search import Within


def narrowed_to(engine: Engine, processes: Within) -> Engine:
    return engine if processes is None else NarrowedEngine(engine, processes)


def scope(engine: Engine) -> Within:
    return opened(engine)[1]


def now(engine: Engine) -> datetime:
    """By the database's clock."""
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return to_datetime(transaction.now)


def limits(engine: Engine) -> Limits:
    engine, _ = opened(engine)
    return engine._catalog.limits


def actor(name: str | None) -> str:
    """As it would be recorded."""
    return signature(name, None)["actor"]


def instance_id(id: str) -> str:
    """As it would be stored."""
    return arguments.instance_id(id)


def copy_mark(engine: Engine) -> moves.Move | None:
    """Set while `fsm copy` has the database locked."""
    return copying.mark_of(opened(engine)[0]._catalog.backend)

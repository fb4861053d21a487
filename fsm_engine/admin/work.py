"""The claims and reports of external workers."""

from fsm_engine.clock import Micros
from fsm_engine.engine import Engine
from fsm_engine.narrowed import opened
from fsm_engine.runtime import arguments
from fsm_engine.worker.external import permission, reports
from fsm_engine.worker.external.claims import WorkItem as WorkItem


def claim(engine: Engine, steps: frozenset[str], limit: int, lease: Micros, actor: str) -> list[WorkItem]:
    """This and the reports do not narrow: `web/api/work.py` checks the steps, which an engine's scope lacks."""
    engine, _ = opened(engine)
    return engine._external_claims.claim(steps, limit, lease, actor)


def require_own(engine: Engine, token: str, actor: str, permits: permission.Permits) -> None:
    permission.require(opened(engine)[0]._catalog, token, actor, permits)


def heartbeat(engine: Engine, token: str, progress: object) -> bool:
    engine, _ = opened(engine)
    return reports.heartbeat(engine._catalog, token, progress)


def complete(engine: Engine, token: str, result: object) -> None:
    engine, _ = opened(engine)
    reports.complete(engine._catalog, token, result)


def fail(engine: Engine, token: str, type: str, message: str, permanent: bool, retry_after: object) -> None:
    engine, _ = opened(engine)
    delay = None if retry_after is None else arguments.duration(retry_after, "retry_after")
    reports.fail(engine._catalog, token, arguments.short_text(type, "type"), message, permanent, delay)

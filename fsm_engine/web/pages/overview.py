"""The front page: what needs attention, and then how the rest is doing."""

from collections import Counter
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.admin.figures import Cause
from fsm_engine.engine import Engine
from fsm_engine.models import ABOUT_THE_PAST, Alert, AlertKind
from fsm_engine.support import links
from fsm_engine.web.given import TheCaller, TheEngine
from fsm_engine.web.rendering import page, see_other
from fsm_engine.web.rights import has_only_the_inbox, needs

router = APIRouter()

_MOST_URGENT, _LARGEST, _MOST_LISTED = 20, 5, 300
# A worker leaves a sign of life every 30 seconds.
_WORKER_IS_SILENT_AFTER = timedelta(minutes=2)


@router.get("/")
@needs("read", "role")
def overview(request: Request, engine: TheEngine, caller: TheCaller) -> Response:
    if has_only_the_inbox(caller):
        return see_other(request, "/inbox")
    facts = admin.figures.overview(engine)
    counts = Counter[tuple[str, str]]()
    for group in facts.live:
        counts[group.process, group.status] += group.count
    troubles = sorted(
        admin.figures.troubles(engine),
        key=lambda each: (not each.unacknowledged, not is_grave(each), -each.count, link(each)),
    )
    # However many small causes are more urgent, the largest are in sight.
    in_sight = {*troubles[:_MOST_URGENT], *sorted(troubles, key=lambda each: -each.count)[:_LARGEST]}
    others = sorted((each for each in troubles if each not in in_sight), key=lambda each: -each.count)
    return page(
        request,
        "overview.html",
        facts=facts,
        now=facts.now,
        counts=counts,
        recent=admin.figures.recent_endings(engine),
        troubles=[
            (each, _example(engine, each), _to_its_pool(engine, each)) for each in troubles if each in in_sight
        ],
        others=others[:_MOST_LISTED],
        unlisted=len(others[_MOST_LISTED:]),
        has_unmatched=any(each.kind is AlertKind.UNMATCHED_EVENT for each in troubles)
        and bool(engine.early_events(lapsed=True)),
        is_grave=is_grave,
        link=link,
        worker_is_silent=not facts.worker_seen_at or facts.now - facts.worker_seen_at > _WORKER_IS_SILENT_AFTER,
        health=engine.health(),
    )


def is_grave(cause: Cause) -> bool:
    return cause.kind in (AlertKind.ERROR, AlertKind.POOL_DOWN, *ABOUT_THE_PAST)


def link(cause: Cause) -> str:
    if cause.kind is AlertKind.ERROR and cause.error:
        return links.with_query("/instances", **_in_error(cause), branches="true")
    return links.cause(cause.process, cause.state, cause.kind, cause.error)


def _in_error(cause: Cause) -> dict[str, str | None]:
    return {"process": cause.process, "state": cause.state, "status": "error", "error": cause.error}


def _to_its_pool(engine: Engine, cause: Cause) -> str | None:
    """If the cause is several pools, its own link lists their alerts."""
    if cause.kind is not AlertKind.POOL_DOWN or cause.count > 1:
        return None
    return next((links.pool(alert.pool) for alert in _newest_alert(engine, cause) if alert.pool), None)


def _example(engine: Engine, cause: Cause) -> str:
    """What the newest of them says."""
    if cause.kind is AlertKind.ERROR and cause.error:
        failed = admin.selections.in_outline(admin.selections.select(engine, **_in_error(cause), branches=True))
        newest = failed.page(1, newest_first=True).items
        return "".join("An undo failed: " * each.undo_failed + each.error.message for each in newest if each.error)
    return "".join(alert.message for alert in _newest_alert(engine, cause))


def _newest_alert(engine: Engine, cause: Cause) -> list[Alert]:
    alerts = admin.alerts.of_cause(engine, cause.process, cause.state, cause.kind, cause.error)
    return alerts.page(1, newest_first=True).items

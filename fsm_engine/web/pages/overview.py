"""The front page: what needs attention, and then how the rest is doing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.models import ABOUT_EFFECTS, AlertKind, Group, Status
from fsm_engine.support import links
from fsm_engine.web.given import TheEngine
from fsm_engine.web.rendering import page

router = APIRouter()

_MOST_TROUBLES = 20
# A worker leaves a sign of life every 30 seconds.
_WORKER_IS_SILENT_AFTER = timedelta(minutes=2)


@dataclass(frozen=True)
class Trouble:
    """Instances that are stuck for one cause."""

    process: str
    state: str
    kind: AlertKind
    error: str | None
    count: int
    since: datetime
    link: str
    is_acknowledged: bool
    is_alerting: bool

    @property
    def is_grave(self) -> bool:
        return self.kind in (AlertKind.ERROR, *ABOUT_EFFECTS)


@router.get("/")
def overview(request: Request, engine: TheEngine) -> Response:
    facts, recent = admin.overview(engine), admin.recent_endings(engine)
    counts = Counter[tuple[str, str]]()
    for group in facts.live:
        counts[group.process, group.status] += group.count
    alerting = {
        (cause.process, cause.state, cause.kind, cause.error): Trouble(
            *(cause.process, cause.state, cause.kind, cause.error, cause.count, cause.since),
            link=links.cause(cause.process, cause.state, cause.kind, cause.error),
            is_acknowledged=not cause.unacknowledged,
            is_alerting=True,
        )
        for cause in facts.causes
    }
    errors = [(group, False) for group in facts.live if group.status is Status.ERROR]
    errors += [(group, True) for group in facts.failed_branches]
    failing = {_failing(group, alerting.get(_cause_of(group)), are_branches) for group, are_branches in errors}
    only_alerting = alerting.keys() - {_cause_of(group) for group, _ in errors}
    troubles = sorted(
        failing | {alerting[cause] for cause in only_alerting},
        key=lambda each: (each.is_acknowledged, not each.is_grave, -each.count, each.link),
    )
    return page(
        request,
        "overview.html",
        facts=facts,
        now=facts.now,
        counts=counts,
        recent=recent,
        troubles=[(trouble, _example(engine, trouble)) for trouble in troubles[:_MOST_TROUBLES]],
        more_troubles=len(troubles[_MOST_TROUBLES:]),
        worker_is_silent=not facts.worker_seen_at or facts.now - facts.worker_seen_at > _WORKER_IS_SILENT_AFTER,
        health=engine.health(),
    )


def _cause_of(group: Group) -> tuple[str, str, AlertKind, str | None]:
    return group.process, group.state, AlertKind.ERROR, group.error


def _failing(group: Group, alerting: Trouble | None, are_branches: bool) -> Trouble:
    """An error is shown at once, before it is old enough for an alert."""
    if alerting and alerting.count > group.count:
        # Others have failed in the same way, or some have recovered since the watchdog's last pass.
        return alerting
    return Trouble(
        *_cause_of(group),
        count=group.count,
        since=group.since,
        link=links.with_query(
            "/instances",
            process=group.process,
            state=group.state,
            status="error",
            error=group.error,
            branches=are_branches or None,
        ),
        is_acknowledged=bool(alerting and alerting.is_acknowledged and alerting.count == group.count),
        is_alerting=bool(alerting),
    )


def _example(engine: Engine, trouble: Trouble) -> str:
    """What one of them says."""
    process, state, error = trouble.process, trouble.state, trouble.error
    if trouble.kind is AlertKind.ERROR:
        failed = engine.instances(process=process, state=state, status="error", error=error, branches=True)
        if first := next((each.error for each in admin.in_outline(failed).page(1).items), None):
            return first.message
    alerts = admin.alerts(engine, process=process, state=state, kind=trouble.kind, error=error or "")
    return "".join(alert.message for alert in alerts.page(1).items)

"""Alerts to list and to acknowledge, and the delivery of their messages."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fsm_engine import narrowed
from fsm_engine.engine import Engine
from fsm_engine.models import ABOUT_FEEDS
from fsm_engine.narrowed import opened, with_alerts
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.runtime.arguments import signature
from fsm_engine.store.alerts.alerts import Moment as Moment
from fsm_engine.store.alerts.alerts import this_moment
from fsm_engine.watchdog import acknowledging


def query(engine: Engine, **filters: Any) -> AlertQuery:
    """It takes more filters than `Engine.alerts`."""
    return narrowed.alerts(engine, **{"open": True, **filters})


def of_cause(engine: Engine, process: str, state: str, kind: str, error: str | None, **filters: Any) -> AlertQuery:
    place = {} if kind in ABOUT_FEEDS else {"process": process, "state": state}
    return query(engine, kind=kind, error=error or "", **place, **filters)


def moment(engine: Engine) -> Moment:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return this_moment(transaction)


def acknowledge_all(
    engine: Engine, alert_ids: Sequence[int], *, actor: str | None, note: str | None
) -> dict[int, str | None]:
    """By id: why it is as it was, or None."""
    engine = with_alerts(engine, alert_ids)
    return engine._watchdog.change_alerts(alert_ids, partial(acknowledging.acknowledge, **signature(actor, note)))


def unacknowledge_all(
    engine: Engine, alert_ids: Sequence[int], *, of: str | None, actor: str | None
) -> dict[int, str | None]:
    engine = with_alerts(engine, alert_ids)
    change = partial(acknowledging.take_back, of=of, actor=signature(actor, None)["actor"])
    return engine._watchdog.change_alerts(alert_ids, change)


def deliveries(engine: Engine) -> tuple[int, int]:
    """How many messages the watchdog's last pass sent, and how many it still owes."""
    return engine._watchdog.tally()


def has_no_sink(engine: Engine) -> bool:
    return engine._watchdog.only_logs

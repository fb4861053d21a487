"""Making, opening and resolving the row of an alert, whatever it is about."""

from typing import Any

from fsm_engine.clock import Micros, span
from fsm_engine.definition.schema import Watchdog
from fsm_engine.errors import FsmError
from fsm_engine.machine.table import Table
from fsm_engine.models import AlertKind
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables.alerts import StoredAlert


def about_no_instance(
    kind: AlertKind, episode: int, since: Micros, message: str, process: str = "", state: str = "", **more: Any
) -> StoredAlert:
    """`more` has any other columns, such as the name of its `pool` or its `feed`."""
    columns = {"instance_uid": None, "checked_version": 0, "error_type": "", **more}
    return StoredAlert(
        kind=kind.value, episode=episode, since=since, message=message, process=process, state=state, **columns
    )


def open_alert(alert: StoredAlert, limits: Watchdog, now: Micros) -> None:
    alert.opened_at = alert.notify_at = now
    alert.repeat_every = None if limits.repeat == "never" else span(limits.repeat)
    if alert.kind == AlertKind.PAUSED and limits.abandon_after != "never":
        alert.abandon_at = now + span(limits.abandon_after)


def resolve_alert(alert: StoredAlert, now: Micros, *, is_followed: bool) -> None:
    """One that is at once followed by its like has no recovery to announce. The next is then a reminder."""
    alert.resolved_at = now
    alert.notify_at = None if alert.notified_at is None or is_followed else now


def current_table(catalog: Catalog, transaction: Transaction, process: str) -> Table | None:
    try:
        return catalog.current(transaction, process)
    except FsmError:
        return None

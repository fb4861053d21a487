"""Making the stored alerts match the schedules: one for each whose tick no worker has started."""

from fsm_engine.clock import span
from fsm_engine.errors import StorageError
from fsm_engine.machine.concerns import thresholds
from fsm_engine.models import Alert, AlertKind
from fsm_engine.runtime.catalog import Catalog, NewerRevision
from fsm_engine.store.alerts import alerts, schedules
from fsm_engine.store.db.database import Transaction
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.stored_alerts import about_no_instance, open_alert, resolve_alert


def review_schedules(catalog: Catalog, transaction: Transaction) -> list[Alert]:
    """Returns the alerts that it opened. The caller has the watchdog's turn."""
    now, opened = transaction.now, {}
    # Those that are not found to hold are left in here.
    ended = {
        (each.process, each.schedule): each for each in alerts.of_no_instance(transaction, AlertKind.MISSED_TICK)
    }
    for process, key, revision, due_at in schedules.due(transaction):
        try:
            table = catalog.table(transaction, process, revision)
        except NewerRevision:
            ended.pop((process, key), None)
            continue
        except StorageError:
            table = None
        limits, earlier = thresholds(table), ended.get((process, key))
        if earlier and earlier.episode == due_at:
            del ended[process, key]
        elif limits.unclaimed != "never" and due_at + span(limits.unclaimed) <= now:
            state, why = table.definition.initial if table else "?", wording.why_missed(table, key)
            alert = about_no_instance(AlertKind.MISSED_TICK, due_at, due_at, why, process, state, schedule=key)
            opened[process, key], alert.notified_at = alert, earlier.notified_at if earlier else None
            open_alert(alert, limits, now)
    for schedule, alert in ended.items():
        resolve_alert(alert, now, is_followed=schedule in opened)
    alerts.save(transaction, list(ended.values()))
    alerts.insert(transaction, list(opened.values()))
    return [
        alert
        for process, key in opened
        for alert in alerts.matching(transaction, open=True, process=process, schedule=key)
    ]

"""Making the stored alerts match the pools: one for each whose breaker is open, or whose pause was forgotten."""

from fsm_engine.clock import span
from fsm_engine.machine.concerns import thresholds
from fsm_engine.machine.steps.breaker import Down
from fsm_engine.models import Alert, AlertKind
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import pools
from fsm_engine.store.tables.alerts import StoredAlert
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.stored_alerts import about_no_instance, current_table, open_alert, resolve_alert


def review_pools(catalog: Catalog, transaction: Transaction) -> list[Alert]:
    """Returns the alerts that it opened. The caller has the watchdog's turn."""
    known, opened = alerts.of_no_instance(transaction, AlertKind.POOL_DOWN), []
    # Those that are not found to hold are left in here.
    ended = {alert.pool: alert for alert in known}
    for name, pool in pools.read(transaction, pools.names(transaction)).items():
        found = _alert_about(catalog, transaction, pool)
        if found and name in ended:
            earlier = ended.pop(name)
            # Each probe in doubt has its own message, and needs a person, whoever has acknowledged the outage.
            if found.message.endswith(wording.IS_HALTED) and found.message != earlier.message:
                earlier.notify_at, earlier.acknowledged_at, earlier.acknowledged_by = transaction.now, None, None
            earlier.message = found.message
        elif found:
            open_alert(found, thresholds(current_table(catalog, transaction, found.process)), transaction.now)
            opened.append(found)
    for alert in ended.values():
        resolve_alert(alert, transaction.now, is_followed=False)
    alerts.save(transaction, known)
    alerts.insert(transaction, opened)
    return [each for alert in opened for each in alerts.matching(transaction, open=True, pool=alert.pool)]


def _alert_about(catalog: Catalog, transaction: Transaction, pool: pools.Stored) -> StoredAlert | None:
    name, stage, since = pool.state.name, pool.state.stage, pool.change.paused_at
    if isinstance(stage, Down):
        process, state, since, error = stage.cause.process, stage.cause.state, stage.cause.at, stage.cause.error
        message = wording.why_down(name, stage)
    elif since is not None and (waiting := pools.one_waiting(transaction, name)):
        (process, state), error = waiting, ""
        limit = thresholds(current_table(catalog, transaction, process)).paused
        if limit == "never" or transaction.now < since + span(limit):
            return None
        message = f"the pool {name!r} is still paused by {pool.change.changed_by!r}, and steps wait for it"
    else:
        return None
    return about_no_instance(
        AlertKind.POOL_DOWN, since, since, message, process, state, pool=name, error_type=error
    )

"""One alert for each early event that has lapsed. It stays open until a person has seen to it."""

from fsm_engine.machine.concerns import thresholds
from fsm_engine.models import Alert, AlertKind
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import early_events
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.stored_alerts import about_no_instance, current_table, open_alert

_BATCH = 500


def review_early_events(catalog: Catalog, transaction: Transaction) -> list[Alert]:
    """Returns the alerts that it opened, which are a batch at most. The caller has the watchdog's turn."""
    lapsed, opened = early_events.mark_lapsed(transaction, _BATCH), []
    tables = {name: current_table(catalog, transaction, name) for name in {each.process for each in lapsed}}
    for event in lapsed:
        table = tables[event.process]
        state = table.definition.initial if table else "?"
        why = wording.why_unmatched(event.id, event.event, event.identifier)
        alert = about_no_instance(AlertKind.UNMATCHED_EVENT, event.id, event.lapses_at, why, event.process, state)
        open_alert(alert, thresholds(table), transaction.now)
        opened.append(alert)
    alerts.insert(transaction, opened)
    return (
        alerts.matching(transaction, open=True, about_early_events=[each.id for each in lapsed]) if lapsed else []
    )

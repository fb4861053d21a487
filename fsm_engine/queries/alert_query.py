"""A lazy query of the alerts."""

from fsm_engine.clock import Micros
from fsm_engine.models import Alert, AlertKind
from fsm_engine.queries import views
from fsm_engine.queries.paging import Place, Query
from fsm_engine.runtime import arguments
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Database, Transaction


class AlertQuery(Query[Alert]):
    def __init__(
        self,
        database: Database,
        *,
        process: str | None = None,
        instance: str | None = None,
        kind: str | None = None,
        state: str | None = None,
        error: str | None = None,
        open: bool | None = True,
    ) -> None:
        super().__init__(database, None)
        self._instance = instance
        self._fixed: alerts.Filter = {
            "is_open": open,
            "process": arguments.optional_name(process, "process"),
            "state": arguments.optional_name(state, "state"),
            "kind": None if kind is None else arguments.one_of(AlertKind)(kind, "kind"),
            "error_type": error and arguments.short_text(error, "error"),
        }

    def _filter(self, transaction: Transaction) -> alerts.Filter:
        uid = None if self._instance is None else views.find(transaction, self._instance).uid
        return {**self._fixed, "instance_uid": uid}

    def _after(
        self, transaction: Transaction, now: Micros, place: Place | None, size: int, newest_first: bool
    ) -> list[tuple[Place, Alert]]:
        after = place[0] if place else 0
        page = alerts.page_after(transaction, self._filter(transaction), after, size, newest_first)
        return [((alert.id, 0), alert) for alert in page]

    def unacknowledged_ids(self) -> list[int]:
        with self._database.read() as transaction:
            return alerts.unacknowledged_ids(transaction, self._filter(transaction))

    def _count(self, transaction: Transaction) -> int:
        return alerts.count(transaction, self._filter(transaction))

"""A lazy query of the alerts."""

from typing import Any, ClassVar

from fsm_engine.clock import Micros
from fsm_engine.models import Alert, AlertKind
from fsm_engine.queries import views
from fsm_engine.queries.paging import Query
from fsm_engine.runtime import arguments
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction


class AlertQuery(Query[Alert]):
    _READERS: ClassVar = {
        "open": lambda value, _: bool(value),
        "process": arguments.name,
        "instance": arguments.instance_id,
        "state": arguments.name,
        "kind": arguments.one_of(AlertKind),
        "error": lambda value, what: value and arguments.short_text(value, what),
    }
    _page_after, _count = staticmethod(alerts.page_after), staticmethod(alerts.count)

    def _filter(self, transaction: Transaction, now: Micros = 0) -> dict[str, Any]:
        uid = views.find(transaction, str(self._fixed["instance"])).uid if "instance" in self._fixed else None
        return self._fixed | {"instance": None, "instance_uid": uid}

    def all(self) -> list[Alert]:
        """As of one moment."""
        with self._database.read() as transaction:
            return alerts.matching(transaction, **self._filter(transaction))

    def unacknowledged_ids(self) -> list[int]:
        with self._database.read() as transaction:
            return alerts.ids(transaction, self._filter(transaction) | {"acknowledged": False})

"""A lazy query of the alerts."""

from typing import Any, ClassVar

from fsm_engine.clock import Micros
from fsm_engine.models import Alert, AlertKind
from fsm_engine.queries import narrowing, views
from fsm_engine.queries.paging import Query
from fsm_engine.runtime import arguments
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import causes
from fsm_engine.support.links import NO_ERROR


class AlertQuery(Query[Alert]):
    _READERS: ClassVar = {
        "open": lambda value, _: bool(value),
        "id": arguments.whole_number,
        "process": arguments.name,
        "instance": arguments.instance_id,
        "state": arguments.name,
        "kind": arguments.one_of(AlertKind),
        "error": lambda value, what: "" if value in ("", NO_ERROR) else arguments.short_text(value, what),
        "acknowledged": lambda value, _: bool(value),
        "open_at": lambda moment, _: moment,
        "opened_after": lambda moment, _: moment,
    }
    _page_after, _count = staticmethod(alerts.page_after), staticmethod(alerts.count)

    def _filter(self, transaction: Transaction, now: Micros = 0) -> dict[str, Any]:
        uid = None
        if "instance" in self._fixed:
            narrowing.require_instance(transaction, id := str(self._fixed["instance"]), self._within)
            uid = views.find(transaction, id).uid
        return self._fixed | {"instance": None, "instance_uid": uid}

    def all(self) -> list[Alert]:
        """As of one moment."""
        with self._database.read() as transaction:
            return alerts.matching(transaction, **self._filter(transaction))

    def causes(self) -> list[causes.Cause]:
        with self._database.read() as transaction:
            filter = self._filter(transaction)
            return causes.of_alerts_at(transaction, filter, filter.pop("open_at"))

    def ids(self) -> list[int]:
        with self._database.read() as transaction:
            return alerts.ids(transaction, self._filter(transaction))

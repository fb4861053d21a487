"""All that an instance's page shows, as of one moment."""

from fsm_engine.definition.schema import Definition
from fsm_engine.errors import StorageError
from fsm_engine.machine.shown import shown
from fsm_engine.models import NextActions, Trigger
from fsm_engine.queries import views
from fsm_engine.queries.next_actions import next_actions
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import audit, checkpoints, inbox

_RECORDS, _CHECKPOINTS, _KEPT = 100, 25, 50
_ROWS = (Trigger.NEXT, Trigger.EVENT, Trigger.TIMER, Trigger.CATCH)


class InstanceDetail:
    definition: Definition | None = None
    """Of its own revision and branch. None, as are its next actions, if that cannot be read."""
    next_actions: NextActions | None = None

    def __init__(
        self,
        catalog: Catalog,
        transaction: Transaction,
        id: str,
        up_to_version: int | None,
        checkpoints_skipped: int,
    ) -> None:
        snapshot = views.find(transaction, id)
        self.instance, self.damage, uid = shown(snapshot), snapshot.damage, snapshot.uid
        try:
            self.next_actions = next_actions(catalog, transaction, snapshot)
            self.definition = catalog.table_of(transaction, snapshot).definition
        except StorageError as error:
            self.damage = str(error)
        last, moves = min(up_to_version or snapshot.version, snapshot.version), audit.moves(transaction, uid)
        self.visited = {to for _, to, _, _ in moves}
        self.moves = {(source, to) for source, to, trigger, has_left in moves if has_left and trigger in _ROWS}
        self.records = audit.latest(transaction, uid, last, _RECORDS)
        finished = checkpoints.latest(transaction, uid, checkpoints_skipped, _CHECKPOINTS + 1)
        self.checkpoints, self.has_more_checkpoints = finished[:_CHECKPOINTS], len(finished) > _CHECKPOINTS
        self.kept = inbox.oldest_kept(transaction, uid, _KEPT)
        self.kept_in_all = sum(snapshot.progress.kept.values())
        self.alerts = alerts.matching(transaction, open=True, instance_uid=uid)

"""All that an instance's page shows, as of one moment."""

from dataclasses import dataclass

from fsm_engine.definition.schema import Definition
from fsm_engine.errors import StorageError
from fsm_engine.machine.instance import Event
from fsm_engine.machine.shown import shown
from fsm_engine.models import Alert, AuditRecord, Checkpoint, Instance, NextActions, Trigger
from fsm_engine.queries import views
from fsm_engine.queries.next_actions import next_actions
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts
from fsm_engine.store.writes import audit, checkpoints, inbox

_RECORDS, _CHECKPOINTS, _KEPT = 100, 25, 50
_ROWS = (Trigger.NEXT, Trigger.EVENT, Trigger.TIMER, Trigger.CATCH)


@dataclass(frozen=True)
class InstanceDetail:
    instance: Instance
    definition: Definition | None
    """Of its own revision and branch. None, as are its next actions, if that cannot be read."""
    next_actions: NextActions | None
    damage: str | None
    visited: set[str]
    moves: set[tuple[str | None, str]]
    records: list[AuditRecord]
    checkpoints: list[Checkpoint]
    has_more_checkpoints: bool
    kept: list[Event]
    kept_in_all: int
    alerts: list[Alert]


def instance_detail(
    catalog: Catalog, id: str, up_to_version: int | None, checkpoints_skipped: int
) -> InstanceDetail:
    with catalog.database.read() as transaction:
        snapshot = views.find(transaction, id)
        uid, damage = snapshot.uid, snapshot.damage
        try:
            definition = catalog.table_of(transaction, snapshot).definition
            possible = next_actions(catalog, transaction, snapshot)
        except StorageError as error:
            definition, possible, damage = None, None, str(error)
        last, moves = min(up_to_version or snapshot.version, snapshot.version), audit.moves(transaction, uid)
        finished = checkpoints.latest(transaction, uid, checkpoints_skipped, _CHECKPOINTS + 1)
        return InstanceDetail(
            instance=shown(snapshot),
            definition=definition,
            next_actions=possible,
            damage=damage,
            visited={to for _, to, _, _ in moves},
            moves={(source, to) for source, to, trigger, has_left in moves if has_left and trigger in _ROWS},
            records=audit.between(transaction, uid, last - _RECORDS + 1, last),
            checkpoints=finished[:_CHECKPOINTS],
            has_more_checkpoints=len(finished) > _CHECKPOINTS,
            kept=inbox.kept(transaction, uid, _KEPT),
            kept_in_all=sum(snapshot.progress.kept.values()),
            alerts=alerts.matching(transaction, is_open=True, instance_uid=uid),
        )

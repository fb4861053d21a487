"""Making the stored alerts match the instances: open what has become true, resolve what has ended."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from fsm_engine.clock import Micros
from fsm_engine.errors import StorageError
from fsm_engine.machine.concerns import Concern, concerns, excused_by, on_trial_until, thresholds
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.table import Table
from fsm_engine.models import ABOUT_THE_PAST, Alert, AlertKind
from fsm_engine.runtime.catalog import Catalog, NewerRevision
from fsm_engine.store.alerts import alerts
from fsm_engine.store.alerts.alerts import Failed
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import pools
from fsm_engine.store.tables.alerts import StoredAlert
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.stored_alerts import open_alert, resolve_alert


@dataclass
class _Review:
    now: Micros
    surges: Collection[Failed]
    pools: dict[str, pools.Stored]
    opened: list[StoredAlert] = field(default_factory=list)
    watch_times: dict[int, Micros | None] = field(default_factory=dict)


def review(
    catalog: Catalog, transaction: Transaction, uids: Collection[int], surges: Collection[Failed], newer: set[int]
) -> list[Alert]:
    """Returns the alerts that it opened. An instance that is being written is left for the next pass.

    One that a newer release wrote is added to `newer`, and left to that release's watchdog.
    """
    snapshots = {snapshot.uid: snapshot for snapshot in alerts.lock_unless_busy(transaction, uids)}
    their_pools = pools.read(transaction, {each.pool for each in snapshots.values() if each.pool})
    outcome = _Review(transaction.now, surges, their_pools)
    known = alerts.unresolved_of(transaction, snapshots)
    by_instance = defaultdict[int | None, list[StoredAlert]](list)
    for alert in known:
        by_instance[alert.instance_uid].append(alert)
    for uid in sorted(snapshots):
        if snapshots[uid].is_newer:
            newer.add(uid)
            continue
        try:
            table = catalog.table_of(transaction, snapshots[uid])
        except NewerRevision:
            continue
        except StorageError:
            table = None
        _review_one(outcome, table, snapshots[uid], by_instance[uid])
    alerts.save(transaction, known)
    alerts.insert(transaction, [alert for alert in outcome.opened if not alert.id])
    alerts.watch_again_at(transaction, outcome.watch_times)
    return alerts.just_opened(transaction, outcome.opened)


def _review_one(outcome: _Review, table: Table | None, instance: Snapshot, own: list[StoredAlert]) -> None:
    # Of two concerns of one kind, the earlier is the one that counts.
    found = concerns(table, instance)
    if instance.pool in outcome.pools:
        found = excused_by(outcome.pools[instance.pool].state, instance, found, {each.kind for each in own})
    current = {concern.kind: concern for concern in sorted(found, reverse=True)}
    if (error := current.get(AlertKind.ERROR)) and _cannot_wait(outcome, instance, error, own):
        current[AlertKind.ERROR] = error._replace(due=outcome.now)
    later = [concern.due for concern in current.values() if concern.due > outcome.now]
    unreported = {kind: concern for kind, concern in current.items() if concern.due <= outcome.now}
    told_at: dict[AlertKind, Micros | None] = {}
    for alert in own:
        alert.checked_version, kind = instance.version, AlertKind(alert.kind)
        if kind in ABOUT_THE_PAST:
            if alert.opened_at is None:
                _open(outcome, table, alert, alert.message)
        elif kind in unreported and unreported[kind].episode == alert.episode:
            del unreported[kind]
            alert.state, alert.error_type = _cause(kind, instance)
            alert.message = wording.why(kind, table, instance)
        elif kind is AlertKind.ERROR and alert.state == instance.state and on_trial_until(instance) > outcome.now:
            later.append(on_trial_until(instance))
        else:
            is_followed = kind in unreported and _cause(kind, instance) == (alert.state, alert.error_type)
            resolve_alert(alert, outcome.now, is_followed=is_followed)
            told_at[kind] = alert.notified_at if is_followed else None
    outcome.watch_times[instance.uid] = min(later, default=None)
    for concern in unreported.values():
        alert = _new_alert(instance, concern)
        alert.notified_at = told_at.get(concern.kind)
        _open(outcome, table, alert, wording.why(concern.kind, table, instance))


def _cannot_wait(outcome: _Review, instance: Snapshot, error: Concern, own: list[StoredAlert]) -> bool:
    """It is part of a surge, or has had its alert in one and has not recovered since."""
    cause = _cause(error.kind, instance)
    return Failed(instance.process, *cause, instance.revision) in outcome.surges or any(
        alert.episode == error.episode or (alert.since, alert.state, alert.error_type) == (error.since, *cause)
        for alert in own
        if alert.kind == error.kind
    )


def _cause(kind: AlertKind, instance: Snapshot) -> tuple[str, str]:
    """The state and the error type that an alert is grouped by."""
    error, work = instance.progress.error, instance.progress.work
    if kind is AlertKind.RETRYING and work:
        return instance.state, work.last_error
    return instance.state, error.type if error and kind is AlertKind.ERROR else ""


def _new_alert(instance: Snapshot, concern: Concern) -> StoredAlert:
    state, error_type = _cause(concern.kind, instance)
    return StoredAlert(
        instance_uid=instance.uid,
        kind=concern.kind.value,
        episode=concern.episode,
        process=instance.process,
        state=state,
        since=concern.since,
        checked_version=instance.version,
        error_type=error_type,
    )


def _open(outcome: _Review, table: Table | None, alert: StoredAlert, message: str) -> None:
    alert.message = message
    open_alert(alert, thresholds(table), outcome.now)
    outcome.opened.append(alert)

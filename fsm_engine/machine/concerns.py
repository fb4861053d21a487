"""The ways in which an instance can be stuck, and when each is worth an alert."""

from collections.abc import Container, Iterator
from datetime import timedelta
from typing import NamedTuple

from fsm_engine.clock import SECOND, Micros, earliest, span
from fsm_engine.definition.schema import Watchdog
from fsm_engine.definition.schema_types import Threshold
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.failures import OUTCOME_UNKNOWN
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import (
    ACTIVE,
    CHILDREN,
    FAILED,
    FINAL,
    HELD,
    READY,
    STARTED,
    UNDO_FAILED,
    WAITING,
)
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.machine.table import Table
from fsm_engine.models import AlertKind, Trigger

NO_RECOVERY = (
    *(Trigger.BEGIN, Trigger.RETRY, Trigger.RETRY_NOW, Trigger.CONTINUE, Trigger.LATE, Trigger.BRANCH),
    *(Trigger.FORWARD, Trigger.KEEP, Trigger.LAPSE, Trigger.REPAIR, Trigger.REVISE),
)
"""After a record of any other kind, an alert is not shown as holding until the watchdog has looked again."""
_AT_ONCE = timedelta()
_LONGEST_TRIAL = timedelta(hours=1)
_DEFAULT_THRESHOLDS = Watchdog()


class Concern(NamedTuple):
    due: Micros
    kind: AlertKind
    episode: int
    """The version or the time at which it began, so that it is one alert for as long as it lasts."""
    since: Micros


def thresholds(table: Table | None) -> Watchdog:
    """An instance whose definition cannot be read is watched all the same."""
    return table.definition.watchdog if table else _DEFAULT_THRESHOLDS


def concerns(table: Table | None, instance: Snapshot) -> list[Concern]:
    """What will be worth an alert if nothing changes. There may be several of the kind `paused`."""
    if instance.phase in FINAL:
        return []
    return [
        Concern(since + span(threshold), kind, episode, since)
        for kind, episode, since, threshold in _causes(table, instance)
        if threshold != "never"
    ]


def excused_by(
    pool: PoolState, instance: Snapshot, found: list[Concern], alerted: Container[str]
) -> list[Concern]:
    """While a pool holds its steps back, it has one alert for them all. Their time counts from when it reopens."""
    is_held = pool.is_paused or pool.is_down
    # A threshold of zero must still come later, or the watchdog would look at the instance again and again.
    since = pool.now + SECOND if is_held else pool.reopened_at
    kinds = (AlertKind.RETRYING,) if instance.lease else (AlertKind.RETRYING, AlertKind.UNCLAIMED)
    return [
        each._replace(due=each.due + since - each.since)
        if each.kind in kinds and each.kind not in alerted and since > each.since
        else each
        for each in found
    ]


def first_concern_at(table: Table, unfinished: Snapshot) -> Micros | None:
    first = None
    for _, _, since, threshold in _causes(table, unfinished):
        if threshold != "never":
            due = since + span(threshold)
            first = due if first is None or due < first else first
    return first


def on_trial_until(instance: Snapshot) -> Micros:
    """A resume is no recovery while what failed is still being tried. 0 if nothing is."""
    progress, work = instance.progress, instance.progress.work
    if instance.phase in FAILED | FINAL or not progress.failing or progress.failing.visit != progress.visit:
        return 0
    is_tried = (work and work.last_error) or instance.phase is CHILDREN
    return progress.resumed_at + span(_LONGEST_TRIAL) if is_tried else 0


def _causes(table: Table | None, instance: Snapshot) -> Iterator[tuple[AlertKind, int, Micros, Threshold]]:
    node = table.nodes.get(instance.state) if table else None
    limits, alert_after = thresholds(table), node.alert_after if node else None
    phase, progress, work = instance.phase, instance.progress, instance.progress.work
    if instance.damage and phase not in FAILED and not progress.is_cancelling:
        yield AlertKind.ERROR, 0, instance.updated_at, _AT_ONCE
        return
    if isinstance(progress.cancel, Pending):
        yield AlertKind.PAUSED, progress.cancel.version, progress.cancel.since, limits.paused
    if phase in FAILED:
        is_undo = phase is UNDO_FAILED or (work and work.kind == "undo")
        is_urgent = is_undo or (progress.error and progress.error.type == OUTCOME_UNKNOWN)
        since = progress.failing.since if progress.failing and not is_undo else progress.moved.at
        yield AlertKind.ERROR, progress.moved.version, since, _AT_ONCE if is_urgent else limits.error
        return
    due = progress.task.due if progress.task else None
    # A hold is a person's doing, so even a state that may be waited in for ever does not excuse it.
    # It is one alert for the whole tree, on the instance that was paused.
    if phase is HELD and (instance.id in progress.holds or not progress.holds):
        yield AlertKind.PAUSED, progress.moved.version, progress.moved.at, limits.paused
    elif phase is WAITING and instance.wake_at is None and alert_after is None and due is None:
        since = max(progress.moved.at, instance.link.covered_until if instance.link else 0)
        yield AlertKind.PAUSED, progress.moved.version, since, limits.paused
    if alert_after is not None and not progress.is_cancelling:
        yield AlertKind.PAUSED, progress.arrived.version, progress.arrived.at, alert_after
    if due is not None:
        yield AlertKind.PAUSED, progress.entered.version, due, _AT_ONCE
    if work and (work.attempt > (instance.lease is not None) or work.awaits_lookup) and phase is not HELD:
        yield AlertKind.RETRYING, work.first_version, work.first_began_at, limits.retrying
    if (wanted_at := _worker_wanted_at(instance)) is not None:
        yield AlertKind.UNCLAIMED, wanted_at, wanted_at, limits.unclaimed


def _worker_wanted_at(instance: Snapshot) -> Micros | None:
    has_stopped_short = instance.ready_at is None and instance.phase in (STARTED, READY)
    if instance.lease or has_stopped_short or instance.progress.decide_again:
        return instance.due_at
    # Not `due_at`, which also covers kept events that lapse: nobody is waiting for those.
    wake_at = instance.wake_at if instance.phase in ACTIVE else None
    soonest = earliest(instance.ready_at, wake_at, instance.progress.overdue_until)
    # A timer that fell due during a hold has been waiting only since the resume.
    return soonest and max(soonest, instance.progress.entered.at, instance.progress.resumed_at)

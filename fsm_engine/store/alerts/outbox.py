"""Notifications: which alerts are to be told of, the messages, and each sink's receipts."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.models import Notification, Status
from fsm_engine.store.alerts.alerts import IS_OPEN, of_its_instance
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import ALERTS, DELIVERIES, INSTANCES, NOTIFICATIONS, SINKS

_a, _d, _n, _s = ALERTS.c, DELIVERIES.c, NOTIFICATIONS.c, SINKS.c
_OWED = (
    sa.select(_n.id)
    .select_from(SINKS.join(NOTIFICATIONS, _n.created_at >= _s.since))
    .outerjoin(DELIVERIES, sa.and_(_d.notification_id == _n.id, _d.sink == _s.sink))
    .where(sa.or_(_d.sink.is_(None), _d.failures > 0))
)
_LAST_OF_EACH_CAUSE = sa.select(sa.func.max(_n.id)).group_by(_n.cause).correlate(None)
_LEAVES_ITS_CAUSE_OPEN = sa.and_(_n.id.in_(_LAST_OF_EACH_CAUSE), _n.still_open > 0)


class Topic(NamedTuple):
    """The alerts that share a message: those of one cause that are open, or those that have ended."""

    process: str
    state: str
    kind: str
    error_type: str
    is_recovery: bool

    @property
    def cause(self) -> str:
        return json.dumps(self[:4])

    def of_its_cause(self) -> list[sa.ColumnElement[bool]]:
        return [_a[name] == getattr(self, name) for name in self._fields[:4]]

    def alerts(self) -> list[sa.ColumnElement[bool]]:
        if self.is_recovery:
            return [*self.of_its_cause(), _a.resolved_at.is_not(None), _a.notify_at.is_not(None)]
        return [*self.of_its_cause(), IS_OPEN, _a.acknowledged_at.is_(None)]


class Facts(NamedTuple):
    stuck: int
    """Instances, schedules, pools, feeds or early events."""
    in_error: int
    since: Micros
    ids: list[str]
    """Some of them, the latest alerts first."""
    message: str
    still_open: int
    has_branches: bool
    names: list[str]
    """Of the pools or the feeds."""


class Pending(NamedTuple):
    id: int
    cause: str
    notification: Notification
    failures: int


def due_topics(transaction: Transaction) -> list[Topic]:
    columns = _a.process, _a.state, _a.kind, _a.error_type, _a.resolved_at.is_not(None)
    rows = transaction.run(sa.select(*columns).where(_a.notify_at <= transaction.now).distinct())
    # Recoveries first, so that a cause which ended and came back is last heard of as open.
    return sorted((Topic(*row) for row in rows), key=lambda topic: (not topic.is_recovery, topic))


def ended_unannounced(transaction: Transaction) -> list[Topic]:
    """The causes that were last heard of as open, though nothing more would be said of them."""
    last = transaction.run(sa.select(_n.cause, _n.created_at).where(_LEAVES_ITS_CAUSE_OPEN).order_by(_n.id))
    told = [(Topic._make([*json.loads(cause), True]), at) for cause, at in last]
    return [topic for topic, at in told if not _goes_on(transaction, topic, at)]


def _goes_on(transaction: Transaction, topic: Topic, told_at: Micros) -> bool:
    # An alert that has moved to another cause stands for this one until it has been told of there.
    has_moved = sa.and_(_a.process == topic.process, _a.kind == topic.kind, _a.notified_at == told_at)
    is_open = sa.exists().where(_a.resolved_at.is_(None), sa.or_(sa.and_(*topic.of_its_cause()), has_moved))
    return bool(transaction.run(sa.select(is_open | sa.exists().where(*topic.alerts()))).scalar())


def last_told(transaction: Transaction, topic: Topic) -> Micros | None:
    """When its last message was written. None if there was none, or the cause has been declared over since."""
    is_relevant = sa.or_(_n.is_recovery == int(topic.is_recovery), _n.still_open == 0)
    newest = sa.select(_n.created_at, _n.still_open).where(_n.cause == topic.cause, is_relevant)
    row = transaction.run(newest.order_by(_n.id.desc()).limit(1)).first()
    return row.created_at if row and row.still_open else None


def count_open(transaction: Transaction, topic: Topic) -> int:
    return transaction.count(sa.select(_a.id).where(*topic.of_its_cause(), _a.resolved_at.is_(None)))


def is_reminder_due(transaction: Transaction, topic: Topic) -> bool:
    is_due = sa.exists().where(*topic.alerts(), _a.notified_at.is_not(None), _a.notify_at <= transaction.now)
    return bool(transaction.run(sa.select(is_due)).scalar())


def facts(transaction: Transaction, topic: Topic, most_ids: int) -> Facts | None:
    """None if a result has just turned up, and resolved the last of its alerts."""
    theirs, uid = topic.alerts(), _a.instance_uid
    failed = sa.case((of_its_instance(INSTANCES.c.status) == Status.ERROR.value, uid))
    subjects = sa.func.coalesce(
        sa.cast(uid, sa.Text), _a.schedule, _a.pool, _a.feed, "/" + sa.cast(_a.id, sa.Text)
    ).distinct()
    counts = map(sa.func.count, (subjects, failed.distinct(), of_its_instance(INSTANCES.c.root_uid)))
    stuck, in_error, branches, since = transaction.run(
        sa.select(*counts, sa.func.min(_a.since)).where(*theirs)
    ).one()
    newest_first = sa.select(of_its_instance(INSTANCES.c.id), uid, _a.message, sa.func.coalesce(_a.pool, _a.feed))
    newest_first = newest_first.order_by((_a.id + 0).desc())
    if not (latest := transaction.run(newest_first.where(*theirs).limit(most_ids)).all()):
        return None
    ids = list(dict.fromkeys(id for id, *_ in latest if id is not None))
    names = list(dict.fromkeys(name for *_, name in latest if name is not None))
    message = transaction.words(latest[0].message, latest[0].instance_uid)
    return Facts(stuck, in_error, since, ids, message, count_open(transaction, topic), branches > 0, names)


def post(transaction: Transaction, topic: Topic, notification: Notification) -> None:
    """Put the message in the outbox, and note on its alerts that they are told of."""
    row = {"cause": topic.cause, "created_at": transaction.now, "is_recovery": int(topic.is_recovery)}
    row |= {"still_open": notification.still_open, "body": notification.model_dump_json()}
    transaction.insert(NOTIFICATIONS, [row])
    again_at = None if topic.is_recovery else _a.repeat_every + transaction.now
    transaction.run(ALERTS.update().where(*topic.alerts()).values(notified_at=transaction.now, notify_at=again_at))


def forget_before(transaction: Transaction, moment: Micros) -> None:
    """The last message of an open cause stays, since it is how we know that the cause has yet to be closed."""
    is_old = sa.and_(_n.created_at < moment, ~_LEAVES_ITS_CAUSE_OPEN)
    transaction.run(DELIVERIES.delete().where(_d.notification_id.in_(sa.select(_n.id).where(is_old))))
    transaction.run(NOTIFICATIONS.delete().where(is_old))


def enrol(transaction: Transaction, sink: str, since: Micros) -> None:
    """A sink that is new is owed the messages written from `since` on."""
    row = {"sink": sink, "since": since, "lease": None, "leased_until": 0}
    transaction.insert_absent(SINKS, [row], unique="sink", generated="since")
    transaction.run(SINKS.update().where(_s.sink == sink).values(seen_at=transaction.now))


def pending(transaction: Transaction, sink: str) -> list[Pending]:
    """Oldest first."""
    query = _OWED.add_columns(_n.cause, _n.body, _d.failures).where(_s.sink == sink).order_by(_n.id)
    return [
        Pending(id, cause, Notification.model_validate_json(transaction.text(body, 0)), failures or 0)
        for id, cause, body, failures in transaction.run(query)
    ]


def count_undelivered(transaction: Transaction, recently: Micros) -> int:
    """The messages that have failed, or are older than `recently`, at a sink that has been in use since."""
    is_late = sa.or_(_d.failures > 0, _n.created_at <= recently)
    return transaction.count(_OWED.where(_s.seen_at > recently, is_late).distinct())


def hold(transaction: Transaction, sink: str, lease: str, until: Micros) -> bool:
    """Take, renew or, with a time that has come, give up the sink's lease. False if another has it."""
    is_free = sa.or_(_s.lease == lease, _s.leased_until <= transaction.now)
    take = SINKS.update().where(_s.sink == sink, is_free).values(lease=lease, leased_until=until)
    return transaction.run(take).rowcount > 0


def note_done(transaction: Transaction, sink: str, ids: Sequence[int]) -> None:
    transaction.upsert(DELIVERIES, [{"notification_id": id, "sink": sink, "failures": None} for id in ids])


def note_failure(transaction: Transaction, sink: str, message: Pending) -> None:
    transaction.upsert(
        DELIVERIES, [{"notification_id": message.id, "sink": sink, "failures": message.failures + 1}]
    )

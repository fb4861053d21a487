"""Alerts, and the instances that the watchdog must look at."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from fsm_engine.clock import Micros
from fsm_engine.machine.concerns import NO_RECOVERY
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.models import ABOUT_THE_PAST, Alert, AlertKind, Status, model_of
from fsm_engine.store.budget import Slice, first_rows
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.queues.claims import IS_NOT_PASSED_OVER, Abilities
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import ALERTS, AUDIT, GIVEN_UP, INSTANCES, row_of
from fsm_engine.store.tables.alerts import StoredAlert
from fsm_engine.store.writes import instances
from fsm_engine.store.writes.given_up import IS_RUNNING

_c, _i = ALERTS.c, INSTANCES.c
_UNRESOLVED = _c.resolved_at.is_(None)
IS_OPEN = sa.and_(_UNRESOLVED, _c.opened_at.is_not(None))
_OUTLIVES_ITS_CAUSE = _c.kind.in_([kind.value for kind in ABOUT_THE_PAST])
_IS_DOUBT = _c.kind == AlertKind.UNKNOWN_OUTCOME.value


def of_its_instance(column: sa.Column[Any]) -> sa.ScalarSelect[Any]:
    # Not a join, which a planner may begin from the instances, of which there can be millions.
    return sa.select(column).where(_i.uid == _c.instance_uid).correlate(ALERTS).scalar_subquery()


_owner = INSTANCES.alias("owner").c
_has_recovered = sa.exists().where(
    AUDIT.c.instance_uid == _c.instance_uid,
    AUDIT.c.version > _c.checked_version,
    AUDIT.c.trigger.not_in([each.value for each in NO_RECOVERY]) | (_c.kind == AlertKind.UNCLAIMED.value),
)
STILL_HOLDS = sa.and_(
    sa.select(_owner.state).where(_owner.uid == _c.instance_uid).correlate(ALERTS).scalar_subquery() == _c.state,
    ~_has_recovered.correlate(ALERTS),
)
"""Of an open alert about being stuck. One stays open until the next pass, though its instance has moved on."""

WATCHED = (
    sa.select(_i.uid)
    .where(_i.watch_at <= sa.bindparam("now"), IS_NOT_PASSED_OVER)
    .order_by(_i.watch_at)
    .limit(sa.bindparam("most"))
).with_for_update(skip_locked=True)


class Failed(NamedTuple):
    """The instances of one revision that are in error for one cause."""

    process: str
    state: str
    error_type: str
    revision: int

    @property
    def cause(self) -> tuple[str, str, str]:
        return self.process, self.state, self.error_type


_has_failed, _is_not_yet_due = _i.status == Status.ERROR.value, _i.watch_at + 0 > sa.bindparam("now")
# `|| ''` and `+ 0` keep the planner on the index of statuses, and off those that every waiting instance is in.
_alike = _i.process + sa.literal_column("''"), _i.state, _i.error_type, _i.revision
FAILURES = (
    sa.select(*_alike, sa.func.count(), sa.func.count(sa.case((_is_not_yet_due, 1))))
    .where(_has_failed)
    .group_by(*_alike)
)
NOT_YET_DUE = sa.select(_i.uid, *_alike).where(_has_failed, _is_not_yet_due)
# A heartbeat can end a concern with no new version.
_has_changed = sa.or_(
    of_its_instance(_i.version) != _c.checked_version,
    of_its_instance(_i.lease_token).is_not(None),
    _c.opened_at.is_(None),
)
_CHANGED = sa.select(_c.instance_uid).where(
    _UNRESOLVED, sa.or_(~_OUTLIVES_ITS_CAUSE, _c.opened_at.is_(None)), _has_changed
)
# The attempt will tell its own outcome soon enough.
_is_still_running = sa.exists().where(
    GIVEN_UP.c.instance_uid == _c.instance_uid, GIVEN_UP.c.visit == _c.episode, IS_RUNNING
)
# A decision may resolve one at any moment, and saving it must not undo that.
_LOCKED = sa.select(ALERTS).with_for_update(of=ALERTS)
_OF_INSTANCES = _LOCKED.where(
    _UNRESOLVED, among(_c.instance_uid, "uids"), ~sa.and_(_IS_DOUBT, _c.opened_at.is_(None), _is_still_running)
)
# A visit has one open alert of each kind.
_RAISE = sa.text(
    """
    INSERT INTO fsm_alerts
        (instance_uid, kind, episode, process, state, message, since, checked_version, error_type)
    VALUES (:instance_uid, :kind, :episode, :process, :state, :message, :since, :version, '')
    ON CONFLICT DO NOTHING
    """
)
_ACKNOWLEDGED = sa.select(_c.message).where(_c.instance_uid == sa.bindparam("uid"), _c.acknowledged_at > 0)
_DOUBTS = sa.select(_c.id, _c.instance_uid, _c.episode).where(
    among(_c.instance_uid, "uids"), _UNRESOLVED | (_c.resolved_at == _c.acknowledged_at), _IS_DOUBT
)
_now = sa.bindparam("now", type_=sa.BigInteger)
_SETTLE = (
    ALERTS.update()
    .where(among(_c.id, "ids"))
    .values(
        # One that an acknowledgement has closed must not reopen if that is taken back.
        resolved_at=sa.case((_c.acknowledged_at == _now, _now + 1), else_=_now),
        notify_at=sa.case((sa.and_(_UNRESOLVED, _c.notified_at.is_not(None)), _now)),
    )
)
_SHOWN = sa.select(ALERTS, of_its_instance(_i.id).label("instance_id"))
_CONDITIONS: Conditions = {
    "open": lambda is_so: _UNRESOLVED if is_so else ~_UNRESOLVED,
    "acknowledged": lambda is_so: _c.acknowledged_at.is_not(None) if is_so else _c.acknowledged_at.is_(None),
    "error": lambda type: _c.error_type == type,
    # A pool's alert quotes whichever process it has met, and acknowledging it would silence it for all.
    "processes": lambda names: sa.and_(_c.process.in_(sorted(names)), _c.kind != AlertKind.POOL_DOWN.value),
    "ids": _c.id.in_,
    "about_early_events": lambda ids: sa.and_(
        _c.instance_uid.is_(None), _c.kind == AlertKind.UNMATCHED_EVENT.value, _c.episode.in_(ids)
    ),
    "open_at": lambda moment: moment.condition(),
    "opened_after": lambda moment: ~moment.had_opened(),
}


class Moment(NamedTuple):
    """When someone looked at the alerts, and the newest that there was."""

    at: Micros
    newest_id: int

    def had_opened(self) -> Condition:
        return sa.and_(_c.id + 0 <= self.newest_id, _c.opened_at <= self.at)

    def condition(self) -> Condition:
        """Those that were open then."""
        others = ALERTS.alias().c
        either = (
            sa.select(others.id).where(each)
            for each in (others.resolved_at.is_(None), others.resolved_at >= self.at)
        )
        return sa.and_(_c.id.in_(sa.union_all(*either)), self.had_opened())


def this_moment(transaction: Transaction) -> Moment:
    return Moment(transaction.now, transaction.run(sa.select(sa.func.max(_c.id))).scalar() or 0)


def write_notices(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    if settled := {visit for decision in decisions for visit in decision.doubts_settled}:
        doubts = transaction.fetch(_DOUBTS, uids={uid for uid, _ in settled})
        if ids := [id for id, uid, visit in doubts if (uid, visit) in settled]:
            transaction.run(_SETTLE, ids=ids, now=transaction.now)
    closed: dict[int, set[str]] = {}
    for decision in decisions:
        after = decision.after
        for notice in decision.notices:
            if (uid := notice.instance_uid or after.uid) not in closed:
                closed[uid] = {
                    transaction.words(text, uid) for (text,) in transaction.fetch(_ACKNOWLEDGED, uid=uid)
                }
            # What a person has closed is not said again.
            if notice.message not in closed[uid]:
                message = transaction.vault.seal(notice.message, uid)
                raised = {**asdict(notice), "kind": notice.kind.value, "instance_uid": uid, "message": message}
                transaction.run(_RAISE, **raised, since=after.updated_at, version=after.version)


def due_uids(transaction: Transaction, abilities: Abilities, most: int) -> list[int]:
    """Instances that have passed a threshold since they were last looked at."""
    return list(transaction.run(WATCHED, now=transaction.now, most=most, **abilities._asdict()).scalars())


def changed_uids(transaction: Transaction) -> set[int]:
    """Instances whose alerts may have ended, or are still to be opened."""
    return set(transaction.run(_CHANGED).scalars())


def failures(transaction: Transaction) -> list[tuple[Failed, int, int]]:
    """With how many they are, and how many of them have an alert still to come."""
    rows = transaction.run(FAILURES, now=transaction.now)
    return [(Failed(*group), count, not_yet_due) for *group, count, not_yet_due in rows]


def uids_not_yet_due(transaction: Transaction, groups: Collection[Failed]) -> set[int]:
    rows = transaction.run(NOT_YET_DUE, now=transaction.now) if groups else ()
    return {uid for uid, *group in rows if Failed(*group) in groups}


def lock_unless_busy(transaction: Transaction, uids: Collection[int]) -> list[Snapshot]:
    """Without their values, which the watchdog does not read."""
    return [
        instances.bare_snapshot(transaction, row) for row in transaction.run(instances.LOCK_UNLESS_BUSY, uids=uids)
    ]


def unresolved_of(transaction: Transaction, uids: Collection[int]) -> list[StoredAlert]:
    return [
        StoredAlert(**_opened(transaction, row))
        for row in transaction.run(_OF_INSTANCES, uids=uids, now=transaction.now)
    ]


def of_no_instance(transaction: Transaction, kind: AlertKind) -> list[StoredAlert]:
    """Those that are open."""
    query = sa.select(ALERTS).where(_c.instance_uid.is_(None), _UNRESOLVED, _c.kind == kind.value)
    return [StoredAlert(**_opened(transaction, row)) for row in transaction.run(query)]


def count_of_no_instance(transaction: Transaction) -> int:
    """Open or resolved."""
    return transaction.count(sa.select(_c.id).where(_c.instance_uid.is_(None)))


def insert(transaction: Transaction, alerts: Sequence[StoredAlert]) -> None:
    transaction.insert(ALERTS, [row_of(ALERTS, alert) for alert in alerts])


def save(transaction: Transaction, alerts: Sequence[StoredAlert]) -> None:
    """The caller has the watchdog's turn."""
    transaction.update(ALERTS, [{"where_id": alert.id, **row_of(ALERTS, alert)} for alert in alerts])


def watch_again_at(transaction: Transaction, times: Mapping[int, Micros | None]) -> None:
    """Like a heartbeat, this is no change to the instance. The caller has locked these."""
    transaction.update(INSTANCES, [{"where_uid": uid, "watch_at": at} for uid, at in times.items()])


def to_abandon(transaction: Transaction) -> list[tuple[str, int]]:
    """The ids of the instances, and the versions at which they were seen to be stuck."""
    query = sa.select(of_its_instance(_i.id), _c.checked_version).where(
        _UNRESOLVED, _c.abandon_at <= transaction.now
    )
    return [(id, version) for id, version in transaction.run(query)]


def find(transaction: Transaction, id: int) -> StoredAlert | None:
    row = transaction.run(_LOCKED.where(_c.id == id, _c.opened_at.is_not(None))).first()
    return StoredAlert(**_opened(transaction, row)) if row else None


def has_successor(transaction: Transaction, alert: StoredAlert) -> bool:
    """Whether another alert about the same visit is open."""
    alike = {"instance_uid": alert.instance_uid, "kind": alert.kind, "episode": alert.episode}
    return transaction.run(sa.select(_c.id).filter_by(**alike).where(_UNRESOLVED)).first() is not None


def conditions(filter: Filter) -> list[Condition]:
    return [_c.opened_at.is_not(None), *search.conditions(filter, ALERTS, _CONDITIONS)]


def _matching(filter: Filter) -> sa.Select[Any]:
    return _SHOWN.where(*conditions(filter))


def matching(transaction: Transaction, **filter: object) -> list[Alert]:
    """Oldest first."""
    return sorted(
        (_shown(transaction, row) for row in transaction.run(_matching(filter))), key=lambda alert: alert.id
    )


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool
) -> Slice[tuple[Place, Alert]]:
    # The few that are open are found by their own index, and not by a walk through all in order.
    key = _c.id + 0 if filter.get("open") or filter.get("open_at") else _c.id
    query = search.page(_matching(filter), [key], after, size, newest_first)
    rows, has_more = first_rows(
        transaction, query, size, texts=["message", "note"], key=["id"], descending=newest_first
    )
    return Slice([((row.id, 0), _shown(transaction, row)) for row in rows], has_more)


def count(transaction: Transaction, filter: Filter, limit: int | None = None) -> int:
    return transaction.count(_matching(filter).with_only_columns(_c.id).limit(limit))


def ids(transaction: Transaction, filter: Filter) -> list[int]:
    return list(transaction.run(_matching(filter).with_only_columns(_c.id)).scalars())


def just_opened(transaction: Transaction, opened: Sequence[StoredAlert]) -> list[Alert]:
    wanted = {(alert.instance_uid, alert.kind, alert.episode) for alert in opened}
    query = _SHOWN.where(IS_OPEN, among(_c.instance_uid, "uids")).order_by(_c.id)
    rows = transaction.run(query, uids=[alert.instance_uid for alert in opened]) if opened else ()
    return [_shown(transaction, row) for row in rows if (row.instance_uid, row.kind, row.episode) in wanted]


def _opened(transaction: Transaction, row: sa.Row[Any]) -> dict[str, Any]:
    uid = row.instance_uid or 0
    return row._asdict() | {
        "message": transaction.words(row.message, uid),
        "note": transaction.words(row.note, uid),
    }


def _shown(transaction: Transaction, row: sa.Row[Any]) -> Alert:
    return model_of(Alert, _opened(transaction, row) | {"error": row.error_type or None})

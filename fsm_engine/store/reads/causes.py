"""Alerts and stuck instances, counted by what they have in common."""

from datetime import datetime

import sqlalchemy as sa

from fsm_engine.models import ABOUT_NO_INSTANCE, ABOUT_THE_PAST, AlertKind, Result, Status, model_of
from fsm_engine.store.alerts import alerts
from fsm_engine.store.alerts.alerts import IS_OPEN, STILL_HOLDS, Moment
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import filters
from fsm_engine.store.reads.search import Condition, Filter, Within
from fsm_engine.store.tables import ALERTS, INSTANCES

_i, _a = INSTANCES.c, ALERTS.c
_IS_ERROR = _a.kind == AlertKind.ERROR.value
_IS_UNACKNOWLEDGED = sa.and_(IS_OPEN, _a.acknowledged_at.is_(None))


class Cause(Result):
    """Alerts or instances that are alike."""

    process: str
    state: str
    kind: AlertKind
    error: str | None
    count: int
    unacknowledged: int
    since: datetime
    alerted: int
    """How many of them have an alert. An error is counted before it is old enough for one."""


def of_alerts(transaction: Transaction, filter: Filter) -> list[Cause]:
    """The open ones, the largest cause first."""
    return _of_alerts(transaction, IS_OPEN, *alerts.conditions(filter))


def of_alerts_at(transaction: Transaction, filter: Filter, moment: Moment) -> list[Cause]:
    """The causes that there were then, in the order that they had.

    `count` is of today, but `unacknowledged` leaves out the alerts that have opened since.
    """
    then = _of_alerts(transaction, *alerts.conditions({**filter, "open_at": moment}))
    counts = {_key(each): each.count for each in of_alerts(transaction, filter)}
    return [each.model_copy(update={"count": counts.get(_key(each), 0)}) for each in then]


def of_trouble(transaction: Transaction, within: Within) -> list[Cause]:
    """All that is wrong now. Errors are counted from the instances, and the rest from the alerts."""
    stands_alone = _a.kind.in_([kind.value for kind in (*ABOUT_THE_PAST, *ABOUT_NO_INSTANCE)])
    # An error with no type is damage, which has not changed its instance's status.
    is_stuck = sa.and_(~_IS_ERROR | (_a.error_type == ""), STILL_HOLDS)
    alerted = _of_alerts(transaction, IS_OPEN, stands_alone | is_stuck, *alerts.conditions({"processes": within}))
    return [*_of_errors(transaction, within), *alerted]


def _of_alerts(transaction: Transaction, *conditions: Condition) -> list[Cause]:
    alike, count = (_a.process, _a.state, _a.kind, _a.error_type), sa.func.count()
    figures = count.label("count"), count.label("alerted"), sa.func.min(_a.since).label("since")
    unacknowledged = sa.func.count(sa.case((_IS_UNACKNOWLEDGED, 1))).label("unacknowledged")
    rows = transaction.run(sa.select(*alike, *figures, unacknowledged).where(*conditions).group_by(*alike))
    found = [model_of(Cause, row._asdict() | {"error": row.error_type or None}) for row in rows]
    return sorted(found, key=lambda cause: (-cause.count, _key(cause)))


def _of_errors(transaction: Transaction, within: Within) -> list[Cause]:
    # An alert that was last checked at an earlier version may be about an earlier failure.
    is_its_own = sa.and_(
        _a.instance_uid == _i.uid,
        IS_OPEN,
        _IS_ERROR,
        _a.checked_version == _i.version,
        _a.error_type == _i.error_type,
    )
    seen = sa.select(sa.func.count(_a.acknowledged_at)).where(is_its_own).group_by(_a.instance_uid)
    each = sa.select(_i.process, _i.state, _i.error_type, _i.status_since, seen.scalar_subquery().label("seen"))
    c = each.where(*filters.conditions({"status": Status.ERROR.value, "processes": within})).subquery().c
    alike, count = (c.process, c.state, c.error_type.label("error")), sa.func.count()
    figures = (
        count.label("count"),
        sa.func.count(c.seen).label("alerted"),
        sa.func.min(c.status_since).label("since"),
    )
    unacknowledged = (count - sa.func.count(sa.case((c.seen > 0, 1)))).label("unacknowledged")
    rows = transaction.run(sa.select(*alike, *figures, unacknowledged).group_by(*alike))
    return [model_of(Cause, row._asdict() | {"kind": AlertKind.ERROR}) for row in rows]


def _key(cause: Cause) -> tuple[str, ...]:
    return cause.process, cause.state, cause.kind, cause.error or ""

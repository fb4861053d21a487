"""What a filter on instances means in SQL."""

from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import AlertKind, Status
from fsm_engine.store.alerts.alerts import IS_OPEN, STILL_HOLDS
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import found_by
from fsm_engine.store.reads import narrowing, search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import ALERTS, AUDIT, INSTANCES
from fsm_engine.store.tables.audit import IS_ENDING
from fsm_engine.store.writes import receipts
from fsm_engine.support.links import TOP

_c = INSTANCES.c
_FINISHED = [Status.COMPLETED.value, Status.CANCELLED.value]
_UNFINISHED = [status.value for status in Status if status not in _FINISHED]
_STATUS_OF_REASON: dict[object, str] = {reason: status.value for status, reason in SHOWN_AS.values() if reason}
_kin = INSTANCES.alias("kin").c
_alerted = sa.select(ALERTS.c.instance_uid).where(IS_OPEN)
_ended = sa.select(AUDIT.c.instance_uid).where(sa.text(IS_ENDING), AUDIT.c.to_status != Status.ERROR.value)
_CONDITIONS: Conditions = {
    "error": lambda type: _c.error_type == type,
    "labels": lambda labels: sa.and_(True, *(_c.uid.in_(each) for each in search.labelled(labels))),
    "alert": lambda kind: _c.uid.in_(_alerted.where(ALERTS.c.kind == kind)),
    "retrying_with": lambda type: _c.uid.in_(
        _alerted.where(ALERTS.c.kind == AlertKind.RETRYING.value, ALERTS.c.error_type == type)
    ),
    "stuck": lambda cause: _c.uid.in_(
        _alerted.where(ALERTS.c.kind == cause[0], ALERTS.c.error_type == cause[1], STILL_HOLDS)
    ),
    "path": lambda path: _c.path.is_(None) if path == TOP else _c.path == path,
    "step": lambda step: sa.and_(_c.ready_at.is_not(None), _c.step == step),
    "ready_by": lambda at: _c.ready_at <= at,
    "ended_since": lambda at: found_by(_c.uid, _ended.where(AUDIT.c.at >= at)),
    "changed_by": lambda key: found_by(_c.uid, receipts.uids(key, were_changed=True)),
    "skipped_by": lambda key: found_by(_c.uid, receipts.uids(key, were_changed=False)),
    "status_before": lambda at: _c.status_since <= at,
    # These two stay off the index of finished instances, unless "indexed" asks for it.
    "since": lambda at: _c.created_at + 0 >= at,
    "until": lambda at: _c.created_at + 0 < at,
    "indexed": lambda condition: condition,
    "first_uid": lambda uid: _c.uid >= uid,
    "last_uid": lambda uid: _c.uid <= uid,
    "uids": _c.uid.in_,
    "parent": lambda id: _c.parent_uid == sa.select(_kin.uid).where(_kin.id == id).scalar_subquery(),
    # Finished ones are most of the table, and best read in its own order. PostgreSQL expects as much of a NOT IN.
    "finished": lambda is_so: (_c.status + "").not_in(_UNFINISHED) if is_so else _c.status.in_(_UNFINISHED),
    "processes": lambda names: _c.process.in_(sorted(names)),
    "also_of": narrowing.is_of,
    "parent_of": lambda names: (
        sa.select(_kin.process).where(_kin.uid == _c.parent_uid).correlate(INSTANCES).scalar_subquery()
    ).in_(sorted(names)),
    "only_roots": lambda is_so: _c.root_uid.is_(None) if is_so else sa.true(),
}
_WITH_OWN_INDEX = (
    *("id", "labels", "tenant", "alert", "stuck", "parent", "uids"),
    *("ended_since", "changed_by", "skipped_by"),
)
_ON_STATUS_INDEX: Conditions = {
    **_CONDITIONS,
    "process": lambda name: _c.process + "" == name,
    "processes": narrowing.is_of,
}
_ON_GIVEN_INDEX: Conditions = {**_ON_STATUS_INDEX, "status": lambda status: _c.status + "" == status}


def conditions(filter: Filter) -> list[Condition]:
    if (within := filter.get("processes")) is not None and (filter.get("process") or _has_own_index(filter)):
        # A parent that is out of sight has no children, like one that does not exist.
        parents = within if filter.get("parent") else None
        filter = {**filter, "processes": None, "also_of": within, "parent_of": parents}
    if filter.keys() & {"indexed", "ended_since"}:
        return search.conditions(filter, INSTANCES, _ON_GIVEN_INDEX)
    status = _status(filter)
    # Most of a process's instances are completed, so for any other status `|| ''` keeps its index out of it.
    is_narrow = status not in (None, Status.COMPLETED) or filter.get("finished") is False
    return search.conditions(
        {**filter, "status": status}, INSTANCES, _ON_STATUS_INDEX if is_narrow else _CONDITIONS
    )


def _status(filter: Filter) -> str | None:
    """Reasons and error types have no index, but the statuses that they imply do."""
    implied = _STATUS_OF_REASON.get(filter.get("reason")) or (Status.ERROR.value if "error" in filter else None)
    return filter.get("status") or implied


def _has_own_index(filter: Filter) -> bool:
    return any(map(filter.get, _WITH_OWN_INDEX))


def searches_finished(filter: Filter) -> bool:
    """Whether it asks by state or time, and nothing else in it keeps it from reading all finished instances."""
    can_be_finished = filter.get("finished") is not False and _status(filter) in (None, *_FINISHED)
    is_asked = any(filter.get(name) is not None for name in ("state", "since", "until", "status_before"))
    return is_asked and can_be_finished and not _has_own_index(filter)


def by_status(filter: Filter) -> list[Filter]:
    """Its parts, each of which the status index gives in order.

    Asked for the first unfinished instances at once, PostgreSQL would walk through the finished ones.
    """
    is_split = filter.get("finished") is False and not (_status(filter) or _has_own_index(filter))
    return [{**filter, "status": status} for status in _UNFINISHED] if is_split else [filter]


def page_query(
    filter: Filter, after: Place | None, size: int | None, newest_first: bool = False
) -> sa.Select[Any]:
    """In the order they were started."""
    return search.page(sa.select(INSTANCES).where(*conditions(filter)), [_c.uid], after, size, newest_first)


def newest_uid(transaction: Transaction) -> int:
    return transaction.run(sa.select(sa.func.max(_c.uid))).scalar() or 0

"""Finding instances by what they are like."""

from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import Group, Status, model_of
from fsm_engine.store.alerts.alerts import IS_OPEN
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Condition, Conditions, Filter, Place
from fsm_engine.store.tables import ALERTS, INSTANCES, LABELS

_c = INSTANCES.c
_FINISHED = [Status.COMPLETED.value, Status.CANCELLED.value]
_UNFINISHED = [status.value for status in Status if status not in _FINISHED]
_STATUS_OF_REASON: dict[object, str] = {reason: status.value for status, reason in SHOWN_AS.values() if reason}
_kin = INSTANCES.alias("kin").c
_root_status = sa.select(_kin.status).where(_kin.uid == _c.root_uid).correlate(INSTANCES).scalar_subquery()
_labelled, _alerted = sa.select(LABELS.c.instance_uid), sa.select(ALERTS.c.instance_uid).where(IS_OPEN)
_CONDITIONS: Conditions = {
    "error": lambda type: _c.error_type == type,
    "labels": lambda labels: sa.and_(
        True, *(_c.uid.in_(_labelled.filter_by(name=name, value=value)) for name, value in labels.items())
    ),
    "alert": lambda kind: _c.uid.in_(_alerted.where(ALERTS.c.kind == kind)),
    "status_before": lambda at: _c.status_since <= at,
    "since": lambda at: _c.created_at >= at,
    "until": lambda at: _c.created_at < at,
    "last_uid": lambda uid: _c.uid <= uid,
    "uids": _c.uid.in_,
    "parent": lambda id: _c.parent_uid == sa.select(_kin.uid).where(_kin.id == id).scalar_subquery(),
    # Finished ones are most of the table, and best read in its own order.
    "finished": lambda is_so: (_c.status + "").in_(_FINISHED) if is_so else _c.status.in_(_UNFINISHED),
    "only_roots": lambda is_so: _c.root_uid.is_(None) if is_so else sa.true(),
    "root_status_is_not": lambda status: _root_status != status,
}
_ON_STATUS_INDEX: Conditions = {**_CONDITIONS, "process": lambda name: _c.process + "" == name}


def conditions(filter: Filter) -> list[Condition]:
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


def by_status(filter: Filter) -> list[Filter]:
    """Its parts, each of which the status index gives in order.

    Asked for the first unfinished instances at once, PostgreSQL would walk through the finished ones.
    """
    has_own_index = _status(filter) or any(map(filter.get, ("labels", "alert", "parent", "uids")))
    is_split = filter.get("finished") is False and not has_own_index
    return [{**filter, "status": status} for status in _UNFINISHED] if is_split else [filter]


def page_query(
    filter: Filter, after: Place | None, size: int | None, newest_first: bool = False
) -> sa.Select[Any]:
    """In the order they were started."""
    return search.page(sa.select(INSTANCES).where(*conditions(filter)), [_c.uid], after, size, newest_first)


def uids_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool = False
) -> list[int]:
    queries = [page_query(part, after, size, newest_first).with_only_columns(_c.uid) for part in by_status(filter)]
    uids = [uid for query in queries for uid in transaction.run(query).scalars()]
    return sorted(uids, reverse=newest_first)[:size]


def processes(transaction: Transaction, filter: Filter) -> list[str]:
    return list(transaction.run(sa.select(_c.process).where(*conditions(filter)).distinct()).scalars())


def newest_uid(transaction: Transaction) -> int:
    return transaction.run(sa.select(sa.func.max(_c.uid))).scalar() or 0


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(sa.select(_c.uid).where(*conditions(filter)).limit(limit))


def groups(transaction: Transaction, filter: Filter, limit: int | None = None) -> list[Group]:
    """The largest first."""
    query = page_query(filter, None, limit)
    c = (query if limit else query.order_by(None)).subquery().c
    alike = c.process, c.state, c.status, c.reason, c.error_type.label("error")
    figures = sa.func.count().label("count"), sa.func.min(c.status_since).label("since")
    found = [
        model_of(Group, row._asdict()) for row in transaction.run(sa.select(*alike, *figures).group_by(*alike))
    ]
    return sorted(found, key=lambda each: (-each.count, each.process, each.state, each.status, each.error or ""))

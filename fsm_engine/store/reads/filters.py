"""Finding instances by what they are like."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import Group, Status
from fsm_engine.store.alerts.alerts import IS_OPEN
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import ALERTS, INSTANCES, LABELS
from fsm_engine.store.writes.instances import load

_c = INSTANCES.c
_FINISHED = [Status.COMPLETED.value, Status.CANCELLED.value]
_UNFINISHED = [status.value for status in Status if status not in _FINISHED]
_STATUS_OF_REASON: dict[object, str] = {reason: status.value for status, reason in SHOWN_AS.values() if reason}


@dataclass(frozen=True)
class Filter:
    columns: dict[str, str | int] = field(default_factory=dict)
    """The value that each of these must have."""
    labels: dict[str, str] = field(default_factory=dict)
    alert: str | None = None
    status_before: Micros | None = None
    since: Micros | None = None
    until: Micros | None = None
    last_uid: int | None = None
    uids: Sequence[int] | None = None
    parent: str | None = None
    only_roots: bool = False
    root_is_not_in_error: bool = False
    """Only branches can match."""
    is_finished: bool | None = None
    newest_first: bool = False

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        columns = {**self._implied_status(), **self.columns}
        # Most of a process's instances are completed, so for any other status `|| ''` keeps its index out of it.
        is_narrow = columns.get("status", Status.COMPLETED) != Status.COMPLETED or self.is_finished is False
        found = [
            (_c.process + "" if column == "process" and is_narrow else _c[column]) == value
            for column, value in columns.items()
        ]
        for name, value in self.labels.items():
            labelled = sa.select(LABELS.c.instance_uid).where(LABELS.c.name == name, LABELS.c.value == value)
            found.append(_c.uid.in_(labelled))
        if self.alert:
            found.append(_c.uid.in_(sa.select(ALERTS.c.instance_uid).where(IS_OPEN, ALERTS.c.kind == self.alert)))
        if self.status_before is not None:
            found.append(_c.status_since <= self.status_before)
        if self.since is not None:
            found.append(_c.created_at >= self.since)
        if self.until is not None:
            found.append(_c.created_at < self.until)
        if self.last_uid is not None:
            found.append(_c.uid <= self.last_uid)
        if self.uids is not None:
            found.append(_c.uid.in_(self.uids))
        if self.parent is not None:
            parents = INSTANCES.alias("parents")
            found.append(
                _c.parent_uid == sa.select(parents.c.uid).where(parents.c.id == self.parent).scalar_subquery()
            )
        if self.is_finished is not None:
            # Finished ones are most of the table, and best read in its own order.
            found.append((_c.status + "").in_(_FINISHED) if self.is_finished else _c.status.in_(_UNFINISHED))
        if self.only_roots:
            found.append(_c.root_uid.is_(None))
        if self.root_is_not_in_error:
            roots = INSTANCES.alias("roots")
            of_root = sa.select(roots.c.status).where(roots.c.uid == _c.root_uid).correlate(INSTANCES)
            found.append(of_root.scalar_subquery() != Status.ERROR.value)
        return found

    def by_status(self) -> list["Filter"]:
        """Its parts, each of which the status index gives in order.

        Asked for the first unfinished instances at once, PostgreSQL would walk through the finished ones.
        """
        has_own_index = self.labels or self.alert or self.parent or self.uids is not None
        if self.is_finished is not False or has_own_index or "status" in self.columns or self._implied_status():
            return [self]
        return [replace(self, columns={**self.columns, "status": status}) for status in _UNFINISHED]

    def _implied_status(self) -> dict[str, str]:
        """Reasons and error types have no index, but statuses do."""
        if "reason" in self.columns:
            return {"status": _STATUS_OF_REASON[self.columns["reason"]]}
        return {"status": Status.ERROR.value} if "error_type" in self.columns else {}


def page_query(filter: Filter, after: int, size: int | None) -> sa.Select[Any]:
    """`after` is the uid that the last page ended with, or 0."""
    query = sa.select(INSTANCES).where(*filter.conditions()).limit(size)
    if after:
        query = query.where(_c.uid < after if filter.newest_first else _c.uid > after)
    return query.order_by(_c.uid.desc() if filter.newest_first else _c.uid)


def page_after(transaction: Transaction, filter: Filter, uid: int, size: int) -> list[Snapshot]:
    """In the order they were started."""
    rows = [row for part in filter.by_status() for row in transaction.run(page_query(part, uid, size))]
    return load(transaction, sorted(rows, key=lambda row: row.uid, reverse=filter.newest_first)[:size])


def lock_page_after(transaction: Transaction, filter: Filter, uid: int, size: int) -> list[Snapshot]:
    """Each still matches once it is locked."""
    return load(transaction, transaction.run(page_query(filter, uid, size).with_for_update(of=INSTANCES)))


def ids_by_uid(transaction: Transaction, filter: Filter, most: int) -> dict[int, str]:
    queries = [page_query(part, 0, most).with_only_columns(_c.uid, _c.id) for part in filter.by_status()]
    return dict(sorted((row.uid, row.id) for query in queries for row in transaction.run(query))[:most])


def processes(transaction: Transaction, filter: Filter) -> list[str]:
    return list(transaction.run(sa.select(_c.process).where(*filter.conditions()).distinct()).scalars())


def newest_uid(transaction: Transaction) -> int:
    return transaction.run(sa.select(sa.func.max(_c.uid))).scalar() or 0


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    return transaction.count(sa.select(_c.uid).where(*filter.conditions()).limit(limit))


def groups(transaction: Transaction, filter: Filter, limit: int | None) -> list[Group]:
    """The largest first."""
    matching = (
        page_query(filter, 0, limit) if limit else sa.select(INSTANCES).where(*filter.conditions())
    ).subquery()
    alike = [matching.c[name] for name in ("process", "state", "status", "reason")] + [
        matching.c.error_type.label("error")
    ]
    figures = sa.func.count().label("count"), sa.func.min(matching.c.status_since).label("since")
    found = [
        Group.model_validate(row._asdict() | {"since": to_datetime(row.since)})
        for row in transaction.run(sa.select(*alike, *figures).group_by(*alike))
    ]
    return sorted(
        found, key=lambda group: (-group.count, group.process, group.state, group.status, group.error or "")
    )

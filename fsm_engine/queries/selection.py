"""A lazy query for instances, which can also command them."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Self

from fsm_engine.clock import Micros
from fsm_engine.machine.shown import shown
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Pause, Resume, Revise
from fsm_engine.models import AlertKind, BulkResult, Group, Instance, Reason, Status
from fsm_engine.queries.paging import Place, Query
from fsm_engine.runtime import arguments, revising
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.bulk import Bulk
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import filters

Progress = Callable[[int], object]

_COLUMNS: dict[str, tuple[str, Callable[[object, str], str | int]]] = {
    "process": ("process", arguments.name),
    "status": ("status", arguments.one_of(Status)),
    "reason": ("reason", arguments.one_of(Reason)),
    "state": ("state", arguments.name),
    "error": ("error_type", arguments.short_text),
    "revision": ("revision", arguments.revision),
}


class Selection(Query[Instance]):
    """The instances that match, oldest first.

    Its commands work through them a batch to a transaction, and give each its own audit record. They
    are safe to interrupt and repeat. `progress` is called with the number dealt with so far.
    """

    def __init__(self, catalog: Catalog, given: Mapping[str, object]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        super().__init__(catalog.database, given.get("limit"))
        self._catalog = catalog
        self._fixed = filters.Filter(
            columns={
                column: read(given[name], name) for name, (column, read) in _COLUMNS.items() if name in given
            },
            labels=arguments.labels(given.get("labels")),
            alert=arguments.one_of(AlertKind)(given["alert"], "alert") if "alert" in given else None,
            parent=arguments.instance_id(given["parent"]) if "parent" in given else None,
            is_finished=bool(given["finished"]) if "finished" in given else None,
            only_roots=not (given.get("branches") or "parent" in given or "alert" in given),
        )
        self._older_than = arguments.duration(given["older_than"], "older_than") if "older_than" in given else None
        self._period = arguments.period(given.get("since"), given.get("until"))

    def _filter(self, now: Micros) -> filters.Filter:
        status_before = None if self._older_than is None else now - self._older_than
        since, until = self._period(now)
        return replace(self._fixed, status_before=status_before, since=since, until=until)

    def _after(
        self, transaction: Transaction, now: Micros, place: Place | None, size: int, newest_first: bool
    ) -> list[tuple[Place, Instance]]:
        filter = replace(self._filter(now), newest_first=newest_first)
        page = filters.page_after(transaction, filter, place[0] if place else 0, size)
        return [((snapshot.uid, 0), shown(snapshot)) for snapshot in page]

    def _count(self, transaction: Transaction) -> int:
        return filters.count(transaction, self._filter(transaction.now), self._limit)

    def _oldest_ids(self, most: int) -> dict[int, str]:
        """This, `_among` and `_only` are for the front ends, which reach them through `admin.py`."""
        with self._database.read() as transaction:
            return filters.ids_by_uid(transaction, self._filter(transaction.now), min(most, self._limit or most))

    def _among(self, uids: Iterable[int]) -> Self:
        narrower = copy(self)
        narrower._fixed = replace(self._fixed, uids=sorted(set(uids)))
        return narrower

    def _only(self, id: str, version: int | None) -> Self:
        columns = {**self._fixed.columns, "id": id, **({} if version is None else {"version": version})}
        narrower = copy(self)
        narrower._fixed = replace(self._fixed, columns=columns, only_roots=False)
        return narrower

    def groups(self) -> list[Group]:
        """Counted by process, state, status, reason and error type, the largest group first."""
        with self._database.read() as transaction:
            return filters.groups(transaction, self._filter(transaction.now), self._limit)

    def resume(
        self,
        *,
        rate: str | float | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """`rate`, such as "40/s", staggers when their steps are due. The call itself does not wait."""
        gap = 0 if rate is None else arguments.gap_of_rate(rate)
        return self._command(Resume(None, False, **signature(actor, note)), dry_run, progress, gap)

    def pause(
        self,
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        return self._command(Pause(**signature(actor, note)), dry_run, progress)

    def cancel(
        self,
        *,
        undo: bool = True,
        force: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """Without `force`, one whose state is not `cancellable` is skipped."""
        return self._command(Cancel(bool(undo), bool(force), **signature(actor, note)), dry_run, progress)

    def change_revision(
        self,
        to: int | None = None,
        *,
        states: Mapping[str, str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """Move them to revision `to`, by default the one that `start` uses. `states` maps old names to new.

        One that is executing or undoing, or would lose a timer, an event, an attempt or an undo, is skipped.
        """
        filter, names = self._as_of_now(), revising.state_mapping(states)
        trigger = Revise(self._targets(filter, to, names), names, **signature(actor, note))
        return Bulk(self._catalog, filter, trigger, dry_run=dry_run, gap=0).run(self._limit, progress)

    def _targets(self, filter: filters.Filter, to: int | None, states: Mapping[str, str]) -> dict[str, Table]:
        to = None if to is None else arguments.revision(to, "to")
        with self._database.read() as transaction:
            named = filter.columns.get("process")
            processes = [str(named)] if named else filters.processes(transaction, filter)
            return revising.targets(self._catalog, transaction, processes, to, states)

    def _command(
        self, trigger: BaseTrigger, dry_run: bool, progress: Progress | None, gap: float = 0
    ) -> BulkResult:
        return Bulk(self._catalog, self._as_of_now(), trigger, dry_run=dry_run, gap=gap).run(self._limit, progress)

    def _as_of_now(self) -> filters.Filter:
        """What is started from now on is left alone, so a command ends."""
        with self._database.read() as transaction:
            return replace(self._filter(transaction.now), last_uid=filters.newest_uid(transaction))

"""A lazy query for instances, which can also command them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self, cast

from fsm_engine import tracing
from fsm_engine.clock import Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.shown import shown
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Erase, Pause, Resume, RetryNow, Revise
from fsm_engine.models import AlertKind, BulkResult, Group, Instance, Reason, Status
from fsm_engine.queries.names import refuse_misspelt_keep
from fsm_engine.queries.paging import CutShort, Query
from fsm_engine.queries.scanning import Effort, Scan, Stopped, grouped
from fsm_engine.runtime import arguments, revising
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.bulk import Bulk, Previewed
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.maintenance import erasing
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.runtime.where import Where
from fsm_engine.store.budget import Slice
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import changes, filters, instance_pages, instance_search, search
from fsm_engine.store.reads.search import Filter, Place

Progress = Callable[[int], object]

_ALL = 2**31
_WITH_BRANCHES = {"parent", "alert", "id", "path", "step", "pool", "stuck", "changed_by", "skipped_by"}


class Shown(NamedTuple):
    """One instance of a preview."""

    uid: int
    id: str
    seen: Sighting


class Selection(Query[Instance]):
    """The instances that match, oldest first.

    Its commands work through them a batch to a transaction, and give each its own audit record. They
    are safe to interrupt and repeat. `progress` is called with the number dealt with so far.
    """

    _READERS: ClassVar = {
        "process": arguments.name,
        "status": arguments.one_of(Status),
        "reason": arguments.one_of(Reason),
        "state": arguments.name,
        "error": arguments.short_text,
        "revision": arguments.revision,
        "labels": arguments.labels,
        "tenant": arguments.tenant,
        "alert": arguments.one_of(AlertKind),
        "parent": arguments.instance_id,
        "branches": lambda value, _: bool(value),
        "finished": lambda value, _: bool(value),
        "older_than": arguments.duration,
        "where": lambda source, _: Where(source),
        # The rest are the Monitor's, so that each of its counts can link to just what it has counted.
        "id": arguments.instance_id,
        "path": arguments.path,
        "step": arguments.path,
        "pool": arguments.name,
        "stuck": arguments.one_of(AlertKind),
        "changed_by": arguments.short_text,
        "skipped_by": arguments.short_text,
    }
    _TIMES = ("since", "until", "ended_since")

    def __init__(self, catalog: Catalog, given: Mapping[str, object]) -> None:
        super().__init__(catalog.database, given)
        self._catalog = catalog
        self._only: Sequence[str] | None = None
        self._previewed: Previewed | None = None
        self._effort = Effort()
        fixed = self._fixed
        self._where = cast(Where | None, fixed.pop("where", None))
        fixed["only_roots"] = not (fixed.pop("branches", False) or fixed.keys() & _WITH_BRANCHES)
        if fixed.keys() & {"step", "pool"}:
            fixed.setdefault("finished", False)
        if kind := fixed.get("stuck"):
            fixed["stuck"] = kind, fixed.get("error", "") if kind == AlertKind.ERROR else fixed.pop("error", "")
        elif fixed.get("alert") == AlertKind.RETRYING and "error" in fixed:
            fixed["retrying_with"] = fixed.pop("error")

    def _filter(self, transaction: Transaction, now: Micros) -> dict[str, Any]:
        filter = search.as_stored(transaction, super()._filter(transaction, now))
        age = filter.pop("older_than", None)
        filter["ready_by"] = now if "pool" in filter else None
        return filter | {"status_before": None if age is None else now - age}

    def _page_after(
        self, transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool
    ) -> Slice[tuple[Place, Instance]]:
        page: list[Snapshot] = []
        if scan := self._scan(transaction, filter):
            try:
                has_more = bool(size) and scan.fill(page, size, after, newest_first)
            except Stopped as stop:
                raise CutShort(_placed(page), stop.place, stop.read) from None
        else:
            page, has_more = instance_pages.page_after(transaction, filter, after, size, newest_first, self._only)
        return Slice(_placed(page), has_more)

    def _scan(self, transaction: Transaction, filter: Filter) -> Scan | None:
        if self._where is None:
            return None
        return Scan(StoreReader(self._catalog, transaction), filter, self._where, self._effort)

    def _count(self, transaction: Transaction, filter: Filter, limit: int | None) -> int:
        if scan := self._scan(transaction, filter):
            return sum(1 for _ in islice(scan.matches(), limit))
        return instance_search.count(transaction, filter, limit)

    def __bool__(self) -> bool:
        return bool(self._in_outline(()).page(1).items)

    def _preview(self, most: int | None) -> list[Shown]:
        """This and the next three are for the front ends, which reach them through `admin`."""
        with self._database.read() as transaction:
            filter, size = self._filter(transaction, transaction.now), min(most or _ALL, self._limit or _ALL)
            if scan := self._scan(transaction, filter):
                uids = [each.uid for each in islice(scan.matches(), size)]
            else:
                uids = instance_search.uids_after(transaction, filter, None, size)
            marks, names = changes.branch_marks(transaction, uids), instance_pages.names(transaction, uids)
        return [Shown(uid, id, Sighting(version, *marks.get(uid, ()))) for uid, id, version in names]

    def _as_previewed(self, previewed: Previewed) -> Self:
        pinned = self._narrowed(uids=sorted(previewed.seen))
        pinned._previewed = previewed
        return pinned

    def _in_outline(self, values: Sequence[str]) -> Self:
        outline = copy(self)
        outline._only = values
        return outline

    def _bounded_by(self, effort: Effort) -> Self:
        bounded = copy(self)
        bounded._effort = effort
        return bounded

    def groups(self) -> list[Group]:
        """Counted by process, state, status, reason and error type, the largest group first."""
        with self._database.read() as transaction:
            filter = self._filter(transaction, transaction.now)
            if scan := self._scan(transaction, filter):
                return grouped(islice(scan.matches(), self._limit))
            return instance_search.groups(transaction, filter, self._limit)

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

    def retry_now(
        self,
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """One that is not waiting out a backoff is skipped."""
        return self._command(RetryNow(**signature(actor, note)), dry_run, progress)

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
        force: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """Move them to revision `to`, by default the one that `start` uses. `states` maps old names to new.

        One that is executing or undoing, or would lose a timer, an event, an attempt or an undo, is skipped.
        So is one that could break an invariant, unless `force` is given.
        """
        names = revising.state_mapping(states)
        trigger = Revise(self._targets(to, names), names, bool(force), **signature(actor, note))
        return self._command(trigger, dry_run, progress)

    def erase(
        self,
        *,
        keep: Iterable[str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> BulkResult:
        """As `Engine.erase`. One that is unfinished, is a branch or has an open alert is skipped."""
        result = self._command(self._erasure(keep, actor, note), dry_run, progress)
        if not dry_run:
            erasing.scrub_file(self._catalog.backend)
        return result

    def _erasure(self, keep: Iterable[str] | None, actor: str | None, note: str | None) -> Erase:
        trigger = Erase(arguments.names_to_keep(keep), **signature(actor, note))
        if trigger.keep:
            refuse_misspelt_keep(self._catalog, self._in_outline(("input", "labels")), trigger.keep)
        return trigger

    def _targets(self, to: int | None, states: Mapping[str, str]) -> dict[str, Table]:
        to = None if to is None else arguments.revision(to, "to")
        with self._database.read() as transaction:
            if self._previewed:
                named = self._previewed.revisions.items()
                return {name: revising.target(self._catalog, transaction, name, to, states) for name, to in named}
            filter = self._filter(transaction, transaction.now)
            processes = (
                [filter["process"]] if "process" in filter else instance_search.processes(transaction, filter)
            )
            return revising.targets(self._catalog, transaction, processes, to, states)

    def _command(
        self, trigger: BaseTrigger, dry_run: bool, progress: Progress | None, gap: float = 0
    ) -> BulkResult:
        with self._database.read() as transaction:
            # What is started from now on is left alone, so a command ends.
            filter = self._filter(transaction, transaction.now) | {"last_uid": filters.newest_uid(transaction)}
        with tracing.span(f"fsm bulk {trigger.name}", None, dry_run=dry_run):
            bulk = Bulk(self._catalog, filter, self._where, trigger, dry_run, gap, self._previewed)
            return bulk.run(self._limit, progress)


def _placed(page: list[Snapshot]) -> list[tuple[Place, Instance]]:
    return [((snapshot.uid, 0), shown(snapshot)) for snapshot in page]

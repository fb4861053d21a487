"""Starting instances."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from fsm_engine import tracing
from fsm_engine.clock import Micros
from fsm_engine.errors import AlreadyExists, InvalidInput
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.indexing import UnfitValue, digests_at_the_start
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.ranking import rank
from fsm_engine.machine.shown import shown
from fsm_engine.machine.steps.lanes import Lane, name_of
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Start
from fsm_engine.models import Instance
from fsm_engine.runtime import arguments
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import UNSTORED, Catalog
from fsm_engine.runtime.follow_up import carry_on
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.runtime.vacancies import Booking
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.events import identifiers
from fsm_engine.store.writes import obstacles, used_ids
from fsm_engine.support.unique import unique_bytes
from fsm_engine.values import Value, copy_value
from fsm_engine.values.sameness import is_same

_BATCH = 500


class Request(Struct, frozen=True):
    input: object
    id: str | None
    what: str = "input"
    """How an error names the input."""
    labels: dict[str, str] = field(default_factory=dict)
    place: str = ""
    """What an error about the id begins with, such as a file's line."""
    is_met_by_used_id: bool = False
    """If the same start was made before and its instance is deleted, this counts as there already."""


class Started(NamedTuple):
    instances: list[Instance]
    new: int
    old: int
    """Those that were there already. Any that have since been deleted are not among `instances`."""


def requests(inputs: Iterable[object], ids: Iterable[object] | None, labels: object) -> list[Request]:
    for what, given in ("inputs", inputs), ("ids", [] if ids is None else ids):
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise InvalidInput(f"{what} must be a list, not {given!r:.60}")
    inputs = list(inputs)
    valid_ids = [None] * len(inputs) if ids is None else [arguments.instance_id(id) for id in ids]
    if len(valid_ids) != len(inputs):
        raise InvalidInput(f"there are {len(inputs)} inputs but {len(valid_ids)} ids")
    each_labels = _labels_for_each(labels, len(inputs))
    return [Request(input, valid_ids[at], f"inputs[{at}]", each_labels[at]) for at, input in enumerate(inputs)]


def _labels_for_each(given: object, count: int) -> list[dict[str, str]]:
    if not isinstance(given, list | tuple):
        return [arguments.labels(given)] * count
    if len(given) != count:
        raise InvalidInput(f"there are {count} inputs but {len(given)} sets of labels")
    return [arguments.labels(each, f"labels[{at}]") for at, each in enumerate(given)]


def start_all(
    catalog: Catalog,
    process: str,
    requests: Sequence[Request],
    trigger: Start,
    progress: Callable[[int], object] | None = None,
) -> Started:
    """In one transaction, so all start or none does."""
    process = arguments.name(process, "process")
    with tracing.span("fsm start", None, process=process, count=len(requests)):
        decision = (
            _start_blind(catalog, process, requests[0], trigger) if len(requests) == 1 and not progress else None
        )
        if decision:
            started, due_again = Started([_shown_apart(decision)], 1, 0), _due_again([decision])
        else:
            work = partial(_start_in_batches, catalog, process, requests, trigger, progress)
            started, due_again = catalog.database.retry_until_done(work)
        if not due_again:
            return started
        moved_on = {each.id: shown(each) for each in carry_on(catalog, due_again, trigger.actor).values()}
    return started._replace(instances=[moved_on.get(each.id, each) for each in started.instances])


def start_one(unit: UnitOfWork, process: str, request: Request, trigger: Start) -> Decision:
    """With no id, in a transaction that is open."""
    table = _startable(unit.catalog, unit.transaction, process)
    decision = _decide(
        unit, _unborn_for(table, request, unit.transaction.now, tracing.present()), request, trigger
    )
    apply(unit.transaction, [decision])
    return decision


def _decide(
    unit: UnitOfWork, new: Snapshot, request: Request, trigger: Start, earlier: Mapping[str, str] = {}
) -> Decision:
    """`earlier` names the inputs of the same call by their instances' ids, which a refusal leaves unstored."""
    try:
        return unit.decide(new, trigger)
    except AlreadyExists as clash:
        if clash.instance_id == new.id:
            raise Collision("the same start has been made meanwhile") from None
        holder = clash.instance_id or ""
        message = str(clash).replace(repr(holder), earlier[holder]) if holder in earlier else clash
        raise AlreadyExists(f"{request.what}: {message}", holder) from None
    except UnfitValue as error:
        raise InvalidInput(f"{request.what}: {error}") from None


def _start_blind(catalog: Catalog, process: str, request: Request, trigger: Start) -> Decision | None:
    """Write it without looking first, which takes one statement. None if something stood in the way."""
    booking = Booking()
    try:
        with catalog.database.write(by_key=True, lazily=True) as transaction:
            table = _startable(catalog, transaction, process)
            now = transaction.now
            new = _unborn_for(table, request, now, tracing.present())
            if vacancies := booking.take(catalog.vacancies):
                trigger = replace(trigger, slot=vacancies.slot(now))
            decision = _decide(UnitOfWork(catalog, transaction), new, request, trigger)
            booking.decision = decision if decision.call else None
            lane = _lane_of(new) if decision.call else None
            since = vacancies.bookmarks.get(lane, 0) if vacancies and lane else 0
            unless = obstacles.to_start(request.id, lane, since, now)
            apply(transaction, [decision], announces=bool(decision.others) or not decision.call, unless=unless)
        booking.is_stored = True
    except Collision:
        booking.decision = None
        return None
    except (InvalidInput, AlreadyExists):
        if request.id is None:
            raise
        # It may repeat a start that an earlier revision took, or whose instance has since ended.
        return None
    finally:
        booking.end()
    return decision


def _lane_of(new: Snapshot) -> str:
    """The one that it has skipped."""
    return name_of(Lane(new.process, new.priority, has_tenants=new.tenant is not None))


def _shown_apart(decision: Decision) -> Instance:
    """A worker goes on with the snapshot of an attempt that has begun, so the caller must not share its values."""
    snapshot = decision.after
    if decision.call:
        values = {name: copy_value(getattr(snapshot, name)) for name in ("input", "vars", "steps")}
        snapshot = replace(snapshot, **values)
    return shown(snapshot)


def _start_in_batches(
    catalog: Catalog,
    process: str,
    requests: Sequence[Request],
    trigger: Start,
    progress: Callable[[int], object] | None,
    transaction: Transaction,
) -> tuple[Started, list[Decision]]:
    table, started, due_again, new = _startable(catalog, transaction, process), list[Instance](), [], 0
    earlier: dict[str, str] = {}
    must_lock = table.identifiers and len(requests) > 1
    prepared = _with_values_locked(UnitOfWork(catalog, transaction), table, requests) if must_lock else {}
    for first in range(0, len(requests), _BATCH):
        batch = [(each, prepared.pop(at, None)) for at, each in enumerate(requests[first : first + _BATCH], first)]
        snapshots, decisions = _start_batch(catalog, transaction, table, batch, trigger, earlier)
        started += map(shown, snapshots)
        new += len(decisions)
        due_again += _due_again(decisions)
        if progress:
            progress(min(first + _BATCH, len(requests)))
    return Started(started, new, len(requests) - new), due_again


def _with_values_locked(unit: UnitOfWork, table: Table, requests: Sequence[Request]) -> dict[int, Snapshot]:
    """The new instances by position. Their identifiers are locked in order, so two calls cannot deadlock."""
    prepared, now, trace = {}, unit.transaction.now, tracing.present()
    for at, request in enumerate(requests):
        # Its start will say so, unless it repeats one that an earlier revision took.
        with suppress(InvalidInput):
            prepared[at] = _unborn_for(table, request, now, trace)
    digests = (each for new in prepared.values() for each in digests_at_the_start(table, new, unit))
    identifiers.lock_in_order(unit.transaction, digests)
    return prepared


def _startable(catalog: Catalog, transaction: Transaction, process: str) -> Table:
    table = catalog.current(transaction, process)
    if table.revision == UNSTORED:
        raise InvalidInput(f"cannot start {process!r}: this engine was made under `fsm check`, which only looks")
    return table


def _due_again(decisions: Sequence[Decision]) -> list[Decision]:
    return [each for each in decisions if each.after.progress.is_due_again]


def _start_batch(
    catalog: Catalog,
    transaction: Transaction,
    table: Table,
    batch: Sequence[tuple[Request, Snapshot | None]],
    trigger: Start,
    earlier: dict[str, str],
) -> tuple[list[Snapshot], list[Decision]]:
    """Each request comes with its new instance, if that has been made already."""
    ids = [request.id for request, _ in batch if request.id]
    existing, used = used_ids.look_up(transaction, ids) if ids else ([], {})
    by_id = {snapshot.id: snapshot for snapshot in existing}
    decisions: list[Decision] = []
    results, unit, now, trace = [], UnitOfWork(catalog, transaction), transaction.now, tracing.present()
    for request, prepared in batch:
        if request.id in by_id:
            snapshot = by_id[request.id]
            _require_same(catalog, transaction, snapshot, table.process, request)
        elif request.id in used and not table.definition.reuse_ids:
            _require_repeat(catalog, transaction, used[request.id], table.process, request)
            continue
        else:
            new = prepared or _unborn_for(table, request, now, trace)
            decisions.append(_decide(unit, new, request, trigger, earlier))
            snapshot = decisions[-1].after
            by_id[snapshot.id] = snapshot
            if snapshot.identifiers:
                earlier[snapshot.id] = request.place.removesuffix(": ") or request.what
        results.append(snapshot)
    apply(transaction, decisions)
    return results, decisions


def _unborn_for(table: Table, request: Request, now: Micros, trace: str | None) -> Snapshot:
    input = table.input.validate(request.input, request.what, table.limits)
    new = unborn(table, request.id, input, request.labels, now)
    new.trace, new.frees_id = trace, request.id is None or table.definition.reuse_ids
    if table.ranks:
        rank(table, new, request.what)
    return new


def unborn(table: Table, id: str | None, input: dict[str, Value], labels: dict[str, str], now: Micros) -> Snapshot:
    random = unique_bytes(19).hex()
    # The time in front keeps new ids together in their index.
    id = id or f"{time.time_ns() // 1_000_000:x}{random[24:]}"
    snapshot = Snapshot.unborn(table, id, random[:24], now, input)
    snapshot.labels = labels.copy()
    return snapshot


def _require_same(
    catalog: Catalog, transaction: Transaction, existing: Snapshot, process: str, request: Request
) -> None:
    belongs = f"{request.place}the id {existing.id!r} belongs to"
    if existing.process != process:
        raise AlreadyExists(f"{belongs} an instance of {existing.process!r}", existing.id)
    if existing.link:
        raise AlreadyExists(f"{belongs} a child of {existing.link.parent_id!r}", existing.id)
    if existing.progress.erased_at is not None:
        raise AlreadyExists(f"{belongs} an instance that has finished, and has been erased", existing.id)
    input = _as_read_by(
        catalog, transaction, process, existing.progress.first_revision or existing.revision, request
    )
    if input is None or not is_same(input, existing.original_input, request.input):
        raise AlreadyExists(f"{request.place}{existing.id!r} was already started with another input", existing.id)


def _require_repeat(
    catalog: Catalog, transaction: Transaction, use: used_ids.Use, process: str, request: Request
) -> None:
    assert request.id is not None
    how = f"of {use.process!r}"
    if request.is_met_by_used_id and use.process == process:
        if use.had(transaction, request.id, _as_read_by(catalog, transaction, process, use.revision, request)):
            return
        how = "with another input"
    raise AlreadyExists(
        f"{request.place}the id {request.id!r} was used by a deleted instance {how};"
        f" if the ids of {process!r} are meant to recur, give it `reuse_ids: true`"
    )


def _as_read_by(
    catalog: Catalog, transaction: Transaction, process: str, revision: int, request: Request
) -> dict[str, Value] | None:
    """So that a repeated call still matches after a deploy. None if that revision would have refused it."""
    table = catalog.table(transaction, process, revision)
    try:
        return table.input.validate(request.input, request.what, table.limits)
    except InvalidInput:
        if table is catalog.current(transaction, process):
            raise
        return None

"""The figures of the front page, of a process's page and of the metrics. Each answer is of one moment."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from fsm_engine.clock import SECOND, to_datetime, to_optional_datetime
from fsm_engine.definition.schema import Definition
from fsm_engine.errors import NotFound
from fsm_engine.models import AlertKind, Group, StateTime
from fsm_engine.runtime import arguments
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import stamps
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.reads import audit_queries, figures, filters
from fsm_engine.store.writes import revisions

_WINDOW, _MOST_ENDINGS, _SLICES = 24 * 3600 * SECOND, 5_000, 24
_SAMPLE = 500
_FAILED_BRANCHES = filters.Filter({"status": "error"}, root_is_not_in_error=True)


@dataclass(frozen=True)
class Cause:
    """Open alerts that are alike."""

    process: str
    state: str
    kind: AlertKind
    error: str | None
    count: int
    unacknowledged: int
    since: datetime
    newest_id: int


@dataclass(frozen=True)
class Overview:
    now: datetime
    processes: list[str]
    live: list[Group]
    failed_branches: list[Group]
    """Those whose roots do not show it yet."""
    causes: list[Cause]
    worker_seen_at: datetime | None
    watchdog_seen_at: datetime | None
    due_since: datetime | None


@dataclass(frozen=True)
class Recent:
    """How roots ended in the last day, or in a shorter time if that had too many endings to read."""

    since: datetime
    until: datetime
    slices: list[Counter[str]]
    by_process: Counter[tuple[str, str]]


@dataclass(frozen=True)
class ProcessFacts:
    definition: Definition
    revision: int
    revisions: dict[int, datetime]
    occupancy: list[figures.Occupancy]
    times: list[StateTime]
    sample: int


def overview(database: Database) -> Overview:
    with database.read() as transaction:
        return Overview(
            now=to_datetime(transaction.now),
            processes=revisions.processes(transaction),
            live=filters.groups(transaction, filters.Filter(is_finished=False, only_roots=True), None),
            failed_branches=filters.groups(transaction, _FAILED_BRANCHES, None),
            causes=causes(transaction),
            worker_seen_at=to_optional_datetime(stamps.last(transaction, "worker")),
            watchdog_seen_at=to_optional_datetime(stamps.last(transaction, "watchdog")),
            due_since=to_optional_datetime(figures.earliest_due(transaction)),
        )


def recent(database: Database) -> Recent:
    with database.read() as transaction:
        now = transaction.now
        endings = figures.latest_endings(transaction, now - _WINDOW, _MOST_ENDINGS)
    since = min(endings[-1].at, now - 1) if len(endings) == _MOST_ENDINGS else now - _WINDOW
    recent = Recent(to_datetime(since), to_datetime(now), [Counter() for _ in range(_SLICES)], Counter())
    for at, status, process in endings:
        if process is not None:
            recent.slices[min((at - since) * _SLICES // (now - since), _SLICES - 1)][status] += 1
            recent.by_process[process, status] += 1
    return recent


def process_facts(catalog: Catalog, process: str, revision: int | None) -> ProcessFacts:
    process = arguments.name(process, "process")
    with catalog.database.read() as transaction:
        stored = revisions.times(transaction, process)
        if revision is None or not stored:
            revision = catalog.current(transaction, process).revision
        if revision not in stored:
            raise NotFound(f"{process!r} has no revision {revision}")
        sample = figures.sample(transaction, process, _SAMPLE)
        return ProcessFacts(
            definition=catalog.table(transaction, process, revision).definition,
            revision=revision,
            revisions={number: to_datetime(at) for number, at in stored.items()},
            occupancy=figures.occupancy(transaction, process),
            times=audit_queries.time_in_states(transaction, process, sample),
            sample=len(sample),
        )


def causes(transaction: Transaction) -> list[Cause]:
    """Those that nobody has acknowledged come first, and then the largest."""
    found = [
        Cause(process, state, AlertKind(kind), error or None, count, count - seen, to_datetime(since), newest)
        for process, state, kind, error, count, seen, since, newest in figures.causes(transaction)
    ]
    return sorted(found, key=lambda cause: (not cause.unacknowledged, -cause.count, cause.process, cause.state))

"""What the Monitor, the metrics and `fsm` read beyond the engine's public calls. Each answer is of one moment."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from fsm_engine.clock import SECOND, Micros, to_datetime
from fsm_engine.definition.schema import Definition
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.instance import Event
from fsm_engine.machine.shown import shown
from fsm_engine.models import Alert, AlertKind, AuditRecord, Checkpoint, Group, Instance, StateTime, Trigger
from fsm_engine.queries import views
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.queries.choices import Choices, choices
from fsm_engine.queries.particulars import Particulars, particulars
from fsm_engine.runtime import arguments
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import alerts, stamps
from fsm_engine.store.reads import audit_queries, figures, filters
from fsm_engine.store.writes import audit, checkpoints, inbox, revisions

_WINDOW, _MOST_ENDINGS, _SLICES = 24 * 3600 * SECOND, 5_000, 24
_SAMPLE = 500
_RECORDS, _CHECKPOINTS, _KEPT = 100, 25, 50
_FAILED_BRANCHES = filters.Filter({"status": "error"}, root_is_not_in_error=True)
_ROWS = (Trigger.NEXT, Trigger.EVENT, Trigger.TIMER, Trigger.CATCH)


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


@dataclass(frozen=True)
class Dossier:
    instance: Instance
    definition: Definition | None
    """Of its own revision and branch. None, as are its choices, if that cannot be read."""
    choices: Choices | None
    damage: str | None
    key: str | None
    """The idempotency key of the work at hand."""
    visited: set[str]
    moves: set[tuple[str | None, str]]
    records: list[AuditRecord]
    checkpoints: list[Checkpoint]
    has_more_checkpoints: bool
    kept: list[Event]
    kept_in_all: int
    alerts: list[Alert]


class Insight:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._read = catalog.database.read
        self.alerts = partial(AlertQuery, catalog.database)
        self.limits = catalog.limits

    def now(self) -> datetime:
        with self._read() as transaction:
            return to_datetime(transaction.now)

    def overview(self) -> Overview:
        with self._read() as transaction:
            return Overview(
                now=to_datetime(transaction.now),
                processes=revisions.processes(transaction),
                live=filters.groups(transaction, filters.Filter(is_finished=False, only_roots=True), None),
                failed_branches=filters.groups(transaction, _FAILED_BRANCHES, None),
                causes=_causes(figures.causes(transaction)),
                worker_seen_at=_time(stamps.last(transaction, "worker")),
                watchdog_seen_at=_time(stamps.last(transaction, "watchdog")),
                due_since=_time(figures.earliest_due(transaction)),
            )

    def causes(self) -> list[Cause]:
        with self._read() as transaction:
            return _causes(figures.causes(transaction))

    def recent(self) -> Recent:
        with self._read() as transaction:
            now = transaction.now
            endings = figures.latest_endings(transaction, now - _WINDOW, _MOST_ENDINGS)
        since = min(endings[-1].at, now - 1) if len(endings) == _MOST_ENDINGS else now - _WINDOW
        recent = Recent(to_datetime(since), to_datetime(now), [Counter() for _ in range(_SLICES)], Counter())
        for at, status, process in endings:
            if process is not None:
                recent.slices[min((at - since) * _SLICES // (now - since), _SLICES - 1)][status] += 1
                recent.by_process[process, status] += 1
        return recent

    def current(self, process: str) -> tuple[int, Definition]:
        with self._read() as transaction:
            table = self._catalog.current(transaction, arguments.name(process, "process"))
        return table.revision, table.definition

    def process(self, process: str, revision: int | None) -> ProcessFacts:
        process = arguments.name(process, "process")
        with self._read() as transaction:
            stored = revisions.times(transaction, process)
            if revision is None or not stored:
                revision = self._catalog.current(transaction, process).revision
            if revision not in stored:
                raise NotFound(f"{process!r} has no revision {revision}")
            sample = figures.sample(transaction, process, _SAMPLE)
            return ProcessFacts(
                definition=self._catalog.table(transaction, process, revision).definition,
                revision=revision,
                revisions={number: to_datetime(at) for number, at in stored.items()},
                occupancy=figures.occupancy(transaction, process),
                times=audit_queries.time_in_states(transaction, process, sample),
                sample=len(sample),
            )

    def particulars(self, id: str) -> Particulars:
        with self._read() as transaction:
            snapshot = views.find(transaction, id)
            return particulars(self._catalog.table_of(transaction, snapshot), snapshot)

    def instance(self, id: str, up_to_version: int | None, checkpoints_skipped: int) -> Dossier:
        with self._read() as transaction:
            snapshot = views.find(transaction, id)
            uid, progress, damage = snapshot.uid, snapshot.progress, snapshot.damage
            try:
                definition = self._catalog.table_of(transaction, snapshot).definition
                possible = choices(self._catalog, transaction, snapshot)
            except StorageError as error:
                definition, possible, damage = None, None, str(error)
            last, moves = min(up_to_version or snapshot.version, snapshot.version), audit.moves(transaction, uid)
            finished = checkpoints.latest(transaction, uid, checkpoints_skipped, _CHECKPOINTS + 1)
            return Dossier(
                instance=shown(snapshot),
                definition=definition,
                choices=possible,
                damage=damage,
                key=progress.work.key if progress.work else None,
                visited={to for _, to, _, _ in moves},
                moves={(source, to) for source, to, trigger, has_left in moves if has_left and trigger in _ROWS},
                records=audit.between(transaction, uid, last - _RECORDS + 1, last),
                checkpoints=finished[:_CHECKPOINTS],
                has_more_checkpoints=len(finished) > _CHECKPOINTS,
                kept=inbox.kept(transaction, uid, _KEPT),
                kept_in_all=sum(progress.kept.values()),
                alerts=alerts.matching(transaction, is_open=True, instance_uid=uid),
            )


def _causes(rows: list[tuple[str, str, str, str, int, int, Micros, int]]) -> list[Cause]:
    """Those that nobody has acknowledged come first, and then the largest."""
    causes = [
        Cause(process, state, AlertKind(kind), error or None, count, count - seen, to_datetime(since), newest)
        for process, state, kind, error, count, seen, since, newest in rows
    ]
    return sorted(causes, key=lambda cause: (not cause.unacknowledged, -cause.count, cause.process, cause.state))


def _time(moment: Micros | None) -> datetime | None:
    return None if moment is None else to_datetime(moment)

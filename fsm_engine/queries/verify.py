"""Checking that instances, logs, checkpoints and definitions all tell the same story."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter

from fsm_engine.errors import FsmError
from fsm_engine.machine.branches.tree import UNFINISHED
from fsm_engine.machine.indexing import digest_of
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import ACTIVE, FAILED, FINAL, SHOWN_AS, Phase
from fsm_engine.machine.table import Table
from fsm_engine.machine.visits import with_changes
from fsm_engine.models import FINISHED, AuditRecord, Trigger
from fsm_engine.narration.phrases import counted
from fsm_engine.queries.verify_trees import Trees
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.revising import with_tables
from fsm_engine.store import erasure
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import identifiers
from fsm_engine.store.reads import census, instance_pages
from fsm_engine.store.writes import audit, checkpoints
from fsm_engine.support.text import listing
from fsm_engine.values import Value

_ROW_KINDS = {
    Trigger.NEXT: ("next",),
    Trigger.EVENT: ("on",),
    Trigger.TIMER: ("after", "deadline"),
    Trigger.CATCH: ("catch",),
}
_CHECKED_DETAILS = ("checkpoint", "adopted", "from_revision", "from_path", "kept")
_ERASED_WHOLE = ("vars", "steps", "item", "output", "tenant", "identifiers")


@dataclass
class _Log:
    """An instance's records without the users' values, and the variables that those add up to."""

    records: list[AuditRecord] = field(default_factory=list)
    variables: dict[str, Value] = field(default_factory=dict)
    error: FsmError | None = None
    """Why they do not add up."""

    def add(self, record: AuditRecord) -> None:
        try:
            self.variables = with_changes(self.variables, record.detail)
        except FsmError as error:
            self.error = self.error or error
        for name in record.detail.keys() - _CHECKED_DETAILS:
            del record.detail[name]
        self.records.append(record)


def verify(catalog: Catalog) -> list[str]:
    found = instance_pages.gather(catalog.database, {}, partial(_check_page, catalog))
    with catalog.database.read() as transaction:
        orphans = Counter(census.orphans(transaction)) - Counter(
            fsm_alerts=alerts.count_of_no_instance(transaction)
        )
    return found + [f"{table}: {count} rows belong to no instance" for table, count in orphans.items()]


def _check_page(catalog: Catalog, transaction: Transaction, page: list[Snapshot]) -> list[str]:
    uids = [snapshot.uid for snapshot in page]
    kept, owed = census.kept_events(transaction, uids), census.owed_undos(transaction, uids)
    trees, visits, found = Trees(transaction, page), _checkpointed(transaction, uids), []
    listed, held = census.in_the_inbox(transaction, uids), defaultdict[int, set[str]](set)
    labels = census.labels(transaction, uids)
    left = erasure.tables_with_values(transaction, [each.uid for each in page if each.progress.erased_at])
    for uid, digest in identifiers.held_by(transaction, uids):
        held[uid].add(digest)
    for snapshot, log in zip(page, _logs(transaction, uids), strict=True):
        finished = visits.get(snapshot.uid, set())
        if log is None or finished is None:
            found.append(f"{snapshot.id}: its log or its checkpoints cannot be read")
        # What a newer release wrote is for that release to check.
        elif not snapshot.is_newer:
            problems = [
                *_check_row(snapshot),
                *_check_counts(snapshot, kept[snapshot.uid], owed[snapshot.uid], trees),
                *_check_indexes(transaction, snapshot, held[snapshot.uid], listed[snapshot.uid]),
                *_check_labels(transaction, snapshot, labels[snapshot.uid]),
                *trees.check(snapshot),
                *_check_log(snapshot, log.records),
                *_check_erasure(snapshot, log.records, left[snapshot.uid]),
                *_check_checkpoints(log.records, finished),
            ]
            try:
                problems += _check_variables(snapshot, log)
                problems += reversed(list(_check_moves(with_tables(catalog, transaction, snapshot, log.records))))
            except FsmError as error:
                problems.append(str(error))
            found += [f"{snapshot.id}: {problem}" for problem in problems]
    return found


def _logs(transaction: Transaction, uids: list[int]) -> Iterator[_Log | None]:
    """One for each uid, in turn. None if it cannot be read."""
    groups = groupby(audit.rows_of(transaction, uids), attrgetter("instance_uid"))
    group = next(groups, None)
    for uid in uids:
        log, is_readable = _Log(), True
        if group and group[0] == uid:
            for row in group[1]:
                try:
                    log.add(audit.shown(transaction, row))
                except ValueError:
                    is_readable = False
            group = next(groups, None)
        yield log if is_readable else None


def _checkpointed(transaction: Transaction, uids: list[int]) -> dict[int, set[tuple[int, str]] | None]:
    """By uid, the visit and the kind of each checkpoint. None if one cannot be read."""
    found, unreadable = defaultdict[int, set[tuple[int, str]]](set), list[int]()
    for row in checkpoints.rows_of(transaction, uids):
        try:
            checkpoint = checkpoints.shown(transaction, row)
        except ValueError:
            unreadable.append(row.instance_uid)
        else:
            found[row.instance_uid].add((checkpoint.visit, checkpoint.kind))
    return {**found, **dict.fromkeys(unreadable)}


def _check_row(snapshot: Snapshot) -> Iterator[str]:
    phase, progress = snapshot.phase, snapshot.progress
    if snapshot.damage:
        yield snapshot.damage
    is_at_work = phase is Phase.UNDOING or (phase in ACTIVE and phase is not Phase.WAITING)
    awaits_branches = (
        phase in (Phase.CHILDREN, Phase.UNDOING) and progress.join and progress.join.count(*UNFINISHED)
    )
    if is_at_work and not awaits_branches and snapshot.due_at is None and snapshot.ready_at is None:
        yield f"it is {phase}, but no worker will ever look at it"
    if phase is Phase.EXECUTING and snapshot.lease is None:
        yield "it is executing with no lease"
    if snapshot.lease and phase not in (Phase.EXECUTING, Phase.HELD, Phase.UNDOING):
        yield f"it is {phase}, but holds a lease"
    if (phase in FAILED) != (progress.error is not None):
        yield f"it is {phase}, which does not fit its stored error"


def _check_counts(snapshot: Snapshot, kept: int, owed: int, trees: Trees) -> Iterator[str]:
    if (counted := sum(snapshot.progress.kept.values())) != kept:
        yield f"it counts {counted} kept events, but its mailbox has {kept}"
    phase, counted = snapshot.phase, snapshot.progress.undos_owed
    is_handing_over = phase is Phase.COMPLETED and snapshot.uid in trees.with_messages
    if not is_handing_over and (counted != owed or (phase in FINAL and owed)):
        yield f"it is {phase} and counts {counted} owed undos, but {owed} are stored"


def _check_indexes(transaction: Transaction, snapshot: Snapshot, held: set[str], listed: int) -> Iterator[str]:
    own = {} if snapshot.phase in FINAL else snapshot.identifiers
    digests = {transaction.vault.digest(digest_of(snapshot.process, *each)) for each in own.items()}
    if held != digests and not snapshot.damage:
        yield f"it is {snapshot.phase}, and its identifiers are not those that the index has for it"
    if bool(listed) != bool(snapshot.progress.listed):
        yield "the inbox has a task that it does not" if listed else "its task is not in the inbox"


def _check_labels(transaction: Transaction, snapshot: Snapshot, indexed: dict[str, str]) -> Iterator[str]:
    def digests(labels: dict[str, str]) -> set[tuple[str, ...]]:
        """Of both sides, since the index is still plain text until `fsm rekey` has reached it."""
        return {tuple(map(transaction.vault.digest, each)) for each in labels.items()}

    if digests(indexed) != digests(snapshot.labels) and not snapshot.damage:
        yield "its labels are not those that the index has for it"


def _check_log(snapshot: Snapshot, history: list[AuditRecord]) -> Iterator[str]:
    if not history or len(history) != snapshot.version or history[-1].version != snapshot.version:
        yield f"it is at version {snapshot.version}, but its log has {counted(len(history), 'record')}"
        return
    status = SHOWN_AS[snapshot.phase][0]
    last = history[-1]
    if (last.to_state, last.to_status) != (snapshot.state, status):
        yield f"it is {status} in {snapshot.state!r}, but its log ends {last.to_status} in {last.to_state!r}"
    for earlier, record in pairwise(history):
        if (record.from_state, record.from_status) != (earlier.to_state, earlier.to_status):
            yield f"version {record.version} does not begin where version {earlier.version} ended"
        if earlier.to_status in FINISHED and record.trigger is not Trigger.ERASE:
            yield f"version {record.version} follows a final record"
        if record.at < earlier.at:
            yield f"version {record.version} is older than the one before it"


def _check_erasure(snapshot: Snapshot, history: list[AuditRecord], tables: set[str]) -> Iterator[str]:
    """Values may come back, such as when one table is restored from a backup."""
    last = next((record for record in reversed(history) if record.trigger is Trigger.ERASE), None)
    if (last is None) != (snapshot.progress.erased_at is None):
        yield "its log says that it is erased, but it is not" if last else "it is erased, but not by its log"
    elif last:
        found = sorted({*snapshot.input, *snapshot.labels}.difference(last.detail.get("kept", ())))
        found += [name for name in _ERASED_WHOLE if getattr(snapshot, name) not in (None, {})]
        if found:
            yield f"it is erased, but still has: {listing(found)}"
        if tables:
            yield f"it is erased, but has values in: {listing(sorted(tables))}"


def _check_checkpoints(history: list[AuditRecord], stored: set[tuple[int, str]]) -> Iterator[str]:
    marks = [record.detail["checkpoint"] for record in history if "checkpoint" in record.detail]
    logged = {(mark["visit"], mark["kind"]) for mark in marks}
    for visit, kind in sorted(logged - stored):
        yield f"its log has a {kind} checkpoint of visit {visit}, which is not stored"
    for visit, kind in sorted(stored - logged):
        yield f"the {kind} checkpoint of visit {visit} is not in its log"


def _check_variables(snapshot: Snapshot, log: _Log) -> Iterator[str]:
    if log.error:
        raise log.error
    if log.variables != snapshot.vars:
        yield "its variables are not those that its log adds up to"


def _check_moves(history: Iterable[tuple[AuditRecord, Table]]) -> Iterator[str]:
    for record, table in history:
        if record.trigger in (Trigger.REPAIR, Trigger.REVISE) or "adopted" in record.detail:
            is_declared = record.to_state in table.nodes
        elif record.from_state is None:
            is_declared = (record.trigger, record.to_state) == (Trigger.START, table.definition.initial)
        else:
            kinds = _ROW_KINDS.get(record.trigger, ())
            is_declared = record.from_state == record.to_state or any(
                exit.kind in kinds and exit.row.to == record.to_state
                for exit in table.exits.get(record.from_state, ())
            )
        if not is_declared:
            yield f"version {record.version} moves to {record.to_state!r} by no row of revision {table.revision}"

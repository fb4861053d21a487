"""All that an instance's page shows, as of one moment."""

from operator import attrgetter
from typing import NamedTuple

from fsm_engine.definition.schema import Definition
from fsm_engine.errors import StorageError
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import COMMANDS
from fsm_engine.machine.shown import shown
from fsm_engine.models import AuditRecord, NextActions, Trigger
from fsm_engine.queries import narrowing, views
from fsm_engine.queries.next_actions import next_actions
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import mailbox, refusals
from fsm_engine.store.reads import changes, inbox
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import audit, checkpoints, revisions

CHECKPOINTS = 25
_RECORDS, _KEPT, _CHANGES = 100, 50, 8
_ROWS = (Trigger.NEXT, Trigger.EVENT, Trigger.TIMER, Trigger.CATCH)


class Changes(NamedTuple):
    """What has happened since someone looked."""

    records: list[AuditRecord]
    """The latest of those that matter, its branches' too, oldest first."""
    are_all: bool
    spared: list[str]
    """The commands that still mean what they did."""
    more_would_stay: bool
    """Its branches have more finished steps that a cancel would not undo."""


class InstanceDetail:
    definition: Definition | None = None
    """Of its own revision and branch. None, as are its next actions, if that cannot be read."""
    next_actions: NextActions | None = None

    def __init__(
        self,
        catalog: Catalog,
        transaction: Transaction,
        id: str,
        up_to_version: int | None,
        checkpoints_skipped: int,
        seen: Sighting | None,
        within: Within,
    ) -> None:
        snapshot = views.find(transaction, id)
        self.instance, self.damage, uid = shown(snapshot), snapshot.damage, snapshot.uid
        try:
            self.next_actions = next_actions(catalog, transaction, snapshot, within)
            self.definition = catalog.table_of(transaction, snapshot).definition
        except StorageError as error:
            self.damage = str(error)
        last, moves = min(up_to_version or snapshot.version, snapshot.version), audit.moves(transaction, uid)
        self.visited = {to for _, to, _, _ in moves}
        self.moves = {(source, to) for source, to, trigger, has_left in moves if has_left and trigger in _ROWS}
        self.records = latest_records(transaction, uid, last, _RECORDS)
        self.has_other_revisions = not snapshot.path and (revisions.newest(transaction, snapshot.process) or 0) > 1
        self.sighting = Sighting.of(transaction, snapshot)
        self.changes = self._changes(transaction, snapshot, seen, within) if seen else None
        finished = checkpoints.latest(transaction, uid, checkpoints_skipped, CHECKPOINTS + 1)
        self.checkpoints, self.has_more_checkpoints = finished[:CHECKPOINTS], len(finished) > CHECKPOINTS
        self.kept = mailbox.oldest_kept(transaction, uid, _KEPT)
        self.kept_in_all = sum(snapshot.progress.kept.values())
        self.alerts = alerts.matching(transaction, open=True, instance_uid=uid, processes=within)
        kin = {*snapshot.progress.holds, self.instance.parent_id}
        self.kin_in_sight = {each for each in kin if each and narrowing.shows(transaction, each, within)}
        """Of its parent and the ancestors that hold it, the ids of those that the reader may see."""
        first = self.records[0].version if self.records else 0
        self.refusals = [
            each for each in refusals.of_instance(transaction, snapshot) if first <= each.version <= last
        ]
        """Each came after the record of its version."""
        self.task = inbox.of_instance(transaction, uid) if snapshot.progress.listed else None

    def _changes(
        self, transaction: Transaction, snapshot: Snapshot, seen: Sighting, within: Within
    ) -> Changes | None:
        actions = self.next_actions.actions if self.next_actions else []
        offered: set[str] = {each.command for each in actions} or {*COMMANDS}
        outdated = seen.outdated(transaction, snapshot, offered, self.sighting.branches).keys()
        if not outdated:
            return None
        own, of_branches = (
            max(snapshot.version - seen, 0),
            max(self.sighting.branches.moves - seen.branches.moves, 0),
        )
        records = audit.latest(transaction, snapshot.uid, snapshot.version, min(own, _CHANGES)) if own else []
        records += (
            changes.latest_moves(transaction, snapshot.uid, min(of_branches, _CHANGES)) if of_branches else []
        )
        return Changes(
            sorted((each for each in records if narrowing.covers(within, each.process)), key=attrgetter("at")),
            len(records) == own + of_branches,
            sorted(offered - outdated),
            self.sighting.branches.staying > seen.branches.staying,
        )


def latest_records(transaction: Transaction, uid: int, last: int, most: int) -> list[AuditRecord]:
    """Oldest first. One that gave a result by hand has that result, which format 0001 left to its checkpoint."""
    records = audit.latest(transaction, uid, last, most)
    for detail in (record.detail for record in records):
        if (
            detail.get("by_hand")
            and not detail.keys() & {"result", "erased"}
            and detail["checkpoint"]["kind"] == "run"
        ):
            detail["result"] = checkpoints.result(transaction, uid, detail["checkpoint"]["visit"])
    return records

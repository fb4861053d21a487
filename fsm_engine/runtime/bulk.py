"""One command for many instances."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fsm_engine.errors import FsmError, InvalidInput, InvalidTransition, VersionConflict
from fsm_engine.machine.branches.tree import IN_ERROR
from fsm_engine.machine.commands.cancel import added_up, is_in_doubt
from fsm_engine.machine.commands.erase import names_kept
from fsm_engine.machine.concerns import concerns
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL, UNDO_FAILED
from fsm_engine.machine.staleness import BranchMarks
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Erase, Resume, Revise
from fsm_engine.models import ABOUT_THE_PAST, AlertKind, BulkResult, FinishedStep
from fsm_engine.runtime import revising
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.follow_up import carry_on
from fsm_engine.runtime.invariants import forced_past
from fsm_engine.runtime.maintenance import erasing
from fsm_engine.runtime.sighting import Sighting, marks_of
from fsm_engine.runtime.sparing import SparingUnit
from fsm_engine.runtime.where import Where
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import instance_pages, instance_search
from fsm_engine.store.reads.search import Filter
from fsm_engine.store.writes import contexts, receipts

_BATCH = 200


class _Way(NamedTuple):
    """How one kind of command is carried out."""

    decide: Callable[..., Decision] = lambda unit, snapshot, trigger, locks: unit.decide(snapshot, trigger)
    before_locking: Callable[[Transaction], None] = lambda transaction: None
    already: str = ""
    """What an instance is already, if the command changes nothing. Its status says that, unless this does."""


_USUAL_WAY = _Way()
_WAYS: Mapping[type[BaseTrigger], _Way] = {
    Revise: _Way(revising.decide_on_tree),
    Erase: _Way(erasing.decide_on_tree, erasing.take_turn, "erased"),
}


@dataclass
class _Batch:
    last_uid: int
    next_slot: float
    decisions: list[Decision] = field(default_factory=list)
    skipped: dict[int, tuple[str, str]] = field(default_factory=dict)
    """By uid: its id, and why."""


@dataclass(frozen=True)
class Previewed:
    """What a person has seen and confirmed. The command reaches no other instance, and none that has changed."""

    seen: Mapping[int, Sighting]
    """By uid."""
    revisions: Mapping[str, int]
    """By process, the one that a change of revision was said to lead to."""
    receipt: str | None
    """The key under which each instance's fate is noted."""


@dataclass
class Bulk:
    catalog: Catalog
    filter: Filter
    where: Where | None
    trigger: BaseTrigger
    dry_run: bool
    gap: float
    """The time, in microseconds, between the first attempts of the instances that it resumes."""
    previewed: Previewed | None

    @property
    def _way(self) -> _Way:
        return _WAYS.get(type(self.trigger), _USUAL_WAY)

    def run(self, limit: int | None, progress: Callable[[int], object] | None) -> BulkResult:
        database, batch = self.catalog.database, _Batch(0, 0)
        changed = undoing = in_doubt = 0
        skipped, undoes, stays = dict[str, str](), list[FinishedStep](), list[FinishedStep]()
        parents, kept, overridden = set[int](), Counter[str](), Counter[str]()
        while size := _BATCH if limit is None else min(_BATCH, limit - changed - len(skipped)):
            previous, moved_on = batch, {}
            work = partial(self._next_batch, previous=previous, size=size)
            if self.dry_run:
                with database.read() as transaction:
                    batch = work(transaction)
            else:
                batch = database.retry_until_done(work, by_key=False)
                moved_on = carry_on(self.catalog, batch.decisions, self.trigger.actor)
            if batch.last_uid == previous.last_uid:
                break
            changed += len(batch.decisions)
            skipped.update(batch.skipped.values())
            kept.update(name for each in batch.decisions if each.erases for name in names_kept(each))
            if isinstance(self.trigger, Revise):
                records = (record for each in batch.decisions for record in each.records)
                overridden.update(name for record in records for name in forced_past(record))
            if isinstance(self.trigger, Cancel):
                parents.update(each.before.uid for each in batch.decisions if each.before.progress.join)
                # A parent's lists have its branches' steps in them already.
                tops = [each for each in batch.decisions if parents.isdisjoint(_ancestors(each.before))]
                undoes = added_up([*undoes, *(each for decision in tops for each in decision.to_undo)])
                stays = added_up([*stays, *(each for decision in tops for each in decision.stays)])
                afterwards = (moved_on.get(each.after.uid, each.after) for each in batch.decisions)
                undoing += sum(each.phase not in FINAL for each in afterwards)
                in_doubt += sum(is_in_doubt(each.before) for each in batch.decisions)
            if progress:
                progress(changed + len(skipped))
        return BulkResult(
            matched=changed + len(skipped),
            changed=changed,
            skipped=skipped,
            undoes=undoes,
            stays=stays,
            undoing=undoing,
            in_doubt=in_doubt,
            kept=dict(sorted(kept.items())),
            invariants=dict(sorted(overridden.items())),
        )

    def _next_batch(self, transaction: Transaction, previous: _Batch, size: int) -> _Batch:
        batch = _Batch(previous.last_uid, max(previous.next_slot, transaction.now))
        if not (uids := self._candidates(transaction, previous.last_uid, _BATCH if self.where else size)):
            return batch
        if not self.dry_run:
            self._way.before_locking(transaction)
        matching = instance_pages.still_matching(transaction, self.filter, uids, locks=not self.dry_run)
        unit = SparingUnit(self.catalog, transaction, "none" if self.dry_run else "wait")
        page = contexts.fill_first(transaction, matching)
        # The last candidate may match no more.
        batch.last_uid = uids[-1] if len(page) == len(matching) else page[-1].uid
        if self.where:
            page = _narrowed(unit, self.where, page, batch, size)
        unit.expect(page)
        marks = marks_of(transaction, page if self.previewed else ())
        for snapshot in page:
            try:
                self._require_as_previewed(transaction, snapshot, marks[snapshot.uid])
                decision = self._decide(unit, snapshot, batch)
            except FsmError as refusal:
                batch.skipped[snapshot.uid] = snapshot.id, str(refusal)
            else:
                batch.decisions.append(decision)
                batch.next_slot += self.gap * _attempts_to_come(decision.after)
        if self.previewed:
            gone = (
                {uid for uid in uids if uid <= batch.last_uid} - {each.uid for each in page} - batch.skipped.keys()
            )
            why = "it no longer matches the filters"
            batch.skipped |= {uid: (id, why) for uid, id, _ in instance_pages.names(transaction, gone)}
        if not self.dry_run:
            # First, so that an erasure finds its own receipt, whose filters may be among the values.
            if self.previewed and self.previewed.receipt:
                refusals: dict[int, str | None] = {uid: why for uid, (_, why) in batch.skipped.items()}
                refusals |= dict.fromkeys(each.after.uid for each in batch.decisions)
                receipts.add_items(transaction, self.previewed.receipt, refusals)
            apply(transaction, batch.decisions)
        return batch

    def _decide(self, unit: SparingUnit, snapshot: Snapshot, batch: _Batch) -> Decision:
        trigger = self.trigger
        if self.gap and isinstance(trigger, Resume):
            trigger = replace(trigger, not_before=round(batch.next_slot), gap=self.gap)
        self._require_still_stuck(unit.transaction, snapshot)
        decision = self._way.decide(unit, snapshot, trigger, locks=not self.dry_run)
        if not decision.has_recorded(trigger.name):
            status = "being cancelled" if snapshot.phase is UNDO_FAILED else snapshot.phase
            raise InvalidTransition(f"it is already {self._way.already or status}")
        return decision

    def _require_as_previewed(self, transaction: Transaction, snapshot: Snapshot, marks: BranchMarks) -> None:
        if self.previewed:
            seen = self.previewed.seen[snapshot.uid]
            for cause in seen.outdated(transaction, snapshot, [self.trigger.name], marks).values():
                raise VersionConflict(f"it has changed since the preview ({cause})")

    def _candidates(self, transaction: Transaction, after: int, size: int) -> list[int]:
        chosen: list[int] | None = self.filter.get("uids")
        if chosen is None:
            return instance_search.uids_after(transaction, self.filter, (after,), size)
        first = bisect_right(chosen, after)
        return chosen[first : first + size]

    def _require_still_stuck(self, transaction: Transaction, snapshot: Snapshot) -> None:
        """An alert stays open until the watchdog's next pass, though its instance may be well again."""
        kind = self.filter.get("alert")
        if kind not in (None, *ABOUT_THE_PAST):
            table = self.catalog.table_of(transaction, snapshot)
            due = [each.due for each in concerns(table, snapshot) if each.kind == kind]
            # In a surge, the alert of an error opens before it is due.
            if not due or (min(due) > transaction.now and kind != AlertKind.ERROR):
                raise InvalidTransition("it has recovered since its alert was opened")


def _narrowed(unit: SparingUnit, where: Where, page: list[Snapshot], batch: _Batch, most: int) -> list[Snapshot]:
    """One that `where` fails on is skipped, since those before it have been dealt with already."""
    found = []
    for snapshot in page:
        try:
            found += [snapshot] if where.holds_for(unit, snapshot) else []
        except InvalidInput as error:
            batch.skipped[snapshot.uid] = snapshot.id, str(error)
        if len(found) + len(batch.skipped) == most:
            batch.last_uid = snapshot.uid
            break
    return found


def _ancestors(instance: Snapshot) -> Sequence[int]:
    return instance.link.ancestors if instance.link and instance.root_uid else ()


def _attempts_to_come(resumed: Snapshot) -> int:
    join = resumed.progress.join
    return join.count(*IN_ERROR) if join and join.retry else int(resumed.ready_at is not None)

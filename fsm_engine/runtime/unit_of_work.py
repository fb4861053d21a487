"""Deciding on stored instances: fetching their mail, and answering what the rules ask."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from fsm_engine.errors import InvalidInput, InvalidTransition, NotFound, StorageError
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.branches.messages import is_being_cancelled
from fsm_engine.machine.branches.tree import LIVE, UNFINISHED, BranchMessage, BranchRow, BranchStatus
from fsm_engine.machine.decide import decide
from fsm_engine.machine.events.fire_and_send import Busy, NotTaken
from fsm_engine.machine.instance import Decision, Event, OwedUndo, Snapshot
from fsm_engine.machine.reader import Known, NotLoaded, Question, Routing, Stored
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Fire, Send
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import branch_messages, branches, inbox, instances, revisions, undos
from fsm_engine.values import Value

_LETTERS_AT_ONCE = 1_000
_BRANCHES_AT_ONCE = 200


class UnitOfWork(Stored):
    """For one transaction, which has locked every instance that it decides on, and decides on each once."""

    def __init__(self, catalog: Catalog, transaction: Transaction) -> None:
        self.catalog = catalog
        self.transaction = transaction
        self._answers: dict[Question, Any] = {}
        self._mail: dict[int, tuple[list[BranchMessage], bool]] = {}
        self._taken: set[tuple[int, int]] = set()

    def expect(self, snapshots: Sequence[Snapshot], *, have_mail: bool = False) -> None:
        """These were just locked. Their mail is read in one go, and what was read before may be out of date."""
        self._answers.clear()
        if uids := [each.uid for each in snapshots if have_mail or _may_have_mail(each)]:
            mail = branch_messages.addressed_to(self.transaction, uids, _LETTERS_AT_ONCE)
            has_more = sum(map(len, mail.values())) == _LETTERS_AT_ONCE
            self._mail |= {uid: (each, has_more) for uid, each in mail.items()}

    def decide(self, snapshot: Snapshot, trigger: BaseTrigger) -> Decision:
        if snapshot.uid not in self._mail and _may_have_mail(snapshot):
            self.expect([snapshot])
        mail, has_more = self._mail.get(snapshot.uid, ((), False))
        if snapshot.damage and not is_being_cancelled(snapshot, trigger, mail):
            raise StorageError(f"{snapshot.id!r} can only be cancelled: {snapshot.damage}")
        table = self.catalog.table_of(self.transaction, snapshot)
        known = Known(self._answers, mail, has_more, self._taken)
        while True:
            try:
                decision = decide(table, snapshot, trigger, self.transaction.now, known)
            except NotLoaded as need:
                name, *about = need.question
                self._answers[need.question] = getattr(self, name)(*about)
                continue
            if decision.events_gone or decision.others:
                self._taken.update(key for each in decision.with_others() for key in each.events_taken())
            return decision

    def performer(self, snapshot: Snapshot) -> Snapshot:
        """Whose context the attempt in flight sees: for a branch's undo, that of the branch."""
        work = snapshot.progress.work
        if not (work and work.borrowed):
            return snapshot
        [origin] = instances.by_uids(self.transaction, [work.borrowed.uid])
        origin.inherited = inherited.inherited(origin.kin.frames if origin.kin else (), self.frame)
        return origin

    def values(self, uid: int) -> dict[str, Any]:
        return instances.values_of(self.transaction, uid)

    def frame(self, uid: int, digest: str) -> Value:
        return self.catalog.frames.read(self.transaction, uid, digest)

    def kept(self, uid: int) -> list[Event]:
        return inbox.kept(self.transaction, uid)

    def newest_undo(self, uid: int, only_urgent: bool) -> OwedUndo:
        if owed := undos.newest(self.transaction, uid, only_urgent):
            return owed
        raise StorageError("an undo that is owed is not stored")

    def undo_states(self, uid: int) -> list[str]:
        return undos.own_states(self.transaction, uid)

    def origin(self, uid: int) -> tuple[str, Table]:
        [branch] = instances.bare_by_uids(self.transaction, [uid])
        return branch.id, self.catalog.table_of(self.transaction, branch)

    def callee(self, process: str) -> Table | str:
        try:
            return self.catalog.current(self.transaction, process)
        except (NotFound, StorageError) as error:
            return str(error)

    def revisions(self, process: str) -> list[Table]:
        tables = []
        for revision in range(revisions.newest(self.transaction, process) or 0, 0, -1):
            with suppress(StorageError):
                tables.append(self.catalog.table(self.transaction, process, revision))
        return tables

    def members(
        self, uid: int, visit: int, standings: tuple[BranchStatus, ...], after: int, most: int
    ) -> list[BranchRow]:
        return branches.members(self.transaction, uid, visit, standings, after, most)

    def members_at(self, uid: int, visit: int, positions: tuple[int, ...]) -> list[BranchRow]:
        return branches.members_at(self.transaction, uid, visit, positions)

    def outputs(self, uid: int, visit: int, just_counted: tuple[int, ...]) -> dict[int, Value]:
        return branches.outputs(self.transaction, uid, visit, just_counted)

    def offer(self, uid: int, visit: int, trigger: Fire | Send) -> Routing:
        fire = Fire(trigger.event, trigger.data, None, actor=trigger.actor, note=trigger.note)
        routing, allowed, misfit = Routing(), dict[str, None](), None
        # A failed branch may be resumed at this moment, and must then see an event that is kept.
        for branch in self._lock_branches(uid, visit, UNFINISHED if isinstance(trigger, Send) else (LIVE,)):
            try:
                decision = self.decide(branch, fire)
            except NotTaken as refusal:
                allowed |= dict.fromkeys(refusal.allowed)
                routing.guards = routing.guards or refusal.guards
                if isinstance(refusal, Busy):
                    routing.is_busy, routing.awaited = True, routing.awaited or refusal.awaited
            except InvalidInput as error:
                misfit = misfit or error
            except (InvalidTransition, StorageError):
                continue
            else:
                routing.decisions.append(decision)
                if decision.has_taken_event:
                    return routing
        if misfit and not (routing.is_busy or routing.guards):
            raise misfit
        routing.allowed = list(allowed)
        return routing

    def _lock_branches(self, uid: int, visit: int, standings: tuple[BranchStatus, ...]) -> Iterator[Snapshot]:
        after = -1
        while page := self.members(uid, visit, standings, after, _BRANCHES_AT_ONCE):
            locked = {each.uid: each for each in instances.lock(self.transaction, [each.uid for each in page])}
            self.expect(list(locked.values()))
            yield from (locked[member.uid] for member in page)
            after = page[-1].position


def _may_have_mail(snapshot: Snapshot) -> bool:
    return bool(snapshot.version and (snapshot.root_uid or snapshot.progress.fan))

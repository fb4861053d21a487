"""Offering an event to an instance's branches, in order, until one takes it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fsm_engine.errors import FsmError, InvalidInput, InvalidTransition, StorageError
from fsm_engine.machine.branches.tree import LIVE, UNFINISHED, BranchRow, Search
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events.fire_and_send import Busy, NotTaken
from fsm_engine.machine.events.refusals import Refused
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.reader import Routing
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.store.branches import branch_addresses
from fsm_engine.store.writes import contexts, instances

if TYPE_CHECKING:
    from fsm_engine.runtime.unit_of_work import UnitOfWork

_BRANCHES_AT_ONCE = 200

Answer = Decision | FsmError


class Router:
    """For one event and one join. A `Search` spares it most branches, and changes nothing of what comes out."""

    def __init__(
        self, unit: "UnitOfWork", uid: int, visit: int, trigger: Fire | Send, only_cancelled: bool
    ) -> None:
        self._unit, self._join, self._only_cancelled = unit, (uid, visit), only_cancelled
        self._is_sent = isinstance(trigger, Send)
        self._fire = (
            replace(trigger, key=None)
            if isinstance(trigger, Fire)
            else Fire(trigger.event, trigger.data, None, None, actor=trigger.actor, note=trigger.note)
        )
        # A failed branch may be resumed at this moment, and must then see an event that is kept.
        self._statuses = UNFINISHED if self._is_sent else (LIVE,)
        self._answers: dict[int, Answer] = {}
        """By position. No branch is decided on twice."""
        self._has_pending_cancel = False

    def route(self, search: Search | None) -> Routing:
        if not (search and self._is_settled_by(search)):
            self._ask(self._all())
        return self._outcome()

    def _is_settled_by(self, search: Search) -> bool:
        if self._ask(self._addressed(search)):
            return True
        if search.may_clash:
            return False
        # The others would all refuse it. Their reasons matter only if the caller is refused too.
        if self._is_sent and not any(isinstance(each, InvalidInput) for each in self._answers.values()):
            return True
        sample = branch_addresses.sample(
            self._unit.transaction, *self._join, self._statuses, search, self._answers
        )
        self._ask(self._at(sorted(sample)))
        # A damaged branch does not speak for those like it.
        return not any(isinstance(self._answers.get(position), StorageError) for position in sample)

    def _all(self) -> Iterator[list[BranchRow]]:
        after = -1
        while page := self._unit.branch_rows(*self._join, self._statuses, after, _BRANCHES_AT_ONCE):
            yield page
            after = page[-1].position

    def _addressed(self, search: Search) -> Iterator[list[BranchRow]]:
        after, about = -1, (self._unit.transaction, *self._join, self._statuses, search)
        while positions := branch_addresses.positions_at(*about, after, _BRANCHES_AT_ONCE):
            yield from self._at(positions)
            after = positions[-1]

    def _at(self, positions: Sequence[int]) -> Iterator[list[BranchRow]]:
        for first in range(0, len(positions), _BRANCHES_AT_ONCE):
            rows = self._unit.branch_rows_at(*self._join, positions[first : first + _BRANCHES_AT_ONCE])
            yield sorted(rows, key=lambda row: row.position)

    def _ask(self, pages: Iterable[list[BranchRow]]) -> bool:
        """Whether one took it."""
        # Of refusals that are alike only the first counts, and each holds its branch's values in memory.
        firsts: dict[object, FsmError] = {}
        for page in pages:
            for row, branch in self._locked([row for row in page if row.position not in self._answers]):
                if self._only_cancelled and branch.progress.cancel is None:
                    continue
                self._has_pending_cancel |= isinstance(branch.progress.cancel, Pending)
                try:
                    decision = self._answers[row.position] = self._unit.decide(branch, self._fire)
                except (InvalidInput, InvalidTransition, StorageError) as refusal:
                    self._answers[row.position] = firsts.setdefault(_gist(refusal), refusal)
                else:
                    if decision.has_taken_event:
                        return True
        return False

    def _locked(self, rows: list[BranchRow]) -> Iterator[tuple[BranchRow, Snapshot]]:
        transaction = self._unit.transaction
        locked = {each.uid: each for each in instances.lock_bare(transaction, [row.uid for row in rows])}
        self._unit.expect(list(locked.values()))
        # Popped, so that nothing keeps a branch's values once it has been asked.
        return zip(rows, contexts.filled_in_turn(transaction, (locked.pop(row.uid) for row in rows)), strict=True)

    def _outcome(self) -> Routing:
        routing, allowed, misfit = Routing(has_pending_cancel=self._has_pending_cancel), dict[str, None](), None
        for _, answer in sorted(self._answers.items()):
            if isinstance(answer, Decision):
                routing.decisions.append(answer)
                if answer.has_taken_event:
                    return routing
            elif isinstance(answer, NotTaken):
                routing.has_pending_cancel |= self._only_cancelled
                allowed |= dict.fromkeys(answer.allowed)
                routing.guards = routing.guards or answer.guards
                if isinstance(answer, Busy):
                    routing.is_busy, routing.awaited = True, routing.awaited or answer.awaited
            elif isinstance(answer, Refused):
                # A row that refuses has let the actor through its task, so it is the one that was meant.
                if routing.refusal is None or (type(answer) is Refused and type(routing.refusal) is not Refused):
                    routing.refusal = answer
            elif isinstance(answer, InvalidInput):
                misfit = misfit or answer
        if misfit and not (routing.is_busy or routing.guards):
            raise misfit
        routing.allowed = list(allowed)
        return routing


def _gist(refusal: FsmError) -> object:
    if not isinstance(refusal, NotTaken):
        return type(refusal)
    return (
        tuple(refusal.allowed),
        tuple(refusal.guards),
        isinstance(refusal, Busy) and bool(refusal.awaited),
        type(refusal),
    )

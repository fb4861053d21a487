"""Claiming for an external worker: a round like any other, whose calls are handed out and not made."""

import hashlib
import secrets
import threading
from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import Any, Literal

from cachetools import LRUCache

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.needs import Need
from fsm_engine.machine.steps.pools import PoolState
from fsm_engine.machine.table import qualified
from fsm_engine.machine.triggers import Slot
from fsm_engine.models import Result
from fsm_engine.runtime.apply import flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import tokens
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.support.forks import ForkAware
from fsm_engine.worker.external.processes import ExternalProcesses
from fsm_engine.worker.report import report
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.claimer import Claimer
from fsm_engine.worker.rounds.decider import Decider, in_pool
from fsm_engine.worker.rounds.lane_server import Rotation
from fsm_engine.worker.rounds.round import Round
from fsm_engine.worker.rounds.writer import Writer

# A timer may lead to a branch, and that to a step in a pool. Or a busy worker may have that pool's lock.
_MOST_ROUNDS = 4
_MOST_KINDS_OF_WORKER = 1_000


class WorkItem(Result):
    """One call for an external worker to make."""

    token: str
    """A secret. It goes with each report on this call."""
    process: str
    step: str
    kind: Literal["run", "lookup", "undo"]
    expires_at: datetime
    """The end of its lease, which a heartbeat puts off, or of its timeout if that comes first."""
    args: dict[str, Any]
    idempotency_key: str
    attempt: int
    instance_id: str
    progress: Any
    result: Any = None
    """Only for an undo: what the step returned, or null if that is not known."""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Claims(ForkAware):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._processes = ExternalProcesses(catalog)
        self._rotations = LRUCache[frozenset[str], Rotation](_MOST_KINDS_OF_WORKER)
        """By the steps that are asked for, so that the turns of one kind of worker starve no other's."""
        self._set_aside = Decider(catalog, "", 0, None).set_aside
        self._writer = Writer(announces=True)
        self.after_fork_in_child()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._one_at_a_time = threading.Lock()

    def claim(self, steps: frozenset[str], limit: int, lease: Micros, actor: str) -> list[WorkItem]:
        """Each of `steps` is a name, or "process/step". It writes only if something is due."""
        for _ in range(_MOST_ROUNDS):
            with self._one_at_a_time:
                set_aside = list(self._set_aside)
            with self._catalog.database.read() as transaction:
                self._processes.refresh(transaction)
                abilities, agenda = self._abilities(steps), Agenda()
                agenda.look(transaction, abilities._replace(set_aside=set_aside))
                if agenda.has_nothing_due(transaction.now):
                    break
            with self._one_at_a_time:
                rotation = self._rotations.setdefault(steps, Rotation())
                work = partial(self._round, abilities, rotation, limit, lease, actor)
                items, decisions = self._catalog.database.retry_until_done(work)
            report(flattened(decisions))
            if items:
                return items
        return []

    def _abilities(self, steps: Collection[str]) -> Abilities:
        processes = self._processes.names
        bare = [each for each in steps if "/" not in each]
        names = {*steps, *(qualified(process, step) for process in processes for step in bare)}
        unreadable = self._catalog.abilities().unreadable
        return Abilities(names, unreadable, external=names, minds_all=False, minds=processes)

    def _round(
        self,
        abilities: Abilities,
        rotation: Rotation,
        limit: int,
        lease: Micros,
        actor: str,
        transaction: Transaction,
    ) -> tuple[list[WorkItem], list[Decision]]:
        round = Round((), (), limit, takes_timers=True, checks_running=False, agenda=Agenda())
        round.now, round.most_attempts = transaction.now, limit
        decider = _HandingOut(self._catalog, actor, lease, abilities.external)
        decider.set_aside = self._set_aside
        Claimer(decider, lambda: abilities, rotation).claim(
            UnitOfWork(self._catalog, transaction, "unless busy"), round
        )
        self._writer.write(transaction, round, decider)
        tokens.add(transaction, decider.tokens)
        return decider.items, round.decisions


class _HandingOut(Decider):
    def __init__(self, catalog: Catalog, actor: str, lease: Micros, steps: Collection[str]) -> None:
        super().__init__(catalog, actor, lease, None)
        self._steps = steps
        self._secret = ""
        self.items: list[WorkItem] = []
        self.tokens: list[tokens.Token] = []

    def slot(self, round: Round, snapshot: Snapshot, pool: PoolState | None = None) -> Slot | None:
        if round.room <= 0:
            return None
        self._secret = secrets.token_hex(24)
        slot = Slot(digest_of(self._secret), round.now + self._lease, self._meets, is_external=True)
        return in_pool(slot, pool, snapshot) if pool else slot

    def _meets(self, need: Need) -> bool:
        return need.is_external and need.step in self._steps

    def add(self, unit: UnitOfWork, round: Round, decision: Decision, streak: int) -> None:
        round.decisions.append(decision)
        if (call := decision.call) is None:
            return
        after, work, is_lookup = decision.after, call.work, call.step is None
        assert after.lease is not None and after.due_at is not None
        round.free_slots -= 1
        until = round.now + self._lease
        self.tokens.append(tokens.Token(after.lease, after.uid, self.actor, int(is_lookup), self._lease, until))
        item = WorkItem(
            token=self._secret,
            process=call.process,
            step=call.step or call.lookup or "",
            kind="lookup" if is_lookup else work.kind,
            expires_at=to_datetime(after.due_at),
            args=call.args,
            idempotency_key=work.key,
            attempt=work.attempt,
            instance_id=work.origin.id if work.origin else after.id,
            progress=call.progress,
            **({"result": call.undone_result} if work.kind == "undo" else {}),
        )
        self.items.append(item)

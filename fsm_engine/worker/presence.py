"""The revisions, schedules and pool limits that are in force follow the live workers.

Each worker says what its code declares, and counts for one lease from then. Of each process, the highest revision
among them is in force, with its schedules. Each pool takes the strictest limits. What no live worker declares
stays as it is.
"""

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fsm_engine.clock import SECOND, Micros, to_micros
from fsm_engine.errors import StorageError
from fsm_engine.machine.events import ticks
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.machine.table import Table
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import pools, schedules, workers
from fsm_engine.store.queues.workers import Declaration
from fsm_engine.store.writes import revisions
from fsm_engine.support.forks import ForkAware
from fsm_engine.worker.rounds.leases import idle_timeout

_LONGEST_SILENCE = 30 * SECOND


def _declared_by(table: Table) -> Declaration:
    declared = table.definition.pools
    return Declaration(
        {table.process: table.revision}, {name: Allowance.of(each) for name, each in declared.items()}
    )


def _merged(declarations: Iterable[Declaration]) -> Declaration:
    highest, allowances = dict[str, int](), defaultdict[str, list[Allowance]](list)
    for each in declarations:
        highest |= {name: max(number, highest.get(name, 0)) for name, number in each.revisions.items()}
        for name, allowance in each.pools.items():
            allowances[name].append(allowance)
    return Declaration(highest, {name: Allowance.strictest(each) for name, each in allowances.items()})


class Presence(ForkAware):
    """One for all the workers of an engine, so that what it registers replaces what it had."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.after_fork_in_child()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._id = secrets.token_hex(8)
        self._declared: Mapping[str, Table] | None = None
        self._due_at = self._live_until = 0
        self._stays = False
        self.others_leave_at = math.inf
        """By the database's clock: when workers with other code may next stop counting."""

    def seconds_left(self) -> float:
        return (self._due_at - self._own_time()) / SECOND if self._declared is self._catalog.registered else 0

    def sign_on(self) -> None:
        """For a worker that runs until it is stopped."""
        self._stays, self._declared = True, None

    def renew(self, name: str, lease: Micros) -> None:
        """Apart from the rounds, which it would keep waiting for the rows that all workers share."""
        registered, began_at = self._catalog.registered, self._own_time()
        own = _merged(_declared_by(table) for table in registered.values() if table.revision)
        repertoire = self._catalog.repertoire
        own.steps, own.misfits = sorted(repertoire.functions), sorted(repertoire.misfits)
        text = own.text
        with self._catalog.database.write(idle_timeout(lease)) as transaction:
            now = transaction.now
            self._live_until = max(self._live_until, now + lease)
            workers.note(transaction, self._id, name, text, self._live_until, self._stays)
            live = workers.live(transaction)
            if any(self._changes(transaction, live)):
                transaction.take_turn("registrar")
                self._put_in_force(transaction, *self._changes(transaction, workers.live(transaction)))
        self.others_leave_at = min((until for each, until in live.items() if each != text), default=math.inf)
        self._due_at = began_at + int(min(lease // 4, _LONGEST_SILENCE, self.others_leave_at - now))
        self._declared = registered

    def sign_off(self, lease: Micros) -> None:
        """If the engine has another worker, that one signs on again at its next turn."""
        with suppress(StorageError), self._catalog.database.write(idle_timeout(lease)) as transaction:
            workers.note_stopped(transaction, self._id)
        self._declared = None

    def _changes(self, transaction: Transaction, live: Iterable[str]) -> tuple[list[Table], dict[str, Allowance]]:
        wanted = _merged(map(Declaration.read, live))
        in_force, allowances = revisions.in_force(transaction), pools.in_force(transaction, wanted.pools)
        tables = []
        for process, revision in sorted(wanted.revisions.items() - in_force.items()):
            # One that this code cannot read is for its own workers to put in force.
            with suppress(StorageError):
                tables.append(self._catalog.table(transaction, process, revision))
        return tables, dict(wanted.pools.items() - allowances.items())

    @staticmethod
    def _put_in_force(transaction: Transaction, tables: list[Table], allowances: dict[str, Allowance]) -> None:
        for table in tables:
            revisions.put_in_force(transaction, table.process, table.revision)
            first = ticks.first(table.definition, transaction.now)
            schedules.put_in_force(transaction, table.process, table.revision, first)
        pools.put_in_force(transaction, allowances)
        transaction.announce()

    def _own_time(self) -> Micros:
        """For spans only, which need no trip to the database."""
        clock = self._catalog.database.clock
        return to_micros(clock.now()) if clock else time.monotonic_ns() // 1_000

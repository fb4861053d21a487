"""The processes that an engine knows: their stored revisions, and the step functions it was given."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy

from pydantic import ValidationError

from fsm_engine.clock import Micros
from fsm_engine.definition.loading.loader import Findings, Process
from fsm_engine.definition.schema import Definition, canonical, digest
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.limits import Limits
from fsm_engine.machine.events import ticks
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.proof.claims import claims
from fsm_engine.machine.proof.prover import Verdict, prove
from fsm_engine.machine.proof.waits import called_by
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.machine.table import Table, qualified
from fsm_engine.runtime.frames import Frames
from fsm_engine.runtime.proving import proved
from fsm_engine.runtime.repertoire import Repertoire
from fsm_engine.runtime.vacancies import Vacancies
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.callers_transaction import Host, joined
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.queues import pools, schedules
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.store.writes import revisions
from fsm_engine.store.writes.codec import WrittenByNewer
from fsm_engine.support.forks import ForkAware
from fsm_engine.support.text import did_you_mean, listing

log = logging.getLogger("fsm_engine")

is_rehearsal = ContextVar("is_rehearsal", default=False)
"""While `fsm check` imports an application, that upgrades no tables, and what it registers is not stored."""
UNSTORED = 0


class NewerRevision(WrittenByNewer):
    """A definition with keys that this code does not know."""


class Catalog(ForkAware):
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self.backend = backend
        self.database: Database = backend
        """Where its transactions come from: the backend, or a caller's connection."""
        self.limits = limits
        self.repertoire = Repertoire({})
        self.frames = Frames()
        self.registered: Mapping[str, Table] = {}
        """Replaced, never changed, so a worker may read it without the lock."""
        self.vacancies: list[Vacancies] = []
        """Of the engine's workers that are running."""
        self._scheduled: list[str] = []
        self._tables: dict[tuple[str, int], Table] = {}
        self._parameters: dict[tuple[str, int], revisions.Parameters] = {}
        self._verdicts: dict[object, list[Verdict]] = {}
        self._unreadable: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._lock, self.frames, self.vacancies = threading.Lock(), Frames(), []

    @contextmanager
    def through(self, connection: Host | None) -> Iterator["Catalog"]:
        """The same, inside the transaction of `connection` if there is one."""
        if connection is None:
            yield self
        else:
            guest = copy(self)
            # No step may be called before the caller has committed.
            guest.vacancies = []
            with joined(self.backend, connection) as guest.database:
                yield guest

    def register(self, findings: Findings) -> dict[str, int]:
        """Registers nothing unless everything is sound. Returns each process's revision."""
        findings, _ = proved(findings, self.limits)
        findings.raise_errors()
        for warning in findings.problems:
            log.warning("%s", warning)
        with self._lock:
            tables = {each.definition.name: self._stored_table(each) for each in findings.processes}
            self._note_registered({**self.registered, **tables})
            self.repertoire = self.repertoire.with_more(
                {
                    qualified(each.definition.name, name): function
                    for each in findings.processes
                    for name, function in each.functions.items()
                }
            )
        return {name: table.revision for name, table in tables.items()}

    def adopt(self, tables: Mapping[str, Table]) -> None:
        """Stored revisions that need no step function, in the place of all that were registered."""
        with self._lock:
            self._note_registered(tables)

    def _note_registered(self, tables: Mapping[str, Table]) -> None:
        self.registered = tables
        self._scheduled = [
            f"{name}/{key}" for name, each in self.registered.items() for key in ticks.by_key(each.definition)
        ]

    def _stored_table(self, process: Process) -> Table:
        definition = process.definition
        if is_rehearsal.get():
            return Table(definition, UNSTORED, self.limits)
        revision = _store(self.database, process)
        with self.database.read() as transaction:
            # From what is stored, so that every engine runs a revision in just the same way.
            return self.table(transaction, definition.name, revision)

    def functions_of(self, process: str) -> dict[str, StepFunction]:
        functions = self.repertoire.functions
        return {each.name: each for key, each in functions.items() if key == qualified(process, each.name)}

    def abilities(self) -> Abilities:
        has = self.repertoire
        return Abilities(
            has.functions,
            self._unreadable,
            self._scheduled,
            has.misfits,
            processes=has.processes,
            external=has.stand_ins,
        )

    def parameters_of_newer(self, process: str, revision: int) -> revisions.Parameters | None:
        """What the steps of that revision's own code take, if this engine's code is older."""
        return self._parameters[process, revision] if self.registered[process].revision < revision else None

    def pass_over(self, process: str, revision: int) -> None:
        """This engine's workers leave it to others."""
        self._unreadable |= {f"{process}/{revision}"}

    def current(self, transaction: Transaction, process: str) -> Table:
        """The revision that this engine registered, else the one that workers last ran, else the newest."""
        if process in self.registered:
            return self.registered[process]
        revision = revisions.current(transaction, process)
        if revision is None:
            known = revisions.processes(transaction)
            hint = did_you_mean(process, known) or f"; the processes are: {listing(known)}"
            raise NotFound(f"there is no process {process!r}{hint}")
        return self.table(transaction, process, revision)

    def verdicts(self, transaction: Transaction, table: Table) -> list[Verdict]:
        """On its invariants, with the processes that it would call now."""

        def callee(process: str) -> Table | None:
            with suppress(NotFound, StorageError):
                return self.current(transaction, process)
            return None

        key = table, *(called_by(table, callee).values() if table.definition.invariants else ())
        if key not in self._verdicts:
            self._verdicts[key] = [prove(table, claim, callee) for claim in claims(table.definition)]
        return self._verdicts[key]

    def table_of(self, transaction: Transaction, snapshot: Snapshot) -> Table:
        table = self.table(transaction, snapshot.process, snapshot.revision)
        return table.at(snapshot.path) if snapshot.path else table

    def table(self, transaction: Transaction, process: str, revision: int) -> Table:
        if (process, revision) not in self._tables:
            try:
                stored, self._parameters[process, revision] = revisions.read(transaction, process, revision)
                definition = Definition.model_validate(stored)
            except ValueError as error:
                if isinstance(error, ValidationError) and error.errors()[0]["loc"]:
                    self.pass_over(process, revision)
                    raise NewerRevision(f"revision {revision} of {process!r} needs a newer fsm-engine") from error
                raise StorageError(f"revision {revision} of {process!r} is missing or damaged") from error
            self._tables[process, revision] = Table(definition, revision, self.limits)
        return self._tables[process, revision]


def _store(database: Database, process: Process) -> int:
    """It changes nothing that is in force, which follows the workers. It only fills in what has no setting yet."""
    definition = process.definition
    its_digest = digest(definition)
    with database.read() as transaction:
        revision, first_ticks, allowances = _lacking(transaction, definition, its_digest)
    if revision and not (first_ticks or allowances):
        return revision
    with database.write() as transaction:
        transaction.take_turn("registrar")
        revision, first_ticks, allowances = _lacking(transaction, definition, its_digest)
        name = definition.name
        if revision is None:
            parameters = {step: sorted(each.names()) for step, each in process.functions.items()}
            revision = revisions.add(transaction, name, its_digest, canonical(definition), parameters)
        if first_ticks:
            schedules.put_in_force(transaction, name, revision, first_ticks)
        pools.put_in_force(transaction, allowances)
    return revision


def _lacking(
    transaction: Transaction, definition: Definition, its_digest: str
) -> tuple[int | None, dict[str, Micros | None], dict[str, Allowance]]:
    """Its revision if it has one, and its schedules and pools if nothing is in force in their place."""
    revision, is_settled = revisions.find(transaction, definition.name, its_digest)
    first_ticks = ticks.first(definition, transaction.now) if definition.schedule and not is_settled else {}
    known = pools.in_force(transaction, definition.pools)
    allowances = {name: Allowance.of(each) for name, each in definition.pools.items() if name not in known}
    return revision, first_ticks, allowances

"""The processes that an engine knows: their stored revisions, and the step functions it was given."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy

from pydantic import ValidationError

from fsm_engine.definition.loading.loader import Findings, Process
from fsm_engine.definition.schema import Definition, canonical, digest
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.limits import Limits
from fsm_engine.machine.events import ticks
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.machine.table import Table, qualified
from fsm_engine.runtime.frames import Frames
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.callers_transaction import Host, joined
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.writes import pools, revisions, schedules
from fsm_engine.store.writes.claims import Abilities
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
        self.functions: Mapping[str, StepFunction] = {}
        """By qualified name. Replaced, never changed, so a worker may read it without the lock."""
        self.transactional: frozenset[str] = frozenset()
        self.frames = Frames()
        self.registered: dict[str, Table] = {}
        self._tables: dict[tuple[str, int], Table] = {}
        self._unreadable: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._lock, self.frames = threading.Lock(), Frames()

    @contextmanager
    def through(self, connection: Host | None) -> Iterator["Catalog"]:
        """The same, inside the transaction of `connection` if there is one."""
        if connection is None:
            yield self
        else:
            guest = copy(self)
            with joined(self.backend, connection) as guest.database:
                yield guest

    def register(self, findings: Findings) -> dict[str, int]:
        """Registers nothing unless everything is sound. Returns each process's revision."""
        findings.raise_errors()
        for warning in findings.problems:
            log.warning("%s", warning)
        with self._lock:
            return {process.definition.name: self._register(process) for process in findings.processes}

    def _register(self, process: Process) -> int:
        name = process.definition.name
        if is_rehearsal.get():
            revision, self.registered[name] = UNSTORED, Table(process.definition, UNSTORED, self.limits)
        else:
            revision = _store(self.database, process.definition)
            with self.database.read() as transaction:
                # From what is stored, so that every engine runs a revision in just the same way.
                self.registered[name] = self.table(transaction, name, revision)
        added = {qualified(name, step): function for step, function in process.functions.items()}
        self.functions = {**self.functions, **added}
        self.transactional = frozenset(key for key, each in self.functions.items() if each.is_transactional)
        return revision

    def functions_of(self, process: str) -> dict[str, StepFunction]:
        return {each.name: each for key, each in self.functions.items() if key == qualified(process, each.name)}

    def abilities(self) -> Abilities:
        return Abilities(self.functions, self._unreadable)

    def pass_over(self, process: str, revision: int) -> None:
        """This engine's workers leave it to others."""
        self._unreadable |= {f"{process}/{revision}"}

    def current(self, transaction: Transaction, process: str) -> Table:
        """The revision that this engine registered, else the newest that is stored."""
        if process in self.registered:
            return self.registered[process]
        revision = revisions.newest(transaction, process)
        if revision is None:
            known = revisions.processes(transaction)
            hint = did_you_mean(process, known) or f"; the processes are: {listing(known)}"
            raise NotFound(f"there is no process {process!r}{hint}")
        return self.table(transaction, process, revision)

    def table_of(self, transaction: Transaction, snapshot: Snapshot) -> Table:
        table = self.table(transaction, snapshot.process, snapshot.revision)
        return table.at(snapshot.path) if snapshot.path else table

    def table(self, transaction: Transaction, process: str, revision: int) -> Table:
        if (process, revision) not in self._tables:
            try:
                definition = Definition.model_validate(revisions.definition(transaction, process, revision))
            except ValueError as error:
                if isinstance(error, ValidationError) and error.errors()[0]["loc"]:
                    self.pass_over(process, revision)
                    raise NewerRevision(f"revision {revision} of {process!r} needs a newer fsm-engine") from error
                raise StorageError(f"revision {revision} of {process!r} is missing or damaged") from error
            self._tables[process, revision] = Table(definition, revision, self.limits)
        return self._tables[process, revision]


def _store(database: Database, definition: Definition) -> int:
    """Its schedules and pools take the place of those in force, so that going back to older code takes effect."""
    name, fingerprint = definition.name, digest(definition)
    allowances = {pool: Allowance.of(limits) for pool, limits in definition.pools.items()}
    with database.read() as transaction:
        revision, scheduled = revisions.find(transaction, name, fingerprint)
        in_force = pools.declared(transaction, allowances)
    has_its_schedules = scheduled == (revision if definition.schedule else None)
    if revision and has_its_schedules and allowances == {pool: each for pool, (_, each) in in_force.items()}:
        return revision
    for pool, (owner, allowance) in in_force.items():
        if owner != name and allowance != allowances[pool]:
            log.warning("%r and %r share the pool %r, and the limits of %r now hold", owner, name, pool, name)
    with database.write() as transaction:
        transaction.take_turn("registrar")
        revision, scheduled = revisions.find(transaction, name, fingerprint)
        revision = revision or revisions.add(transaction, name, fingerprint, canonical(definition))
        if definition.schedule or scheduled:
            first = {key: ticks.after(each, transaction.now) for key, each in ticks.by_key(definition).items()}
            schedules.put_in_force(transaction, name, revision, first)
        pools.declare(transaction, name, allowances)
    return revision

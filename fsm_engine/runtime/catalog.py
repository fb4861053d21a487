"""The processes that an engine knows: their stored revisions, and the step functions it was given."""

import logging
import threading
from collections.abc import Mapping

from pydantic import ValidationError

from fsm_engine.definition.loader import Findings, Process
from fsm_engine.definition.schema import Definition, canonical, digest
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.limits import Limits
from fsm_engine.machine.attempts import qualified
from fsm_engine.machine.snapshot import Snapshot
from fsm_engine.machine.table import Table
from fsm_engine.runtime.frames import Frames
from fsm_engine.store import revisions
from fsm_engine.store.claims import Abilities
from fsm_engine.store.database import Database, Transaction
from fsm_engine.text import did_you_mean, listing

log = logging.getLogger("fsm_engine")


class NewerRevision(StorageError):
    """During a deploy, newer code may store a definition with keys that this code does not know."""


class Catalog:
    def __init__(self, database: Database, limits: Limits) -> None:
        self.database = database
        self.limits = limits
        self.functions: Mapping[str, StepFunction] = {}
        """By qualified name. Replaced, never changed, so a worker may read it without the lock."""
        self.frames = Frames()
        self._registered: dict[str, Table] = {}
        self._tables: dict[tuple[str, int], Table] = {}
        self._unreadable: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def register(self, findings: Findings) -> dict[str, int]:
        """Registers nothing unless everything is sound. Returns each process's revision."""
        findings.raise_errors()
        for warning in findings.problems:
            log.warning("%s", warning)
        with self._lock:
            return {process.definition.name: self._register(process) for process in findings.processes}

    def _register(self, process: Process) -> int:
        name, fingerprint = process.definition.name, digest(process.definition)
        with self.database.read() as transaction:
            revision = revisions.find(transaction, name, fingerprint)
        if revision is None:
            with self.database.write() as transaction:
                revision = revisions.find_or_add(transaction, name, fingerprint, canonical(process.definition))
        with self.database.read() as transaction:
            # From what is stored, so that every engine runs a revision in just the same way.
            self._registered[name] = self.table(transaction, name, revision)
        added = {qualified(name, step): function for step, function in process.functions.items()}
        self.functions = {**self.functions, **added}
        return revision

    def functions_of(self, process: str) -> dict[str, StepFunction]:
        return {each.name: each for key, each in self.functions.items() if key == qualified(process, each.name)}

    def abilities(self) -> Abilities:
        return Abilities(self.functions, self._unreadable)

    def current(self, transaction: Transaction, process: str) -> Table:
        """The revision that this engine registered, else the newest that is stored."""
        if process in self._registered:
            return self._registered[process]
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
                    self._unreadable |= {f"{process}/{revision}"}
                    raise NewerRevision(f"revision {revision} of {process!r} needs a newer fsm-engine") from error
                raise StorageError(f"revision {revision} of {process!r} is missing or damaged") from error
            self._tables[process, revision] = Table(definition, revision, self.limits)
        return self._tables[process, revision]

"""Answering what the rules ask, from the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.branches.tree import BranchRow, BranchStatus
from fsm_engine.machine.decision import Debt
from fsm_engine.machine.instance import Event, Snapshot
from fsm_engine.machine.reader import Provenance, Reader
from fsm_engine.machine.steps.attempts import GivenUp
from fsm_engine.machine.table import Table
from fsm_engine.models import FinishedStep
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import finished_steps
from fsm_engine.store.writes import branches, checkpoints, debts, given_up, inbox, instances, revisions
from fsm_engine.store.writes.codec import UNREADABLE
from fsm_engine.values import Value

Answer = TypeVar("Answer")


class StoreReader(Reader):
    """For one transaction. Stored text that cannot be read raises StorageError."""

    def __init__(self, catalog: Catalog, transaction: Transaction) -> None:
        self.catalog = catalog
        self.transaction = transaction
        self._answers: dict[tuple[Any, ...], Any] = {}

    def _read(self, read: Callable[..., Answer], *about: Any) -> Answer:
        try:
            return read(self.transaction, *about)
        except UNREADABLE as error:
            raise StorageError(f"what is stored of it cannot be read: {error}") from error

    def _read_once(self, read: Callable[..., Answer], *about: Any) -> Answer:
        """For what many branches of one batch ask, or one decision asks many times."""
        if (key := (read, *about)) not in self._answers:
            self._answers[key] = self._read(read, *about)
        return cast(Answer, self._answers[key])

    def values(self, uid: int) -> dict[str, Any]:
        return self._read(instances.values_of, uid)

    def frame(self, uid: int, digest: str) -> Value:
        return self._read(self.catalog.frames.read, uid, digest)

    def kept(self, uid: int) -> list[Event]:
        return self._read_once(inbox.kept, uid)

    def arguments(self, uid: int, visit: int) -> dict[str, Value]:
        return self._read(checkpoints.arguments, uid, visit)

    def result(self, uid: int, visit: int) -> Value:
        return self._read(checkpoints.result, uid, visit)

    def provenance(self, uid: int, visit_or_state: int | str) -> Provenance | None:
        return self._read(checkpoints.provenance, uid, visit_or_state)

    def finished_steps(self, uid: int) -> list[tuple[FinishedStep, bool | None]]:
        return self._read_once(finished_steps.of_tree, uid)

    def newest_debt(self, uid: int, only_urgent: bool) -> Debt:
        if debt := self._read(debts.newest, uid, only_urgent):
            return debt
        raise StorageError("an undo that is owed is not stored")

    def debt(self, origin: int, visit: int) -> Debt | None:
        return self._read(debts.of_visit, origin, visit)

    def doubtful_debts(self, holders: Sequence[int]) -> dict[int, list[Debt]]:
        return self._read(debts.doubtful, holders)

    def debts(self, uid: int) -> list[Debt]:
        return self._read(debts.unpaid, uid)

    def given_up(self, uid: int) -> list[GivenUp]:
        return self._read(given_up.of_instance, uid)

    def overdue(self, holders: Sequence[int]) -> list[GivenUp]:
        return self._read_once(given_up.overdue, tuple(holders))

    def relative(self, uid: int) -> tuple[Snapshot, Table]:
        [snapshot] = self._read_once(instances.bare_by_uids, (uid,))
        return snapshot, self.catalog.table_of(self.transaction, snapshot)

    def callee(self, process: str) -> Table | str:
        try:
            return self._read_once(self.catalog.current, process)
        except (NotFound, StorageError) as error:
            return str(error)

    def revisions(self, process: str) -> list[Table]:
        tables = []
        for revision in range(self._read_once(revisions.newest, process) or 0, 0, -1):
            with suppress(StorageError):
                tables.append(self.catalog.table(self.transaction, process, revision))
        return tables

    def branch_rows(
        self, uid: int, visit: int, statuses: tuple[BranchStatus, ...], after: int, most: int
    ) -> list[BranchRow]:
        return self._read(branches.branch_rows, uid, visit, statuses, after, most)

    def branch_rows_at(self, uid: int, visit: int, positions: tuple[int, ...]) -> list[BranchRow]:
        return self._read(branches.branch_rows_at, uid, visit, positions)

    def outputs(self, uid: int, visit: int, just_counted: tuple[int, ...]) -> dict[int, Value]:
        return self._read(branches.outputs, uid, visit, just_counted)

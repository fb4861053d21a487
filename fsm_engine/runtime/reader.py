"""Answering what the rules ask, from the store."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.reader import Early
from fsm_engine.machine.table import Table
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.branches import branches
from fsm_engine.store.db.database import Lock, Transaction
from fsm_engine.store.events import early_events, identifiers, mailbox
from fsm_engine.store.queues import tokens
from fsm_engine.store.reads import finished_steps
from fsm_engine.store.writes import checkpoints, debts, given_up, instances, progress, revisions
from fsm_engine.store.writes.codec import UNREADABLE
from fsm_engine.values import Value

About = ParamSpec("About")
Answer = TypeVar("Answer")


def _asks(
    read: Callable[Concatenate[Transaction, About], Answer], *, once: bool = False
) -> Callable[Concatenate["StoreReader", About], Answer]:
    """`once` is for what many branches of one batch ask, or one decision asks many times."""

    def method(reader: "StoreReader", /, *about: About.args, **named: About.kwargs) -> Answer:
        if once and (read, about) in reader.answers:
            return cast(Answer, reader.answers[read, about])
        try:
            answer = read(reader.transaction, *about, **named)
        except UNREADABLE as error:
            raise StorageError(f"what is stored of it cannot be read: {error}") from error
        if once:
            reader.answers[read, about] = answer
        return answer

    return method


class StoreReader:
    """A `Reader` for one transaction. Stored text that cannot be read raises StorageError."""

    def __init__(self, catalog: Catalog, transaction: Transaction, locks: Lock = "wait") -> None:
        """`locks` is how it locks the value of an identifier."""
        self.catalog = catalog
        self.locks = locks
        self.transaction = transaction
        self.answers: dict[object, Any] = {}

    values = _asks(instances.values_of)
    kept = _asks(mailbox.kept, once=True)
    kept_if_small = _asks(mailbox.kept_if_small, once=True)
    event_data = _asks(mailbox.data_of)
    has_event_key = _asks(mailbox.has_key)
    arguments = _asks(checkpoints.arguments)
    result = _asks(checkpoints.result)
    saved_progress = _asks(progress.read)
    heard_until = _asks(tokens.heard_until)
    provenance = _asks(checkpoints.provenance)
    finished_steps = _asks(finished_steps.of_tree, once=True)
    newest_debt = _asks(debts.newest)
    debt = _asks(debts.of_visit)
    debts = _asks(debts.unpaid)
    overdue = _asks(given_up.overdue, once=True)
    given_up = _asks(given_up.of_instance)
    branch_rows = _asks(branches.branch_rows)
    branch_rows_at = _asks(branches.branch_rows_at)
    latest_branches = _asks(branches.latest)
    outputs = _asks(branches.outputs)
    _bare = _asks(instances.bare_by_uids, once=True)
    _newest_revision = _asks(revisions.newest, once=True)

    def frame(self, uid: int, digest: str) -> Value:
        return _asks(self.catalog.frames.read)(self, uid, digest)

    def inherit(self, snapshot: Snapshot) -> Snapshot:
        """Fills in what a branch has from its ancestors, so that its context can be read."""
        if snapshot.link:
            snapshot.inherited = inherited.inherited(snapshot.link.frames, self.frame)
        return snapshot

    def holder(self, digest: str) -> str | list[Early]:
        value = identifiers.lock_if_free(self.transaction, digest, self.locks)
        if holder := identifiers.id_of_holder(self.transaction, value):
            return holder
        is_awaited = (value.awaited_until or 0) > self.transaction.now
        return _asks(early_events.waiting_for)(self, digest) if is_awaited else []

    def relative(self, uid: int) -> tuple[Snapshot, Table]:
        [snapshot] = self._bare((uid,))
        return snapshot, self.catalog.table_of(self.transaction, snapshot)

    def callee(self, process: str) -> Table | str:
        try:
            return _asks(self.catalog.current, once=True)(self, process)
        except (NotFound, StorageError) as error:
            return str(error)

    def revisions(self, process: str) -> list[Table]:
        tables = []
        for revision in range(self._newest_revision(process) or 0, 0, -1):
            with suppress(StorageError):
                tables.append(self.catalog.table(self.transaction, process, revision))
        return tables

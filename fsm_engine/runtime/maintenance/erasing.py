"""Erasing finished trees, each whole and in one commit."""

import logging
import threading
import time
from functools import partial

from fsm_engine.errors import InvalidTransition, StorageError, VersionConflict
from fsm_engine.machine.commands.erase import erase, has_more_to_erase, refusal, require_erasable
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.draft import ENGINE
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.triggers import Erase
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import no_such_instance
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store import erasure
from fsm_engine.store.alerts import stamps
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.vault import MissingKey
from fsm_engine.store.writes import contexts, instances

log = logging.getLogger("fsm_engine")

_BATCH = 100
_SHARE_FOR_SCRUBBING = 0.01


def take_turn(transaction: Transaction) -> None:
    """Before any instance is locked. Or an alert might be reopened, or quoted, while it is being erased."""
    transaction.take_turn("watchdog")


def decide_on_tree(unit: UnitOfWork, root: Snapshot, trigger: Erase, *, locks: bool) -> Decision:
    """It has no records if there is nothing left to erase."""
    transaction, keep = unit.transaction, trigger.keep
    require_erasable(root)
    tree = erasure.descendants(transaction, root.uid, locks=locks)
    for each in (root, *tree):
        if each.is_newer:
            raise InvalidTransition(f"{each.id!r} was written by a newer fsm-engine; upgrade this one")
        if each.phase not in FINAL:
            raise InvalidTransition(f"its branch {each.id!r} has not finished")
    if why := erasure.obstacle(transaction, [root.uid, *(each.uid for each in tree)]):
        raise InvalidTransition(why)
    if keep is None:
        policy = unit.catalog.table_of(transaction, root).definition.erase
        keep = frozenset(policy.keep if policy else ())
    decision, has_more = erase(root, trigger, transaction.now, keep, keep), has_more_to_erase(root, keep)
    # Popped, so that nothing keeps a branch's values.
    for each in contexts.filled_in_turn(transaction, (tree.pop() for _ in range(len(tree)))):
        # A called child's input fields are not those that were meant.
        fields = keep if each.process == root.process else ()
        decision.others.append(erase(each, trigger, transaction.now, fields, keep))
        has_more = has_more or has_more_to_erase(each, keep)
    return decision if has_more else Decision(root, root)


def erase_one(catalog: Catalog, id: str, trigger: Erase, expected_version: int | None) -> Snapshot:
    def work(transaction: Transaction) -> Snapshot:
        take_turn(transaction)
        if (root := instances.lock_by_id(transaction, id)) is None:
            raise no_such_instance(id)
        if expected_version not in (None, root.version):
            raise VersionConflict(f"{id!r} is at version {root.version}, not {expected_version}")
        try:
            decision = decide_on_tree(UnitOfWork(catalog, transaction), root, trigger, locks=True)
        except InvalidTransition as refused:
            raise refusal(id, str(refused)) from None
        apply(transaction, [decision] if decision.records else [])
        return decision.after

    erased = catalog.database.retry_until_done(work, by_key=False)
    scrub_file(catalog.backend)
    return erased


def erase_due(catalog: Catalog, process: str | None = None, stopping: threading.Event | None = None) -> int:
    """Those past their `erase.after`. One that is refused stays due. Returns how many it erased."""
    with catalog.database.read() as transaction:
        uids, count = erasure.due(transaction, process), 0
    for first in range(0, len(uids), _BATCH):
        if stopping and stopping.is_set():
            break
        work = partial(_erase_if_due, catalog, uids[first : first + _BATCH])
        count += catalog.database.retry_until_done(work, by_key=False)
    if count:
        log.info("instances past `erase.after` that have been erased: %d", count)
    return count


def _erase_if_due(catalog: Catalog, uids: list[int], transaction: Transaction) -> int:
    take_turn(transaction)
    unit, trigger, decisions = UnitOfWork(catalog, transaction), Erase(None, actor=ENGINE), []
    due = (each for each in instances.lock_bare(transaction, uids) if each.erase_at is not None)
    for root in contexts.filled_in_turn(transaction, due):
        try:
            decisions.append(decide_on_tree(unit, root, trigger, locks=True))
        except MissingKey:
            raise
        except StorageError as error:
            log.error("cannot erase %r: %s", root.id, error)
        except InvalidTransition as refused:
            log.debug("%s", refusal(root.id, str(refused)))
    apply(transaction, decisions)
    return len(decisions)


def scrub_file(backend: Backend) -> None:
    """Make the erased bytes leave a SQLite file and its WAL. If that fails, it is still owed."""
    with backend.read() as transaction:
        owed = stamps.last(transaction, "erasure")
    if owed is not None:
        try:
            backend.rebuild()
        except StorageError as error:
            raise StorageError(
                f"{error}. The values are erased, but their bytes stay until you erase again"
            ) from error
        backend.retry_until_done(partial(stamps.forget_erasure, up_to=owed))


class Scrubber:
    """For automatic erasures. Writers wait for each scrub, so scrubs take only a small share of the time."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._next_at = backend, 0.0

    def run_if_affordable(self) -> None:
        if (began_at := time.monotonic()) >= self._next_at:
            try:
                scrub_file(self._backend)
            finally:
                self._next_at = began_at + (time.monotonic() - began_at) / _SHARE_FOR_SCRUBBING

"""What is left to someone who may see only some processes. To them, the others do not exist."""

from contextlib import suppress

from fsm_engine.errors import NotFound, StorageError
from fsm_engine.models import PoolUse
from fsm_engine.runtime import arguments
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import no_such_instance
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import pools
from fsm_engine.store.reads import narrowing
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import revisions
from fsm_engine.store.writes.instances import bare_by_id
from fsm_engine.support.text import did_you_mean, listing


def covers(within: Within, process: str | None) -> bool:
    return within is None or process in within


def processes(transaction: Transaction, within: Within) -> list[str]:
    return [name for name in revisions.processes(transaction) if covers(within, name)]


def require_process(transaction: Transaction, process: str, within: Within) -> None:
    """Of one that is misspelt too, since the engine's own hint would name every process."""
    name = arguments.name(process, "process")
    if within is not None and name not in (known := processes(transaction, within)):
        hint = did_you_mean(name, known) or f"; the processes are: {listing(known)}"
        raise NotFound(f"there is no process {name!r}{hint}")


def shows(transaction: Transaction, id: str, within: Within) -> bool:
    return within is None or narrowing.process_of(transaction, arguments.instance_id(id)) in within


def uid_of(transaction: Transaction, id: str, within: Within) -> int | None:
    found = bare_by_id(transaction, arguments.instance_id(id))
    return found.uid if found and covers(within, found.process) else None


def require_instance(transaction: Transaction, id: str, within: Within) -> None:
    if not shows(transaction, id, within):
        raise no_such_instance(id)


def pool_uses(catalog: Catalog, transaction: Transaction, within: Within) -> list[PoolUse]:
    """The pools that those processes declare, with only their own part of the load."""
    uses = pools.uses(transaction)
    if within is None or not uses:
        return uses
    declared = set[str]()
    for process in within:
        for revision in revisions.times(transaction, process):
            with suppress(StorageError):
                declared.update(catalog.table(transaction, process, revision).definition.pools)
    in_flight, waiting = narrowing.load_of(transaction, [use.name for use in uses], within)
    return [
        without_foreign_probe(transaction, use, within).model_copy(
            update={"in_flight": in_flight[use.name], "waiting": waiting[use.name]}
        )
        for use in uses
        if use.name in declared
    ]


def without_foreign_probe(transaction: Transaction, use: PoolUse, within: Within) -> PoolUse:
    if use.probe_in_doubt is None or shows(transaction, use.probe_in_doubt, within):
        return use
    return use.model_copy(update={"probe_in_doubt": None})

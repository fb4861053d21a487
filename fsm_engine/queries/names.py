"""The names of states in all revisions: to tell a misspelt filter from an empty one, and to map them."""

from typing import NamedTuple

from fsm_engine.errors import StorageError
from fsm_engine.queries.narrowing import covers
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.revising import states_of
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import visits
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import revisions
from fsm_engine.support.text import composed, did_you_mean, listing


def unknown(
    catalog: Catalog, transaction: Transaction, within: Within, process: str | None, **states: str | None
) -> dict[str, str]:
    """By filter, what is wrong with each name that no revision of a stored process has."""
    processes = sorted(
        each for each in {*revisions.processes(transaction), *catalog.registered} if covers(within, each)
    )
    if process is not None and composed(process) not in processes:
        hint = did_you_mean(process, processes) or f"; the processes are: {listing(processes)}"
        return {"process": f"there is no process {process!r}{hint}"}
    given = {what: state for what, state in states.items() if state is not None}
    try:
        known = _states(catalog, transaction, [composed(process)] if process else processes) if given else set()
    except StorageError:
        return {}
    owner = f"{process!r} has no" if process else "no process has a"
    all_of_them = f"; the states are: {listing(sorted(known))}"
    return {
        what: f"{owner} state {state!r}{did_you_mean(state, known) or all_of_them}"
        for what, state in given.items()
        if composed(state) not in known
    }


class Renaming(NamedTuple):
    revisions: list[int]
    known: dict[str, str | None]
    """The target's states, each with its `end`."""
    missing: list[str]
    """The states of the revisions in use that the target lacks."""


def renaming(catalog: Catalog, transaction: Transaction, process: str, to: int) -> Renaming:
    known = states_of(catalog.table(transaction, process, to))
    in_use = {each.revision for each in visits.under_way(transaction, {"process": process})}
    others = {name for number in in_use for name in states_of(catalog.table(transaction, process, number))}
    return Renaming([*revisions.times(transaction, process)], known, sorted(others - known.keys()))


def _states(catalog: Catalog, transaction: Transaction, processes: list[str]) -> set[str]:
    stored = ((each, number) for each in processes for number in revisions.times(transaction, each))
    return {name for each in stored for name in states_of(catalog.table(transaction, *each))}

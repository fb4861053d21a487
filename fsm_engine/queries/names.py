"""The names that revisions have: to tell a misspelt one from one that matches nothing, and to map states."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from fsm_engine.definition.branches import nested, steps_of
from fsm_engine.definition.schema import Definition
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.machine.table import Table
from fsm_engine.models import Instance
from fsm_engine.queries import narrowing
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.revising import states_of
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import visits
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import revisions
from fsm_engine.support.text import composed, did_you_mean, listing


def _events(definition: Definition) -> set[str]:
    states = (state for table in nested(definition) for state in table.states.values())
    return {*definition.on, *(name for state in states for name in state.on)}


_DECLARED: dict[str, Callable[[Definition], Iterable[str]]] = {
    "event": _events,
    "step": lambda each: steps_of(each, external=True) | steps_of(each, external=False),
    "label": lambda each: each.labels,
}


def unknown(
    catalog: Catalog, transaction: Transaction, within: Within, process: str | None, **states: str | None
) -> dict[str, str]:
    """By filter, what is wrong with each name that no revision of a stored process has."""
    processes = sorted(
        each for each in {*revisions.processes(transaction), *catalog.registered} if narrowing.covers(within, each)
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


def near_miss(
    catalog: Catalog,
    transaction: Transaction,
    within: Within,
    process: str | None,
    given: Mapping[str, Collection[str]],
) -> str | None:
    """Of names by their kind. Callers can make up events and labels, so only one that is nearly right is wrong."""
    processes = [composed(process)] if process else narrowing.processes(transaction, within)
    with suppress(StorageError):
        for kind, names in given.items():
            tables = _tables(catalog, transaction, processes) if names else ()
            known = {name for table in tables for name in _DECLARED[kind](table.definition)}
            for name in names:
                if composed(name) not in known and (hint := did_you_mean(name, known)):
                    return f"nothing matches, and no definition has the {kind} {name!r}{hint}"
    return None


def refuse_misspelt_keep(catalog: Catalog, instances: Iterable[Instance], keep: frozenset[str]) -> None:
    """What was meant would be erased for good. Any name may be a label's, so only a near miss is refused."""
    present, seen = set[str](), set[tuple[str, int]]()
    for each in instances:
        present.update(each.input, each.labels)
        if (each.process, each.revision) not in seen:
            seen.add((each.process, each.revision))
            # A damaged definition must not stand in the way of an erasure.
            with suppress(StorageError), catalog.database.read() as transaction:
                definition = catalog.table(transaction, each.process, each.revision).definition
                present.update(definition.input or (), definition.labels)
        if keep <= present:
            return
    for name in sorted(keep - present):
        if hint := did_you_mean(name, present - keep):
            raise InvalidInput(
                f"nothing was erased, since there is no input field or label {name!r} to keep{hint}"
            )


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
    return {name for table in _tables(catalog, transaction, processes) for name in states_of(table)}


def _tables(catalog: Catalog, transaction: Transaction, processes: list[str]) -> Iterator[Table]:
    for each in processes:
        yield from (catalog.table(transaction, each, number) for number in revisions.times(transaction, each))

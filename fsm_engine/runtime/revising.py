"""Changing revisions: what is asked is checked first, and then each tree moves whole or not at all."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from fsm_engine.definition.branches import nested
from fsm_engine.errors import InvalidInput, InvalidTransition, NotFound
from fsm_engine.machine.commands.change_revision import require_at_rest
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Revise
from fsm_engine.models import AuditRecord, Trigger
from fsm_engine.runtime import arguments, invariants
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import contexts, instances, revisions
from fsm_engine.support.text import did_you_mean, listing

_ONLY_ONE = "No other revision is stored yet: a worker of the new code stores it as it starts"


def state_mapping(given: object) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InvalidInput(f"states must map old names to new ones, not {given!r:.60}")
    return {arguments.name(was, "states"): arguments.name(now, f"states.{was}") for was, now in given.items()}


def targets(
    catalog: Catalog,
    transaction: Transaction,
    processes: Collection[str],
    to: int | None,
    states: Mapping[str, str],
) -> dict[str, Table]:
    """The revision that each process's instances go to."""
    if len(processes) > 1 and (to or states):
        found = listing(sorted(processes))
        raise InvalidInput(f"a revision or a state mapping is for one process, so choose one of: {found}")
    return {process: target(catalog, transaction, process, to, states) for process in processes}


def target(
    catalog: Catalog, transaction: Transaction, process: str, to: int | None, states: Mapping[str, str]
) -> Table:
    table, stored = catalog.current(transaction, process), revisions.times(transaction, process)
    if to is not None:
        if to not in stored:
            raise NotFound(f"{process!r} has no revision {to}; its newest is {max(stored)}")
        table = catalog.table(transaction, process, to)
    known = states_of(table)
    for was, now in states.items():
        if now not in known:
            hint = did_you_mean(now, known) or f"; the states are: {listing(known)}"
            hint += "" if len(stored) > 1 else f". {_ONLY_ONE}"
            raise InvalidInput(
                f"states.{was}: revision {table.revision} of {process!r} has no state {now!r}{hint}"
            )
    if states:
        ever = {name for each in stored for name in states_of(catalog.table(transaction, process, each))}
        for was in states.keys() - ever:
            raise InvalidInput(f"states: no revision of {process!r} has a state {was!r}{did_you_mean(was, ever)}")
    return table


def states_of(table: Table) -> dict[str, str | None]:
    """Its branches' too, each with its `end`."""
    return {name: state.end for each in nested(table.definition) for name, state in each.states.items()}


def decide_on_tree(unit: UnitOfWork, top: Snapshot, trigger: Revise, *, locks: bool) -> Decision:
    """Its unfinished branches go with it. A called child has a definition of its own, and stays as it is."""
    if top.path:
        raise InvalidTransition("it is a branch, and changes revision with the instance that it belongs to")
    if top.process not in trigger.targets:
        raise InvalidTransition("it came to match only after the command had begun")
    if top.revision == trigger.targets[top.process].revision:
        raise InvalidTransition(f"it is already on revision {top.revision}")
    decision = unit.decide(top, trigger)
    [record] = (each for each in decision.records if each.trigger is Trigger.REVISE)
    gained = {
        part: record.detail[key] for part, key in (("input", "input"), ("vars", "set")) if key in record.detail
    }
    moving, parents = {top.uid}, [top]
    # Level by level: once a parent is locked, it starts no more branches.
    while uids := [each.uid for each in parents if each.progress.join]:
        parents = instances.unfinished_children(unit.transaction, uids, locks=locks)
        unit.expect(parents)
        branches = []
        for child in parents:
            require_at_rest(child)
            if child.path and child.parent_uid in moving:
                moving.add(child.uid)
                branches.append(child)
        for branch in contexts.filled_in_turn(unit.transaction, branches):
            decision.others.append(unit.decide(branch, replace(trigger, gained=gained)))
            _forget_unchanged_values(decision.others[-1])
    invariants.protect_tree(unit, decision, trigger)
    return decision


def _forget_unchanged_values(decision: Decision) -> None:
    """A tree's decisions are written together, and all its contexts together may not fit in memory."""
    before, after = decision.before, decision.after
    for name in ("input", "first_input", "item", "vars"):
        if getattr(before, name) is getattr(after, name):
            setattr(before, name, {})
            setattr(after, name, getattr(before, name))
    # Results are written from the decision's checkpoints.
    before.steps = after.steps = {}
    before.mailbox = after.mailbox = before.inherited = after.inherited = None


def with_tables(
    catalog: Catalog, transaction: Transaction, snapshot: Snapshot, history: list[AuditRecord]
) -> Iterator[tuple[AuditRecord, Table]]:
    """Each record with the table that it left the instance on, the newest first."""
    for record in reversed(history):
        yield record, catalog.table_of(transaction, snapshot)
        if record.trigger is Trigger.REVISE:
            path = record.detail.get("from_path", snapshot.path)
            snapshot = replace(snapshot, revision=record.detail["from_revision"], path=path)

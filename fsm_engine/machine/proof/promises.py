"""The claims that a real instance must keep, through its changes of revision.

A name stands for every state that has had it in any of the instance's revisions. So a visit still counts after its
state has been renamed, or has moved into a branch.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fsm_engine.definition.places import Placed, places
from fsm_engine.definition.schema import Invariant
from fsm_engine.machine.decision import Record
from fsm_engine.machine.proof.claims import Claim, claims_among
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger

Log = Sequence[tuple[Record, Table]]
Renaming = Mapping[str, str]


class Promise(NamedTuple):
    claim: Claim
    was: Claim | None
    """Before the command, and under the names of that time. None if it is new to the instance."""


def promises(log: Log, stored: int) -> Iterator[Promise]:
    """The records from `stored` on are the command's."""
    known, invariants = _places_in(log), log[-1][1].definition.invariants
    now = claims_among(known, invariants)
    change = next((record for record, _ in log[stored:] if record.trigger is Trigger.REVISE), None)
    if change is None:
        yield from map(Promise, now, now)
        return
    old = log[stored - 1][1].definition.invariants
    carried = claims_among(known, {name: _with_names(each, renaming(change)) for name, each in old.items()})
    kept = {
        each.claim.meaning: each for each in map(Promise, carried, claims_among(_places_in(log[:stored]), old))
    }
    for each in now:
        yield Promise(each, kept[each.meaning].was if each.meaning in kept else None)
    # It was started under these, whatever the new revision says.
    meant = {each.meaning for each in now}
    yield from (each for meaning, each in kept.items() if meaning not in meant)


def renaming(change_of_revision: Record) -> Renaming:
    """Of the states of a whole tree."""
    return change_of_revision.detail.get("mapped") or change_of_revision.detail.get("renamed") or {}


def _places_in(log: Log) -> list[Placed]:
    """Under their latest names."""
    known = list(places(log[0][1].definition))
    for record, table in log:
        if record.trigger is Trigger.REVISE:
            now = list(places(table.definition))
            known = now + [_moved(each, renaming(record)) for each in known]
    return known


def _moved(placed: Placed, names: Renaming) -> Placed:
    (path, state), name = placed.place, placed.name
    place = path and _renamed(path, names), _renamed(state, names)
    return Placed(place, _renamed(placed.label, names), name and _renamed(name, names), placed.state)


def _with_names(invariant: Invariant, names: Renaming) -> Invariant:
    after = invariant.only_after
    return invariant.model_copy(
        update={
            "state": invariant.state and _renamed(invariant.state, names),
            "never_with": invariant.never_with and _renamed(invariant.never_with, names),
            "only_after": after and after.model_copy(update={"state": _renamed(after.state, names)}),
        }
    )


def _renamed(path: str, names: Renaming) -> str:
    """States and branches take turns in a path."""
    return "/".join(part if at % 2 else names.get(part, part) for at, part in enumerate(path.split("/")))

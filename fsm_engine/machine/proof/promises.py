"""The claims that a real instance must keep, through its changes of revision.

A name stands for every state that has had it in any of the instance's revisions. So a visit still counts after its
state has been renamed, or has moved into a branch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fsm_engine.definition.places import Placed, named, places
from fsm_engine.machine.proof.claims import Claim, Finder, Selector, claims_with, finder
from fsm_engine.machine.proof.renaming import Change, Log, changes_in


class Promise(NamedTuple):
    claim: Claim
    was: Claim | None
    """Before the command, and under the names of that time. None if it is new to the instance."""


def promises(log: Log, stored: int) -> Iterator[Promise]:
    """The records from `stored` on are the command's."""
    changes, first = changes_in(log), list(places(log[0][1].definition))
    known = _after(changes, first)
    now = claims_with(finder(known), log[-1][1].definition.invariants)
    if not stored or len(changes) == len(changes_in(log[:stored])):
        yield from map(Promise, now, now)
        return
    old, earlier = log[stored - 1][1].definition.invariants, _after(changes[:-1], first)
    carried = claims_with(_finder_of_heirs(earlier, changes[-1], known), old)
    kept = {each.claim.meaning: each for each in map(Promise, carried, claims_with(finder(earlier), old))}
    for each in now:
        yield Promise(each, kept[each.meaning].was if each.meaning in kept else None)
    # It was started under these, whatever the new revision says.
    meant = {each.meaning for each in now}
    yield from (each for meaning, each in kept.items() if meaning not in meant)


def _after(changes: Sequence[Change], known: list[Placed]) -> list[Placed]:
    for change in changes:
        heirs = (heir for each in known for heir in change.heirs(each))
        known = list(
            {(*each[:3], id(each.state), each.is_merged): each for each in (*change.places, *heirs)}.values()
        )
    return known


def _finder_of_heirs(earlier: list[Placed], change: Change, known: list[Placed]) -> Finder:
    """Takes the names from before the change."""

    def find(name: str, select: Selector) -> list[Placed]:
        heirs = [heir for each in named(earlier, name) for heir in change.heirs(each)]
        names = {(heir.label if "/" in name else heir.name or heir.label, heir.is_merged) for heir in heirs}
        return [
            each._replace(is_merged=each.is_merged or is_merged)
            for now, is_merged in names
            for each in select(known, now)
        ]

    return find

"""Checks that each invariant says something, about states and events that exist. `machine/proof` proves it."""

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.places import Placed, named, places, within
from fsm_engine.definition.schema import Invariant
from fsm_engine.support.text import did_you_mean, listing

_OF_A_STATE = ("only_after", "at_most", "never_with", "undone_if_cancelled")


def check(root: Subject) -> None:
    if not root.definition.invariants:
        return
    known = list(places(root.definition))
    for name, invariant in root.definition.invariants.items():
        here = ("invariants", name)
        if not root.damage.near(*here):
            _check_keys(root, here, invariant)
            _check_names(root, here, invariant, known)


def _check_keys(root: Subject, here: Path, invariant: Invariant) -> None:
    rules = [key for key in _OF_A_STATE if getattr(invariant, key) is not None]
    # Or a value that went missing would quietly prove less than was meant.
    if empty := [key for key, value in invariant if value is None and key in invariant.model_fields_set]:
        root.error((*here, empty[0]), f"`{empty[0]}` is empty: give it a value, or remove it")
    elif not rules and invariant.ends_within is None:
        root.error(here, f"this promises nothing: give it one of {listing([*_OF_A_STATE, 'ends_within'])}")
    elif rules and invariant.state is None:
        root.error((*here, rules[0]), f"`{rules[0]}` needs `state`, the state that it is about")
    elif invariant.state is not None and not rules:
        root.error((*here, "state"), "`ends_within` is about a whole run, so it takes no `state`")


def _check_names(root: Subject, here: Path, invariant: Invariant, known: list[Placed]) -> None:
    def find(name: str | None, *keys: str) -> list[Placed]:
        found = named(known, name) if name else []
        if name and not found and not any(each.damage.near("states") for each in root.tree()):
            names = {word for each in known for word in (each.name, each.label) if word}
            root.unknown((*here, *keys), f"unknown state {name!r}", name, sorted(names))
        return found

    subjects, after = find(invariant.state, "state"), invariant.only_after
    if any(each in subjects for each in find(invariant.never_with, "never_with")):
        root.error((*here, "never_with"), "it names the same state; to allow one entry, write `at_most: 1`")
    if after and (taker := _taker_of(after.state, known)):
        advice = f"write `only_after: {{state: {taker.label}, event: {after.state}}}`"
        root.error((*here, "only_after"), f"{after.state!r} is an event, and not a state: {advice}")
    elif after and (earlier := find(after.state, "only_after", "state")) and after.event:
        _check_event(root, (*here, "only_after", "event"), after.event, earlier)
    if invariant.undone_if_cancelled and subjects:
        _check_undoable(root, (*here, "state"), within(known, invariant.state or ""))


def _taker_of(name: str, known: list[Placed]) -> Placed | None:
    return None if named(known, name) else next((each for each in known if name in each.state.on), None)


def _check_undoable(root: Subject, path: Path, states: list[Placed]) -> None:
    if caller := next((each for each in states if each.state.call), None):
        # A child runs the revision that is current when it is called, so no proof made now could cover it.
        why = f"{caller.label!r} calls {caller.state.call!r}, and this proof does not cover its steps"
        root.error(path, f"{why}: name a state that runs a step, or give the invariant to that process")
    elif not any(each.state.run for each in states):
        root.error(path, f"{states[0].label!r} runs no step, so there is nothing to undo")


def _check_event(root: Subject, path: Path, event: str, states: list[Placed]) -> None:
    events = {name for each in states for name in each.state.on}
    for table, state in (each.place for each in states):
        if table is None:
            events.update(exit.key for exit in root.exits[state] if exit.kind == "on")
    if event not in events and not any(each.was_left_out(event) for each in root.tree()):
        hint = did_you_mean(event, events) or (f"; its events are: {listing(sorted(events))}" if events else "")
        root.error(path, f"{states[0].label!r} has no row for the event {event!r}{hint}")

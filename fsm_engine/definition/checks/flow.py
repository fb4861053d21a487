"""Checks of the table as a graph: targets, reachability and cycles."""

from graphlib import CycleError, TopologicalSorter

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.exits import reachable
from fsm_engine.definition.expressions import Path


def check(subject: Subject) -> None:
    likely_targets = _check_targets(subject)
    _check_reach(subject, likely_targets)
    _check_choice_cycles(subject)
    _check_undo_cycles(subject)


def _check_targets(subject: Subject) -> set[str]:
    """Returns the states that misspelt targets probably meant."""
    definition, states = subject.definition, subject.definition.states
    named: dict[Path, str | None] = {(*exit.path, "to"): exit.row.to for exit in subject.all_exits()}
    if not subject.damage.near("initial"):
        named["initial",] = definition.initial
    for event, rows in definition.on.items():
        for position, row in enumerate(rows):
            named["on", event, position, "to"] = row.to
            for index, name in enumerate(row.from_ or ()):
                path = ("on", event, position, "from", index)
                named[path] = name
                if name in states and states[name].end:
                    subject.error(path, f"{name!r} is an end state, which has no exits")
    likely = {
        subject.unknown(path, f"unknown state {name!r}", name, states)
        for path, name in named.items()
        if name is not None and name not in states
    }
    return {name for name in likely if name}


def _check_reach(subject: Subject, likely_targets: set[str]) -> None:
    definition = subject.definition
    if definition.initial not in definition.states:
        return
    reached = reachable(subject.exits, [definition.initial, *likely_targets, *subject.damage.words])
    for name in definition.states:
        if name not in reached:
            subject.error(("states", name), f"the state {name!r} is unreachable from {definition.initial!r}")
    if not subject.damage.places and not any(definition.states[name].end for name in reached):
        subject.warn(("states",), "no end state is reachable, so an instance ends only if it is cancelled")


def _check_choice_cycles(subject: Subject) -> None:
    always_next = {
        name: [state.next[0].to]
        for name, state in subject.definition.states.items()
        if state.next and not state.run and state.next[0].when is None and state.next[0].to
        if not subject.damage.near("states", name)
    }
    while True:
        try:
            return TopologicalSorter(always_next).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
        subject.error(("states", cycle[0], "next"), f"a cycle of unguarded choices: {' -> '.join(cycle)}")
        del always_next[cycle[0]]


def _check_undo_cycles(subject: Subject) -> None:
    states = subject.definition.states
    unsettled = {
        name: [exit for exit in exits if exit.kind != "deadline"]
        for name, exits in subject.exits.items()
        if not states[name].settle
    }
    try:
        # Most tables have no such cycle, and one sort shows it without a search from each state.
        return TopologicalSorter(
            {name: [exit.row.to for exit in exits if exit.row.to] for name, exits in unsettled.items()}
        ).prepare()
    except CycleError:
        pass
    for name, exits in unsettled.items():
        if states[name].undo and name in reachable(unsettled, [exit.row.to for exit in exits if exit.row.to]):
            subject.warn(
                ("states", name, "undo"),
                "this `undo` is in a cycle with no `settle`: a cancel would undo every round",
            )

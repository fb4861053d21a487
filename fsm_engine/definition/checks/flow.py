"""Checks of the table as a graph: targets, reachability and cycles."""

from fsm_engine.definition.checks.paths import Move, spread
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
    named: dict[Path, str | None] = {(*exit.path, "to"): exit.row.to for exit in subject.written_rows()}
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
    # A shared row whose `from` is wrong belongs to no state, but its target was meant to be reached.
    for rows in definition.on.values():
        likely_targets |= {row.to for row in rows if row.to and set(row.from_ or ()) - definition.states.keys()}
    reached = reachable(subject.exits, [definition.initial, *likely_targets, *subject.damage.words])
    for name in definition.states:
        if name not in reached:
            subject.error(("states", name), f"the state {name!r} is unreachable from {definition.initial!r}")
    is_whole = subject.has_every_route and not subject.damage.near("states")
    if is_whole and not any(definition.states[name].end for name in reached):
        subject.warn(("states",), "no end state is reachable, so an instance ends only if it is cancelled")


def _check_choice_cycles(subject: Subject) -> None:
    always_next = {
        name: state.next[0].to
        for name, state in subject.definition.states.items()
        if state.next and not state.run and state.next[0].when is None and state.next[0].to
        if not subject.damage.near("states", name)
    }
    for name in list(always_next):
        walk = []
        while name in always_next:
            walk.append(name)
            name = always_next.pop(name)
        if name in walk:
            cycle = " -> ".join([*walk[walk.index(name) :], name])
            subject.error(("states", name, "next"), f"a cycle of unguarded choices: {cycle}")


def _check_undo_cycles(subject: Subject) -> None:
    states = subject.definition.states
    bits = {name: 1 << position for position, name in enumerate(states) if states[name].undo}
    if not bits or "settle" in subject.damage.words:
        return
    unsettled = {
        name: [Move(exit.row.to, bits.get(name, 0)) for exit in exits if exit.row.to and exit.kind != "deadline"]
        for name, exits in subject.exits.items()
        if not states[name].settle
    }
    for name, came_before in spread(dict.fromkeys(unsettled, 0), unsettled).items():
        if came_before & bits.get(name, 0):
            subject.warn(
                ("states", name, "undo"),
                "this `undo` is in a cycle with no `settle`: a cancel would undo every round",
            )

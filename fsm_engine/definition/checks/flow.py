"""Checks of the table as a graph: targets, reachability and cycles."""

from fsm_engine.definition.checks.subject import Subject, means_to_work
from fsm_engine.definition.exits import reachable
from fsm_engine.definition.expressions.templates import Path


def check(subject: Subject) -> None:
    if subject.is_shorthand or (not subject.states and subject.damage.near("states")):
        return
    likely_targets = _check_targets(subject)
    _check_reach(subject, likely_targets)
    _check_choice_cycles(subject)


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
    unknown = {path: name for path, name in named.items() if name and name not in states}
    likely = {_report_target(subject, path, name) for path, name in unknown.items()}
    # With no space after its colon, `to:done` is read as a name.
    likely |= {name.partition(":")[2] for name in unknown.values()}
    return {name for name in likely if name}


def _report_target(subject: Subject, path: Path, name: str) -> str | None:
    owner = subject.other_table(lambda table: name in table.named_states)
    if owner is None or name in subject.damage.words:
        return subject.unknown(path, f"unknown state {name!r}", name, subject.named_states)
    if subject in owner.lineage:
        subject.error(path, f"{name!r} is inside the branch {owner.label!r}, and only its own rows can name it")
    else:
        advice = "end the branch, and let the state that has it move on"
        subject.error(path, f"{name!r} is outside the branch {subject.label!r}: {advice}")
    return None


def _check_reach(subject: Subject, likely_targets: set[str]) -> None:
    definition = subject.definition
    if definition.initial not in definition.states:
        return
    # A shared row whose `from` is wrong belongs to no state, but its target was meant to be reached.
    for rows in definition.on.values():
        likely_targets |= {row.to for row in rows if row.to and set(row.from_ or ()) - definition.states.keys()}
    meant = {*likely_targets, *subject.missed_targets, *subject.damage.words}
    reached = reachable(subject.exits, [definition.initial, *meant])
    for name in definition.states:
        if name not in reached:
            subject.error(("states", name), f"the state {name!r} is unreachable from {definition.initial!r}")
    is_whole = subject.has_every_route and not subject.damage.near("states")
    if is_whole and not any(definition.states[name].end for name in reached):
        what = "this branch" if subject.origin else "an instance"
        subject.warn(("states",), f"no end state is reachable, so {what} ends only if it is cancelled")


def _check_choice_cycles(subject: Subject) -> None:
    always_next = {
        name: state.next[0].to
        for name, state in subject.definition.states.items()
        if state.next and not means_to_work(state) and state.next[0].when is None and state.next[0].to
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

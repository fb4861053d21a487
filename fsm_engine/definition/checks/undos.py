"""The check that undos do not pile up in a cycle, those of branches included."""

from fsm_engine.definition.checks.paths import Move, spread
from fsm_engine.definition.checks.subject import Subject


def check(subject: Subject) -> None:
    states, undos = subject.definition.states, _undos_by_state(subject)
    bits = {name: 1 << position for position, name in enumerate(undos)}
    if not bits or "settle" in subject.damage.words:
        return
    unsettled = {
        name: [Move(exit.row.to, bits.get(name, 0)) for exit in exits if exit.row.to and exit.kind != "deadline"]
        for name, exits in subject.exits.items()
        if not states[name].settle
    }
    for name, came_before in spread(dict.fromkeys(unsettled, 0), unsettled).items():
        for owner, state in undos[name] if came_before & bits.get(name, 0) else ():
            owner.warn(
                ("states", state, "undo"),
                "this `undo` is in a cycle with no `settle`: a cancel would undo every round",
            )


def _undos_by_state(subject: Subject) -> dict[str, list[tuple[Subject, str]]]:
    """The states, here or in branches, whose undos a visit may leave owed."""
    undos = {name: [(subject, name)] for name, state in subject.states.items() if state.undo}
    for branch in subject.branches:
        if branch.origin and (owed := _owed_on_completion(branch)):
            undos.setdefault(branch.origin.state, []).extend(owed)
    return undos


def _owed_on_completion(branch: Subject) -> list[tuple[Subject, str]]:
    states, undos = branch.definition.states, _undos_by_state(branch)
    bits = {name: 1 << position for position, name in enumerate(undos)}
    if not bits or "settle" in branch.damage.words:
        return []
    moves = {
        name: [
            Move(exit.row.to, bits.get(name, 0), ~0 if states[exit.row.to].settle else 0)
            for exit in exits
            if exit.row.to and exit.row.to in states
        ]
        for name, exits in branch.exits.items()
    }
    owed = 0
    for name, came_before in spread({branch.definition.initial: 0}, moves).items():
        owed |= came_before if states[name].end == "completed" else 0
    return [undo for name, bit in bits.items() if owed & bit for undo in undos[name]]

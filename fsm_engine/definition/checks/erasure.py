"""Checks of `erase`: it keeps what exists, and it comes to pass."""

from fsm_engine.definition.checks.processes import Processes
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.schema import Erase
from fsm_engine.support.text import did_you_mean

_NEVER = Erase()


def check(root: Subject, processes: Processes) -> None:
    if root.damage.near("erase"):
        return
    definition, own = root.definition, root.definition.erase or _NEVER
    known = [*(definition.input or ()), *definition.labels]
    for name in own.keep if definition.input is not None and not root.damage.near("input") else ():
        if name not in known:
            message = f"{name!r} is no input field and no declared label"
            if hint := did_you_mean(name.rpartition(".")[2], set(known).difference(own.keep)):
                root.error(("erase", "keep"), message + hint)
            else:
                root.warn(
                    ("erase", "keep"), f"{message}, so it keeps nothing, unless `start` is given such a label"
                )
    if own.after is not None and definition.keep_for is not None and own.after >= definition.keep_for:
        root.warn(("erase", "after"), "`keep_for` deletes an instance by then")
    for subject in root.tree():
        for name, state in subject.states.items():
            callee = processes.find(state.call) if state.call and not state.detach else None
            if (
                callee
                and (theirs := (callee.erase or _NEVER).after) is not None
                and (own.after is None or theirs < own.after)
            ):
                message = f"a child is erased with its caller, so the `erase` of {callee.name!r} is not kept to"
                subject.warn(("states", name, "call"), message)

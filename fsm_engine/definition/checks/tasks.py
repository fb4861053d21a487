"""Checks of a state's `task`: it has something to decide, and nothing goes round it unseen."""

from fsm_engine.definition.checks.subject import Subject, means_to_work
from fsm_engine.definition.schema import State, Task


def check(subject: Subject) -> None:
    for name, state in subject.named_states.items():
        if state.task and not (state.end or subject.damage.near("states", name)):
            _check_task(subject, name, state, state.task)
            _check_ancestors(subject, name, state)


def _check_task(subject: Subject, name: str, state: State, task: Task) -> None:
    here = "states", name, "task"
    if not state.on:
        subject.error(here, f"a task decides the events of its state's own `on`, and {name!r} has none")
        return
    if state.next and not means_to_work(state):
        subject.error(here, f"nobody could decide it, since `next` leaves {name!r} at once")
    for key, names in ("roles", task.roles), ("exclude", task.exclude):
        # A directory's names, such as cn=ann,ou=credit, have commas of their own.
        for text in (each for each in names if "," in each and "=" not in each):
            subject.warn((*here, key), f"{text!r:.60} is one name; for several, write [{text:.60}]")
    for event in task.approvals:
        if event not in state.on:
            subject.unknown((*here, "approvals", event), f"{name!r} has no event {event!r}", event, state.on)


def _check_ancestors(subject: Subject, name: str, state: State) -> None:
    """An event that is fired at a parent meets the parent's rows first."""
    for table in subject.lineage:
        if (origin := table.origin) is None:
            return
        above = origin.parent.definition.states[origin.state]
        theirs = {exit.key for exit in origin.parent.exits[origin.state] if exit.kind == "on"}
        for event in state.on:
            if event in theirs and above.next and not (above.task and event in above.on):
                subject.warn(
                    ("states", name, "on", event),
                    f"{origin.state!r} has a row for {event!r} too, which comes before this task and lets anyone "
                    "give it; rename one of the two events",
                )

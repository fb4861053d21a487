"""A process that is bound to call itself, and so can never end."""

from collections.abc import Iterator

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.schema import State


def check(root: Subject) -> None:
    # Another mistake may hide the way out.
    if root.definition.deadline or root.source.has_errors:
        return
    for subject, name in _certain_calls(root, has_worked=False):
        subject.warn(
            ("states", name, "call"),
            f"{root.definition.name!r} calls itself with no guard, event or timer on the way, "
            "so it can only fail with TooDeep; add a `when` that stops it",
        )
        return


def _certain_calls(subject: Subject, *, has_worked: bool) -> Iterator[tuple[Subject, str]]:
    for name, state in _certain_states(subject):
        # One that has done some work may hand on to a detached copy for ever.
        if state.call == subject.root.definition.name and not (state.detach and has_worked):
            yield subject, name
        # A list that is computed may be empty, and a smaller join may be met by the other branches.
        if state.join == "all" and (state.parallel or (isinstance(state.for_each, list) and state.for_each)):
            for branch in subject.branches:
                if branch.origin and branch.origin.state == name and branch.origin.branch.when is None:
                    yield from _certain_calls(branch, has_worked=has_worked)
        has_worked |= state.has_work


def _certain_states(subject: Subject) -> Iterator[tuple[str, State]]:
    """From the first, for as long as there is only one way on."""
    unseen, name = dict(subject.states), subject.definition.initial
    while (state := unseen.pop(name, None)) and not state.end:
        if any(exit.kind != "next" for exit in subject.exits[name]):
            return
        yield name, state
        if not state.next or state.next[0].when is not None:
            return
        name = state.next[0].to or ""

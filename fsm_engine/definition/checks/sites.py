"""Every expression of a table, with the place where it is evaluated."""

from collections.abc import Iterator
from dataclasses import dataclass

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions.templates import Path, expressions_in
from fsm_engine.definition.schema import Timer
from fsm_engine.values import Value

IN_ROWS = {"event": ("on", ("name", "data", "actor", "actors")), "error": ("catch", ("type", "message"))}
"""The names that only some rows can read: the kind of row, and their fields."""
AT_THE_START = ("tenant", "priority")
AT_ANY_TIME = ("identifiers", "labels")
_TEMPLATES = ("args", "for_each", "max_parallel", "join", "input", "output")


@dataclass(frozen=True)
class Site:
    """One expression. It is evaluated in `exit`'s row, else on entering `state`, else at the start."""

    path: Path
    source: str
    state: str | None = None
    exit: Exit | None = None


def sites_in(subject: Subject) -> Iterator[Site]:
    def within(value: Value, path: Path, state: str | None = None, exit: Exit | None = None) -> list[Site]:
        return [Site(place, source, state, exit) for place, source in expressions_in(value, path)]

    definition = subject.definition
    yield from within(definition.vars, ("vars",))
    yield from within({key: getattr(definition, key) for key in (*AT_THE_START, *AT_ANY_TIME)}, ())
    if definition.deadline:
        yield from within(definition.deadline.delay, ("deadline", "delay"))
    for name, state in subject.states.items():
        here = ("states", name)
        yield from within({key: getattr(state, key) for key in _TEMPLATES}, here, name)
        if state.task:
            # It opens when the state begins to take events, so it reads what their rows read.
            rows = [exit for exit in subject.exits[name] if exit.path[:3] == (*here, "on")]
            yield from within(state.task.model_dump(), (*here, "task"), name, next(iter(rows), None))
        for label, branch in (state.parallel or {}).items():
            if branch.when is not None:
                yield Site((*here, "parallel", label, "when"), branch.when, name)
        if state.idempotency_key is not None:
            yield Site((*here, "idempotency_key"), state.idempotency_key, name)
        for position, requirement in enumerate(state.require):
            yield Site((*here, "require", position), requirement, name)
    for exit in subject.written_rows():
        row = exit.row
        if row.when is not None:
            yield Site((*exit.path, "when"), row.when, exit.state, exit)
        yield from within(
            {key: getattr(row, key) for key in ("set", "append", "refuse")}, exit.path, exit.state, exit
        )
        if isinstance(row, Timer):
            yield from within({"delay": row.delay, "at": row.at}, exit.path, exit.state)

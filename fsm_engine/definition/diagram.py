"""A definition for people: as the lines of a state table, and as a Mermaid diagram."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from fsm_engine.definition.exits import Exit, exits_by_state
from fsm_engine.definition.schema import Definition, State, Timer
from fsm_engine.durations import show_duration

_NOT_PLAIN = re.compile(
    r"""
    [^\w .,'()=+/-]
    | (?<![^\W_])_ | _(?![^\W_])    # Markdown's emphasis
    | ^[-+] | (?<=\d)[.)](?=[ ]|$)  # Markdown's lists
    | (?<=direction)[ ]             # Mermaid finds `direction LR` even inside a label
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Line(NamedTuple):
    """One row of the table. `to` is None at an end, and in a row that stays in its visit."""

    state: str
    work: str
    trigger: str
    guard: str | None
    to: str | None
    changes: str


def table_lines(definition: Definition) -> list[Line]:
    lines = []
    for name, exits in exits_by_state(definition).items():
        work = _work(definition.states[name])
        if not exits:
            lines.append(Line(name, work, "", None, None, ""))
        for exit in exits:
            changes = [f"set {key}" for key in exit.row.set] + [f"append {key}" for key in exit.row.append]
            trigger = _trigger(definition, exit)
            lines.append(Line(name, work, trigger, exit.row.when, exit.row.to, ", ".join(changes)))
    return lines


def mermaid(definition: Definition) -> str:
    # States get ids of our own, so that no name can be read as syntax.
    ids = {name: f"s{position}" for position, name in enumerate(definition.states)}
    text = ["stateDiagram-v2"]
    for name, state in definition.states.items():
        text.append(f'state "{_escaped(name)}" as {ids[name]}')
        if work := _work(state):
            text.append(f"{ids[name]} : {_escaped(work)}")
    text.append(f"[*] --> {ids[definition.initial]}")
    for line in table_lines(definition):
        if line.trigger:
            label = line.trigger + (f" if {line.guard}" if line.guard else "")
            text.append(f"{ids[line.state]} --> {ids[line.to or line.state]} : {_escaped(label)}")
        else:
            text.append(f"{ids[line.state]} --> [*]")
    return "\n    ".join(text) + "\n"


def _escaped(text: str) -> str:
    """Mermaid's entity codes for all but plain words."""
    return _NOT_PLAIN.sub(lambda match: f"#{ord(match[0])};", " ".join(text.split()))


def _work(state: State) -> str:
    parts = {
        "settle": state.settle,
        f"run {state.run}": state.run,
        "at most once": state.delivery == "at_most_once",
        f"lookup {state.lookup}": state.lookup,
        f"undo {state.undo and state.undo.run}": state.undo,
        f"end {state.end}": state.end,
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _trigger(definition: Definition, exit: Exit) -> str:
    if isinstance(exit.row, Timer):
        return f"after {_time(exit.row.delay)}" if exit.row.at is None else f"at {_time(exit.row.at)}"
    if exit.kind == "deadline" and definition.deadline:
        return f"deadline {_time(definition.deadline.delay)}"
    return f"{exit.kind} {exit.key}".strip()


def _time(value: timedelta | datetime | str | None) -> str:
    if isinstance(value, timedelta):
        return show_duration(value)
    return value.isoformat() if isinstance(value, datetime) else str(value).removeprefix("=")

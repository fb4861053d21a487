"""A definition for people: as the lines of a state table, and as a Mermaid diagram."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from fsm_engine.definition.branches import as_definition, declared
from fsm_engine.definition.exits import Exit, exits_by_state
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import Definition, Lookup, State, Task, Timer, Undo
from fsm_engine.durations import show_duration
from fsm_engine.support.text import listing
from fsm_engine.values import Value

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


class Section(NamedTuple):
    """One state's part of the table. A state in a branch goes by its path, such as `review/legal/waiting`."""

    state: str
    work: list[str]
    lines: list[Line]
    table_path: str | None
    own_state: str | None
    """These two are as its instances have them. A branch that is just work has no state of its own."""


class Marks(NamedTuple):
    """A run through a diagram. Tables go by their paths, as instances have them."""

    states: set[tuple[str | None, str]]
    rows: dict[tuple[str | None, str, Path], list[int]]
    """By table, state and where it is written, the numbers of the moves that take a row."""


def table_lines(definition: Definition) -> list[Line]:
    return [line for section in table_sections(definition) for line in section.lines]


def table_sections(definition: Definition, prefix: str = "", table_path: str | None = None) -> Iterator[Section]:
    for name, exits in exits_by_state(definition).items():
        yield from _sections(definition, name, prefix + name, prefix, exits, table_path)


def _sections(
    definition: Definition, name: str, path: str, prefix: str, exits: list[Exit] | None, table_path: str | None
) -> Iterator[Section]:
    """Those of one state, and then of its branches. A branch that is just work is shown as one state."""
    work = work_of(definition.states[name])
    blank = Line(path, ", ".join(work), "", None, None, "")
    lines, inner = [], list[Section]()
    for label, branch in declared(definition.states[name]).items():
        table, start = as_definition(definition, name, label), f"{path}/{label}"
        its_path = "/".join(filter(None, (table_path, name, label)))
        if branch.states is None:
            inner += _sections(table, table.initial, start, "", None, its_path)
        else:
            inner += table_sections(table, f"{start}/", its_path)
            start += f"/{table.initial}"
        lines.append(blank._replace(trigger="branch", guard=branch.when, to=start))
    for exit in exits or ():
        row = exit.row
        changes = ", ".join([f"set {key}" for key in row.set] + [f"append {key}" for key in row.append])
        changes = changes if row.refuse is None else f"refuse: {_shown(row.refuse)}"
        to = row.to and prefix + row.to
        lines.append(blank._replace(trigger=trigger_of(definition, exit), guard=row.when, to=to, changes=changes))
    yield Section(path, work, lines or [blank], table_path, None if exits is None else name)
    yield from inner


def mermaid(definition: Definition, marks: Marks | None = None) -> str:
    style = ["classDef run fill:#fde2e1,stroke:#c0392b,stroke-width:2px,color:#000"] if marks else []
    drawn = _drawn_table(definition, "s", None, marks or Marks(set(), {}))
    return "\n".join(["stateDiagram-v2", *_indented([*style, *drawn])]) + "\n"


def _drawn_table(definition: Definition, prefix: str, path: str | None, marks: Marks) -> Iterator[str]:
    # States get ids of our own, so that no name can be read as syntax.
    ids = {name: f"{prefix}{position}" for position, name in enumerate(definition.states)}
    for name in definition.states:
        yield from _drawn_state(definition, name, ids[name], name, path, marks)
    yield f"[*] --> {ids[definition.initial]}"
    for name, exits in exits_by_state(definition).items():
        if not exits:
            yield f"{ids[name]} --> [*]"
        for exit in exits:
            label = _guarded(trigger_of(definition, exit), exit.row.when) + " is refused" * bool(exit.row.refuse)
            if numbers := marks.rows.get((path, name, exit.path)):
                label = f"move {listing(map(str, numbers))} = {label}"
            yield f"{ids[name]} --> {ids[exit.row.to or name]} : {_escaped(label)}"


def _drawn_state(
    definition: Definition, name: str, id: str, title: str, path: str | None, marks: Marks
) -> Iterator[str]:
    state = definition.states[name]
    work = ", ".join(work_of(state))
    if declared(state):
        # Mermaid refuses a description on a composite state, so the work goes in its title.
        yield from _composite(id, f"{title} ({work})", _drawn_branches(definition, name, id, path, marks))
        return
    yield f'state "{_escaped(title)}" as {id}'
    if work:
        yield f"{id} : {_escaped(work)}"
    if (path, name) in marks.states:
        yield f"class {id} run"


def _drawn_branches(
    definition: Definition, name: str, parent_id: str, path: str | None, marks: Marks
) -> Iterator[str]:
    for position, (label, branch) in enumerate(declared(definition.states[name]).items()):
        if position:
            yield "--"
        table, id = as_definition(definition, name, label), f"{parent_id}b{position}"
        title, inner = _guarded(label, branch.when), "/".join(filter(None, (path, name, label)))
        if branch.states is None:
            yield from _drawn_state(table, table.initial, id, title, inner, marks)
        else:
            yield from _composite(id, title, _drawn_table(table, f"{id}s", inner, marks))


def _composite(id: str, title: str, body: Iterable[str]) -> list[str]:
    return [f'state "{_escaped(title)}" as {id} {{', *_indented(body), "}"]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _guarded(text: str, when: str | None) -> str:
    return f"{text} if {when}" if when else text


def _escaped(text: str) -> str:
    """Mermaid's entity codes for all but plain words."""
    return _NOT_PLAIN.sub(lambda match: f"#{ord(match[0])};", " ".join(text.split()))


def work_of(state: State) -> list[str]:
    parts = {
        "settle": state.settle,
        "not cancellable": not state.cancellable,
        f"run {state.run}": state.run,
        "at most once": state.delivery == "at_most_once",
        "external": state.external,
        f"lookup {_beside(state, state.lookup_in_full)}": state.lookup,
        f"undo {_beside(state, state.undo)}": state.undo,
        f"pool {state.pool}": state.pool,
        "parallel": state.parallel,
        f"for each of {_shown(state.for_each)}": state.do,
        f"{_shown(state.max_parallel)} at a time": state.do,
        f"join {_shown(state.join)}": declared(state),
        f"call {state.call}": state.call,
        "detach": state.detach,
        f"end {state.end}": state.end,
    }
    return [text for text, applies in parts.items() if applies] + (_of_task(state.task) if state.task else [])


def _of_task(task: Task) -> list[str]:
    who = f"task for {' or '.join(map(_shown, task.roles or ['anyone']))}"
    but = f" but not {' or '.join(map(_shown, task.exclude))}" if task.exclude else ""
    counts = [f"{event} needs {_shown(count)}" for event, count in task.approvals.items()]
    return [who + but, *counts, *([f"due {_time(task.due)}"] if task.due else [])]


def _beside(state: State, part: Undo | Lookup | None) -> str:
    """Its name, and where it runs if that is not where the step does."""
    if part is None or state.is_external(part) == state.external:
        return part.run if part else ""
    return f"{part.run} ({'external' if part.external else 'in Python'})"


def _shown(template: Value) -> str:
    if isinstance(template, list):
        return f"[{listing(map(_shown, template))}]"
    return " ".join(str(template).removeprefix("=").split())


def trigger_of(definition: Definition, exit: Exit) -> str:
    if isinstance(exit.row, Timer):
        return f"after {_time(exit.row.delay)}" if exit.row.at is None else f"at {_time(exit.row.at)}"
    if exit.kind == "deadline" and definition.deadline:
        return f"deadline {_time(definition.deadline.delay)}"
    return f"{exit.kind} {exit.key}".strip()


def _time(value: timedelta | datetime | str | None) -> str:
    if isinstance(value, timedelta):
        return show_duration(value)
    return value.isoformat() if isinstance(value, datetime) else str(value).removeprefix("=")

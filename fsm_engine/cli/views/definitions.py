"""A definition as a table, and the problems found in one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from fsm_engine.cli.output import console, safe, safe_lines, say
from fsm_engine.cli.views.columns import broken_at_slashes, widths
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.errors import Problem
from fsm_engine.narration.phrases import counted
from fsm_engine.support.text import listing

if TYPE_CHECKING:
    from fsm_engine.definition.diagram import Line, Section
    from fsm_engine.definition.schema import Definition
    from fsm_engine.narration.proofs import Proof

_TITLES = ("State", "Work", "Trigger", "To")
_REFUSE = "refuse: "
_BORDERS = 3 * len(_TITLES) + 1


def problem_line(problem: Problem) -> Text:
    """As compilers write it, so that editors can jump to the line."""
    place = ":".join(str(part) for part in (problem.file, problem.line) if part)
    return Text.assemble(
        (f"{safe(place)}: " if place else "", "bold"),
        (f"{problem.severity}: ", "red" if problem.severity == "error" else "yellow"),
        safe(f"{problem.path}: {problem.message}" if problem.path else problem.message),
        *(f"\n{safe(line)}" for line in problem.run),
    )


def proof_lines(proofs: Mapping[str, Sequence[Proof]]) -> Iterator[Text]:
    """By process, those that hold, and then what they all assume."""
    from fsm_engine.narration.proofs import ASSUMPTIONS

    held = [(process, each) for process, its in proofs.items() for each in its if each.outcome == "holds"]
    for process, proof in held:
        values = f", tracking {listing(proof.values)}" if proof.values else ""
        yield Text.assemble(
            (f"{safe(process)}: ", "bold"),
            ("proved: ", "green"),
            safe(f"{proof.invariant}: {proof.statement}"),
            (safe(f" ({counted(proof.states, 'state')}{values})"), "dim"),
        )
    if held:
        yield Text("\n".join(["the proofs assume that:", *(f"  {each}" for each in ASSUMPTIONS)]), "dim")


def verdict(sound: Sequence[str], problems: Sequence[Problem], *, strict: bool) -> Text:
    errors = sum(problem.severity == "error" for problem in problems)
    warnings = f", {counted(len(problems) - errors, 'warning')}" if len(problems) > errors else ""
    if errors:
        return Text(counted(errors, "error") + warnings, "red")
    if strict and problems:
        return Text(f"{counted(len(problems), 'warning')}, and --strict allows none", "red")
    return Text(safe(f"ok{warnings}: {listing(sound)}"), "green")


def say_table(definition: Definition, sections: Iterable[Section]) -> None:
    from fsm_engine.narration import settings

    say(Text.assemble((safe(definition.name), "bold"), f" starts in {safe(definition.initial)}"))
    if definition.description:
        say(*beside_margin([("", [Text(line, "dim") for line in safe_lines(definition.description)])]))
    say(*(f"on the schedule {each.cron} ({each.timezone})" for each in definition.schedule))
    for name, written in settings.declared(definition).items():
        say(safe(f"{name}: {written}"))
    for kind, computed in ("identifier", definition.identifiers), ("label", definition.labels):
        for name, template in computed.items():
            say(safe(f"{kind} {name}: {' '.join(str(template).split())}"))
    blocks = [list(_rows(section)) for section in sections]
    columns = zip(_TITLES, *([cell.plain for cell in row] for rows in blocks for row in rows), strict=True)
    fitted = widths(list(columns), console().width - _BORDERS)
    table = Table(box=box.ROUNDED, border_style="dim")
    for at, title in enumerate(_TITLES):
        table.add_column(title, overflow="fold", width=fitted[at] if fitted else None)
    for rows in blocks:
        for row in rows:
            table.add_row(*(map(_fitted, row, fitted) if fitted else row))
        table.add_section()
    console().print(table)


def _rows(section: Section) -> Iterator[list[Text]]:
    exits = [line for line in section.lines if line.trigger]
    for name, work, line in zip_longest([section.state], section.work, exits):
        yield [
            Text(safe(name or ""), "bold"),
            Text(safe(work or "")),
            *(_exit(line) if line else (Text(), Text())),
        ]


def _fitted(cell: Text, width: int) -> Text:
    broken = broken_at_slashes(cell.plain, width)
    return cell if broken == cell.plain else Text(broken, cell.style)


def _exit(line: Line) -> tuple[Text, Text]:
    guard = f" if {safe(' '.join(line.guard.split()))}" if line.guard else ""
    changes = f"\n{safe(line.changes.removeprefix(_REFUSE))}" if line.changes else ""
    nowhere = "(refused)" if line.changes.startswith(_REFUSE) else "(stays)"
    # No row leaves its branch, so the branch's path would only take up room.
    to = line.to if line.trigger == "branch" else line.to and line.to.rpartition("/")[2]
    return (
        Text.assemble(safe(line.trigger), (guard, "cyan")),
        Text.assemble(safe(to or nowhere), (changes, "dim")),
    )

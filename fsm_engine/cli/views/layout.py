"""Blocks of text beside a margin."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from fsm_engine.cli.output import console

_NARROWEST = 20


def heading(title: str) -> list[Text]:
    return [Text(), Text(title, "bold")]


def beside_margin(rows: Iterable[tuple[str, Iterable[Text]]]) -> Iterator[Text]:
    """Each row's lines, with its margin before the first. Wrapped for a terminal, and left whole for a pipe."""
    terminal = console()
    width = terminal.width if terminal.is_terminal else None
    for margin, lines in rows:
        for line in lines:
            room = width and max(width - len(margin), _NARROWEST)
            for part in line.wrap(terminal, room, overflow="fold") if room and line.cell_len > room else [line]:
                joined = Text.assemble((margin, "dim"), part)
                joined.rstrip()
                yield joined
                margin = " " * len(margin)

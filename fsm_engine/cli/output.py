"""Writing to the terminal. Data goes to stdout, and everything else to stderr.

Nothing here reads markup. Text that came from a user passes through `safe` first.
"""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from fsm_engine.text import is_printable

_ROWS_AT_ONCE = 500


def safe(text: object) -> str:
    """On one line, with whatever a terminal would obey spelled out as an escape."""
    text = str(text)
    if is_printable(text):
        return text
    return "".join(char if is_printable(char) else ascii(char)[1:-1] for char in text)


def safe_lines(text: str) -> list[str]:
    return [safe(line.removesuffix("\r").expandtabs(4)) for line in text.rstrip().split("\n")]


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(*lines: Text | str) -> None:
    """Never wrapped or cut, so that ids and commands can be copied."""
    terminal = console()
    if terminal.is_terminal:
        terminal.print(*lines, sep="\n", soft_wrap=True)
    else:
        print(*lines, sep="\n", flush=True)


def say_aside(line: Text | str) -> None:
    console(stderr=True).print(line, soft_wrap=True)


def say_columns(headings: Sequence[str], rows: Iterable[Sequence[Text]]) -> bool:
    """Streams the rows, widening a column when a later one needs it. Returns whether there were any."""
    remaining = iter(rows)
    batch = list(islice(remaining, _ROWS_AT_ONCE))
    if not batch:
        return False
    batch.insert(0, [Text(heading, "bold") for heading in headings])
    widths = [0] * len(headings)
    while batch:
        widths = [max(width, *(row[column].cell_len for row in batch)) for column, width in enumerate(widths)]
        say(*(_aligned(row, widths) for row in batch))
        batch = list(islice(remaining, _ROWS_AT_ONCE))
    return True


def _aligned(row: Sequence[Text], widths: Sequence[int]) -> Text:
    line = Text()
    for cell, width in zip(row, widths, strict=True):
        line.append_text(cell).append(" " * (width - cell_len(cell.plain) + 2))
    line.rstrip()
    return line


def say_json(value: Any) -> None:
    # Only ASCII, so no character in it can command a terminal or depend on its encoding.
    print(json.dumps(to_jsonable_python(value), indent=2), flush=True)


def say_json_array(items: Iterable[Any]) -> None:
    """Streams one item to a line. If not even the first can be read, nothing is printed."""
    before = "[\n  "
    for item in items:
        sys.stdout.write(before + json.dumps(to_jsonable_python(item)))
        before = ",\n  "
    print("[]" if before.startswith("[") else "\n]", flush=True)


class _SafeFormatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that a line of a message cannot pass for a record.
        return "\n  ".join(safe_lines(super().format(record)))


@contextmanager
def logging_to_stderr(level: int = logging.INFO) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    # At INFO it narrates every migration.
    logging.getLogger("alembic").setLevel(logging.WARNING)
    root = logging.getLogger()
    previous = root.level
    root.addHandler(handler)
    root.setLevel(level)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(previous)

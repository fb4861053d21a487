"""Writing to the terminal. Data goes to stdout, and everything else to stderr.

Nothing here reads markup. Text that came from a user passes through `safe` first.
"""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from fsm_engine.support.masking import LOGGERS, masked
from fsm_engine.support.text import is_printable

Item = TypeVar("Item")

_ROWS_AT_ONCE = 500
_PARAMETER = re.compile(r"`(result|force|wait|ttl)`")


def safe(text: object) -> str:
    """On one line, with whatever a terminal would obey spelled out as an escape."""
    text = str(text)
    if is_printable(text):
        return text
    return "".join(char if is_printable(char) else ascii(char)[1:-1] for char in text)


def safe_lines(text: str) -> list[str]:
    return [safe(line.removesuffix("\r").expandtabs(4)) for line in text.rstrip().split("\n")]


def with_options(refusal: str) -> str:
    """The engine's messages name its parameters, which are options here."""
    return _PARAMETER.sub(r"--\1", refusal)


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


def peeked(items: Iterable[Item]) -> tuple[Item | None, Iterator[Item]]:
    """The first and all of them, from one reading: asking a search whether it is empty may cost all of it."""
    rest = iter(items)
    first = next(rest, None)
    return first, rest if first is None else chain([first], rest)


def say_columns(headings: Sequence[str], rows: Iterable[Sequence[Text | str]], *, live: bool = False) -> None:
    """Streams the rows, widening a column when a later one needs it. If `live`, no row waits for the next."""
    terminal, remaining, at_once = console(), iter(rows), 1 if live else _ROWS_AT_ONCE
    batch = list(islice(remaining, at_once))
    if batch:
        batch.insert(0, [Text(heading, "bold") for heading in headings])
    widths = [0] * len(headings)
    while batch:
        lengths = [[cell_len(str(cell)) for cell in row] for row in batch]
        widths = [max(column) for column in zip(widths, *lengths, strict=True)]
        lines = [_padded(row, used, widths) for row, used in zip(batch, lengths, strict=True)]
        if terminal.is_terminal:
            terminal.print(*(Text.assemble(*line) for line in lines), sep="\n", soft_wrap=True)
        else:
            print("\n".join("".join(map(str, line)).rstrip() for line in lines), flush=True)
        batch = list(islice(remaining, at_once))


def _padded(row: Sequence[Text | str], lengths: Sequence[int], widths: Sequence[int]) -> list[Text | str]:
    cells = zip(row, lengths, widths, strict=True)
    return [part for cell, length, width in cells for part in (cell, " " * (width - length + 2))][:-1]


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

    def formatMessage(self, record: logging.LogRecord) -> str:
        # The engine's own lines name their instance already.
        if record.name == "fsm_engine.step" and hasattr(record, "instance_id"):
            record.message = f"{record.instance_id!r}: {record.message}"
        return super().formatMessage(record)

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        # Our loggers mask for themselves, but the libraries that steps use log here too: httpx logs each URL.
        # Indented, so that a line of a message cannot pass for a record.
        return "\n  ".join(safe_lines(text if record.name in LOGGERS else masked(text)))


@contextmanager
def logging_to_stderr(level: int = logging.INFO) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    # At INFO they narrate every migration and every job.
    for library in "alembic", "apscheduler":
        logging.getLogger(library).setLevel(logging.WARNING)
    root = logging.getLogger()
    previous = root.level
    root.addHandler(handler)
    root.setLevel(level)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(previous)

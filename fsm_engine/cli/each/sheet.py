"""Finding the table in a CSV file: its separator, its header and its rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fsm_engine.cli.each.entries import folded
from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import listing

_SEPARATORS = ",;\t"
_EXCELS_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\n])"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_ROWS_SEARCHED_FOR_THE_HEADER = 100
_KEPT_AS_TEXT = re.compile(r'="((?>[^"]|"")*+)"')


class KeptText(str):
    """The text of a cell such as `="008"`, which is how an export keeps a spreadsheet from changing it."""


class Row(NamedTuple):
    line: int
    """Where it begins: a quoted cell may span lines."""
    last_line: int
    cells: list[str]


class Sheet(NamedTuple):
    separator: str
    above: list[Row]
    header: Row
    rows: list[Row]
    lines: list[str]
    skipped: dict[int, str]
    """The lines of the rows above the header, by their numbers."""


def read_sheet(file: str, text: str, names: list[str]) -> Sheet:
    """The header is the first row with the most of `names`, and the separator is the one that gives it."""
    # A cell may hold a long list. The engine's own limit on an input applies later.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines, known = io.StringIO(text).readlines(), set(map(folded, names))
    declared = _EXCELS_SEPARATOR_LINE.match(text)
    tops = {
        separator: _top_rows(file, lines, separator) for separator in (declared[1] if declared else _SEPARATORS)
    }
    candidates = [(separator, row) for separator, rows in tops.items() for row in rows]
    if not candidates:
        raise InvalidInput(f"{file} is empty")
    separator, header = max(candidates, key=lambda each: len(known.intersection(map(folded, each[1].cells))))
    if known.isdisjoint(map(folded, header.cells)):
        raise InvalidInput(
            f"{file}, line {header.line}: there is no header in {lines[header.line - 1].strip()!r:.60} or below;"
            f" it names the columns ({listing(names)}), with commas, semicolons or tabs between them."
            " If the ids are under another name, give it with --id-column"
        )
    first_line = 2 if declared else 1
    above = [row for row in tops[separator] if first_line <= row.line < header.line]
    numbers = [number for row in above for number in range(row.line, row.last_line + 1)]
    skipped = {number: line for number in numbers if (line := lines[number - 1].strip())}
    rows = _rows(file, lines[header.last_line :], separator, after=header.last_line, strict=True)
    return Sheet(separator, above, header, list(rows), lines, skipped)


def _content(cell: str) -> str:
    kept = _KEPT_AS_TEXT.fullmatch(cell)
    return KeptText(kept[1].replace('""', '"').strip()) if kept else cell


def _top_rows(file: str, lines: list[str], separator: str) -> list[Row]:
    # Not strict: a title may hold any quotes, and the separator may be the wrong one.
    rows: list[Row] = []
    with suppress(InvalidInput):
        rows.extend(islice(_rows(file, lines, separator, after=0, strict=False), _ROWS_SEARCHED_FOR_THE_HEADER))
    return rows


def _rows(file: str, lines: Iterable[str], separator: str, *, after: int, strict: bool) -> Iterator[Row]:
    """Those that are not empty."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), after + 1
    try:
        for cells in reader:
            row = Row(line, after + reader.line_num, [_content(cell.strip()) for cell in cells])
            if any(row.cells):
                yield row
            line = row.last_line + 1
    except csv.Error as error:
        advice = 'end a quoted cell with a quote, and write a quote inside it as ""'
        raise InvalidInput(f"{file}, line {line}: not valid CSV ({error}); {advice}") from None

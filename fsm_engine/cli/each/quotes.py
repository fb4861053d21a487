"""Telling a cell of several lines from rows that two stray quotes have swallowed. Both are valid CSV."""

import re

from fsm_engine.cli.each.columns import Column
from fsm_engine.cli.each.numbers import NUMBER_TYPES
from fsm_engine.cli.each.sheet import Row, Sheet

_TYPES_WITH_DIGITS = (*NUMBER_TYPES, "date", "datetime")


def swallows_rows(row: Row, sheet: Sheet, columns: list[Column]) -> bool:
    """Whether two of its lines would each be a row, if the quotes that join them were plain text."""
    if row.line == row.last_line:
        return False
    lines, separator = sheet.lines[row.line - 1 : row.last_line], sheet.separator
    ends = [[cell.strip() for cell in line.split(separator)] for line in (lines[0], lines[-1])]
    if all('"' in cells and len(cells) > columns[-1].position for cells in ends):
        return True
    # In prose a space follows each comma. It does so between cells only in a file that is written that way.
    is_spaced = f"{separator} " in sheet.lines[sheet.header.line - 1] + lines[0].partition('"')[0]
    gap = re.escape(separator) + ("" if is_spaced else "(?! )")
    cell = re.compile(rf'(?:^|{gap})((?:"[^"]*+")++(?={gap}|$)|(?:(?!{gap}).)*+)')
    return sum(_could_be_a_row(cell.findall(line), sheet, columns) for line in lines) > 1


def _could_be_a_row(cells: list[str], sheet: Sheet, columns: list[Column]) -> bool:
    if not columns[-1].position < len(cells) <= len(sheet.header.cells):
        return False
    texts = {column: cells[column.position].strip() for column in columns}
    return sum(map(bool, texts.values())) > 1 and all(_could_fill(*each) for each in texts.items())


def _could_fill(column: Column, text: str) -> bool:
    if not text:
        return not column.is_required
    return column.type not in _TYPES_WITH_DIGITS or text == '"' or any(map(str.isdigit, text))

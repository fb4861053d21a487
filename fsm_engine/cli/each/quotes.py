"""Telling a cell of several lines from rows that two stray quotes have swallowed. Both are valid CSV."""

import re
import unicodedata
from functools import cached_property

from fsm_engine.cli.each.columns import Column
from fsm_engine.cli.each.numbers import NUMBER_TYPES
from fsm_engine.cli.each.sheet import Row, Sheet

_TYPES_WITH_DIGITS = (*NUMBER_TYPES, "date", "datetime")


class Quotes:
    def __init__(self, sheet: Sheet, columns: list[Column]) -> None:
        self._sheet, self._columns = sheet, columns
        [self._id_at] = [column.position for column in columns if column.is_id]
        self._json_at = {column.position for column in columns if column.type in ("list", "dict")}

    def swallow_rows(self, row: Row) -> bool:
        """Whether its last line and another would each be a row, if the quotes that join them were plain text."""
        # Rows that were swallowed are no JSON, and are refused as that.
        if row.line == row.last_line or any("\n" in row.cells[at] for at in self._json_at if at < len(row.cells)):
            return False
        sheet = self._sheet
        lines, separator = sheet.lines[row.line - 1 : row.last_line], sheet.separator
        ends = [[cell.strip() for cell in line.split(separator)] for line in (lines[0], lines[-1])]
        if all('"' in cells and len(cells) > self._columns[-1].position for cells in ends):
            return True
        # In prose a space follows each comma. It does so between cells only in a file that is written that way.
        is_spaced = f"{separator} " in sheet.lines[sheet.header.line - 1] + lines[0].partition('"')[0]
        gap = re.escape(separator) + ("" if is_spaced else "(?! )")
        cell = re.compile(rf'(?:^|{gap})((?>"[^"]*+")++(?={gap}|$)|(?>(?!{gap}).)*+)')
        *others, last = (self._is_a_row(cell.findall(line)) for line in lines)
        return last and (any(others) or row is sheet.header)

    def _is_a_row(self, cells: list[str]) -> bool:
        """It fits the columns, and has an id like those of the file."""
        if not self._columns[-1].position < len(cells) <= len(self._sheet.header.cells):
            return False
        texts, id = {column: cells[column.position].strip() for column in self._columns}, cells[self._id_at]
        # A word, a separator and some more words are just as much a line of an address.
        if sum(map(bool, texts.values())) < 2 or (len(texts) == 2 and not any(map(str.isdigit, id))):
            return False
        return _form(id) in self._forms_of_ids and all(_could_fill(*each) for each in texts.items())

    @cached_property
    def _forms_of_ids(self) -> set[frozenset[str]]:
        return {_form(row.cells[self._id_at]) for row in self._sheet.rows if self._id_at < len(row.cells)}


def _form(id: str) -> frozenset[str]:
    """The kinds of character in it."""
    return frozenset(map(unicodedata.category, id.strip().strip('"')))


def _could_fill(column: Column, text: str) -> bool:
    if not text:
        return not column.is_required
    return column.type not in _TYPES_WITH_DIGITS or text == '"' or any(map(str.isdigit, text))

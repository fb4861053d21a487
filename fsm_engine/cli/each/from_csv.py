"""Entries from a sheet: one for each row, typed by the fields of the process."""

from fsm_engine.cli.each.cells import as_id, read_cell
from fsm_engine.cli.each.columns import Column, match_columns
from fsm_engine.cli.each.entries import Contents, Entry, Expected, Faults, Ids, folded
from fsm_engine.cli.each.numbers import NUMBER_TYPES, DecimalMark, suggested_mark
from fsm_engine.cli.each.quotes import Quotes
from fsm_engine.cli.each.sheet import Row, Sheet, read_sheet
from fsm_engine.narration.phrases import counted

_WORDS_OF_A_TOTAL = {"total", "totals", "subtotal"}
_LABELS_OF_A_TOTAL = _WORDS_OF_A_TOTAL | {
    "grandtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "somme",
    "suma",
    "totaal",
    "totale",
}


def csv_entries(file: str, text: str, expected: Expected) -> Contents:
    sheet = read_sheet(file, text, list(dict.fromkeys([expected.id_name, *(expected.fields or ())])))
    faults = Faults(file)
    columns = match_columns(sheet.header, expected, faults)
    faults.raise_any()
    reader = _RowReader(sheet, columns, faults, expected.decimal_mark)
    if reader.quotes.swallow_rows(sheet.header):
        faults.add(sheet.header.line, _stray_quotes(sheet.header))
    for row in sheet.above:
        if reader.could_be_a_header(row):
            # As after joining two exports, of which the second has more columns.
            faults.add(row.line, f"this reads as a header, and so does line {sheet.header.line}; keep only one")
        elif reader.could_be_data(row):
            # As after sorting a sheet together with its header.
            faults.add(
                row.line, f"this reads as data, above the header on line {sheet.header.line}; move or remove it"
            )
    entries = [reader.entry(row) for row in sheet.rows if reader.is_in_shape(row)]
    faults.raise_any()
    return Contents(entries, sheet.skipped)


def _stray_quotes(row: Row) -> str:
    return (
        f"a quote here and one on line {row.last_line} make one cell of lines that read as rows; remove both, and"
        " write out what a ditto mark stands for. If it is one cell, take the line breaks out of it, or use JSON"
    )


class _RowReader:
    def __init__(self, sheet: Sheet, columns: list[Column], faults: Faults, mark: str | None) -> None:
        self._sheet, self._columns, self._faults, self._ids = sheet, columns, faults, Ids()
        self.quotes = Quotes(sheet, columns)
        [self._id_column] = [column for column in columns if column.is_id]
        self._unnamed = [position for position, heading in enumerate(sheet.header.cells) if not heading]
        numeric = [column.position for column in columns if column.type in NUMBER_TYPES]
        numbers = {row.cells[at] for row in sheet.rows if self._has_every_cell(row) for at in numeric}
        self._decimal_mark = DecimalMark(mark, is_given=True) if mark else suggested_mark(numbers)

    def entry(self, row: Row) -> Entry:
        id, input = None, {}
        for column in self._columns:
            try:
                value = self._value(row, column)
                if column.is_id:
                    id = self._ids.claim(as_id(value, column.type), row.line)
            except ValueError as error:
                self._faults.add(row.line, error, column.heading)
                continue
            if value is not None and column.field is not None:
                input[column.field] = value
        return Entry(row.line, id, input)

    def could_be_a_header(self, row: Row) -> bool:
        cells = {folded(cell) for cell in row.cells if cell}
        headings = cells & {folded(column.heading) for column in self._columns}
        return len(headings) >= min(2, len(cells))

    def could_be_data(self, row: Row) -> bool:
        """Whatever its cells hold: a bad row is no title."""
        filled = {column for column in self._columns if any(row.cells[column.position : column.position + 1])}
        required = {column for column in self._columns if column.is_required}
        # A lone cell is a title, unless that is all that a row has.
        return filled >= required and len(filled) >= min(2, len(self._columns))

    def is_in_shape(self, row: Row) -> bool:
        if fault := self._misshapen(row):
            self._faults.add(row.line, fault)
        return not fault

    def _misshapen(self, row: Row) -> str | None:
        if self.quotes.swallow_rows(row):
            return _stray_quotes(row)
        # Even an empty cell too many or too few may mean that the others have moved.
        width = len(self._sheet.header.cells)
        if len(row.cells) > width or not self._has_every_cell(row):
            quote = f"put quotes around a value that holds {self._sheet.separator!r}"
            advice = quote if len(row.cells) > width else "give it every cell, even if empty, or remove it"
            return f"the row has {counted(len(row.cells), 'cell')} and the header has {width}; {advice}"
        for position in self._unnamed:
            if position < len(row.cells) and row.cells[position]:
                return f"{row.cells[position]!r:.60} is in column {position + 1}, which has no heading"
        id = row.cells[self._id_column.position]
        label = folded(id).removesuffix(":")
        if label in _LABELS_OF_A_TOTAL or _WORDS_OF_A_TOTAL.intersection(id.casefold().replace(":", " ").split()):
            return f"{id!r:.60} marks a row of totals; remove it, or give it another id"
        return "the row repeats the header; remove it" if label == folded(self._id_column.heading) else None

    def _has_every_cell(self, row: Row) -> bool:
        return len(row.cells) > self._columns[-1].position

    def _value(self, row: Row, column: Column) -> object:
        """None for an empty cell."""
        if text := row.cells[column.position]:
            return read_cell(text, column.type, self._decimal_mark)
        if column.is_required:
            reason = "every row needs its id" if column.is_id else "the field has no default"
            raise ValueError(f"the cell is empty, and {reason}")
        return None

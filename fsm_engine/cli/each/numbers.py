"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

NUMBER_TYPES = ("int", "float", "decimal")
SHORTENED = (
    "looks shortened by a spreadsheet, and may have lost digits; format the column as text and enter them all"
)

_PLAIN = re.compile(r"-?[0-9]+")


def _spelling(mark: str, other_mark: str) -> re.Pattern[str]:
    # A number with an exponent has no groups. Groups of two are Indian: 12,34,567.
    grouped = rf"(?!0|.*[eE])\d{{1,3}}(?P<gap>[{other_mark} \xa0\u202f\u2009'\u2019])(?:\d{{3}}(?P=gap))*\d{{3}}"
    indian = r"|(?!0)\d{1,2}(?:,\d\d)+,\d{3}" if other_mark == "," else ""
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?P<whole>\d+|{grouped}{indian}|(?=[{mark}]\d))"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,3}})?"
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class DecimalMark(NamedTuple):
    char: str | None
    is_given: bool
    """By the user, which settles every number. One that other numbers suggest settles only some."""


def suggested_mark(cells: Iterable[str]) -> DecimalMark:
    """The mark of those numbers that can be read in only one way. None if they disagree, or nothing tells."""
    marks = {mark for readings in map(_readings, cells) if len(readings) == 1 for mark in readings}
    return DecimalMark(marks.pop() if len(marks) == 1 else None, is_given=False)


def read_number(text: str, type: str, decimal_mark: DecimalMark) -> int | str:
    """A fraction is given as plain text, which keeps its digits. Raises ValueError."""
    readings = _readings(text)
    if not readings:
        raise ValueError(f"{text!r:.60} is not a number; write it as 1234.50, with no unit or other text")
    if decimal_mark.is_given:
        readings = {mark: number for mark, number in readings.items() if mark == decimal_mark.char}
        if not readings:
            raise ValueError(f"{text!r:.60} is not a number with the decimal mark {decimal_mark.char!r}")
    number, *others = set(readings.values())
    if others:
        number = _one_of_two(text, readings, type, decimal_mark.char)
    if type != "float" and int(number.as_tuple().exponent) > 0:
        raise ValueError(f"{text!r:.60} {SHORTENED}")
    if type != "int":
        return f"{number:f}"
    if not _is_whole(number):
        raise ValueError(f"{text!r:.60} is not a whole number")
    return int(number)


def _readings(text: str) -> dict[str, Decimal]:
    """By the decimal mark that each assumes."""
    if _PLAIN.fullmatch(text):
        return dict.fromkeys(_SPELLINGS, Decimal(text))
    readings = {}
    for mark, spelling in _SPELLINGS.items():
        if parts := spelling.fullmatch(text):
            sign, whole = parts["sign"].replace("\u2212", "-"), "".join(filter(str.isdecimal, parts["whole"]))
            readings[mark] = Decimal(f"{sign}{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
    return readings


def _one_of_two(text: str, readings: dict[str, Decimal], type: str, decimal_mark: str | None) -> Decimal:
    """For 1.234 and 1,234, where a wrong guess is wrong a thousand times over."""
    mark, other_mark = ".," if "." in text else ",."
    as_fraction, as_thousands = readings[mark], readings[other_mark]
    if decimal_mark == mark and type != "int":
        return as_fraction
    if decimal_mark == other_mark and type == "int" and not _is_whole(as_fraction):
        return as_thousands
    fraction = f"{as_fraction:f}0".replace(".", decimal_mark or mark)
    raise ValueError(
        f"in {text!r:.60}, the {mark!r} could mark thousands or decimals;"
        f" write {as_thousands:f} or {'a whole number with no mark' if type == 'int' else fraction},"
        " or say which mark the file uses with --decimal-mark"
    )


def _is_whole(number: Decimal) -> bool:
    return number == number.to_integral_value()

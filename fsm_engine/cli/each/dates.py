"""Dates and times as spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date

from fsm_engine.clock import parse_time

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_PART, _GAP = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?", r"[-/.,\s]{1,3}"
_SPELLING = re.compile(
    rf"{_PART}{_GAP}{_PART}{_GAP}{_PART}"
    r"(?:(?:t|,?\s+)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?P<half>[ap]m)?\s*(?:utc|(?P<offset>z|[-+]\d\d(?::?\d\d)?))?)?"
)


def read_date(text: str) -> str:
    """In ISO 8601. Raises ValueError."""
    if parts := _SPELLING.fullmatch(text.lower()):
        if parts["half"] == "am" and int(parts["hour"]) > 12:
            raise ValueError(f"{text!r:.60} is both before and after noon; correct the hour or remove the AM")
        days = sorted(_days(*parts.group(1, 2, 3)))
        if len(days) > 1:
            raise ValueError(f"{text!r:.60} could be {days[0]} or {days[1]}; write it so, with the year first")
        spelled = f"{days[0]}{_time_of_day(parts)}" if days else ""
    else:
        spelled = text
    try:
        parse_time(spelled)
    except ValueError:
        advice = "write it with the whole year first, as 2030-12-31 or 2030-12-31 09:30"
        raise ValueError(f"{text!r:.60} is not a date or time; {advice}") from None
    return spelled


def _days(first: str, second: str, third: str) -> set[date]:
    """Every day that the parts could name. What other rows hold is no proof: a sheet may mix both orders."""
    is_year_first = first.isdecimal() and len(first) == 4
    orders = [(first, second, third)] if is_year_first else [(third, second, first), (third, first, second)]
    days = set()
    for year, month, day in orders:
        if len(year) == 4:
            with suppress(ValueError):
                days.add(date(int(year), _MONTHS.get(month) or int(month), int(day)))
    return days


def _time_of_day(parts: re.Match[str]) -> str:
    if parts["hour"] is None:
        return ""
    hour = int(parts["hour"])
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    return f"T{hour:02}{parts['rest']}{(parts['offset'] or '').upper()}"

"""The days, hours and holidays of a calendar: read as people write them, and kept in one spelling.

Nothing here asks the `holidays` package, so a stored revision reads alike on every host.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime

from fsm_engine.support.text import brief, composed, did_you_mean

DAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
USUAL_DAYS = DAY_NAMES[:5]
MINUTES_A_DAY = 24 * 60

Shift = tuple[int, int]
"""Its start and its end, in minutes from midnight. A night shift ends past 24 hours."""

_NOON = 12 * 60
_MOST_CODES = 10
_FULL_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DASHES = "-\u2010-\u2015\u2212"
_UNTIL = re.compile(rf"[{_DASHES}]| to ")
_TIME = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2})(?::00)?)? ?(am|pm)?")
_CODE = re.compile(r"[A-Z]{2,}(-.{1,60})?")


def valid_days(written: object) -> tuple[str, ...]:
    """From Monday on. Raises ValueError."""
    if written is None:
        return USUAL_DAYS
    days = set[int]()
    for part in _parts(written, "mon-fri"):
        first, *rest = map(_day, _UNTIL.split(part, maxsplit=1))
        length = (rest[0] - first) % 7 if rest else 0
        days.update((first + each) % 7 for each in range(length + 1))
    return tuple(DAY_NAMES[day] for day in sorted(days))


def _day(written: str) -> int:
    word = written.strip().removesuffix(".")
    for day, name in enumerate(_FULL_NAMES):
        if len(word) >= 2 and f"{name}s".startswith(word):
            return day
    hint = did_you_mean(word, (*DAY_NAMES, *_FULL_NAMES)) or "; write days as mon-fri or [mon, wed]"
    raise ValueError(f"{brief(word)} is not a day of the week{hint}")


def valid_hours(written: object) -> tuple[str, ...]:
    """In order, and joined where they meet. Raises ValueError."""
    if written is None or written in ((), []):
        return ()
    given = [shift_of(part) for part in _parts(written, "09:00-17:00")]
    shifts: list[Shift] = []
    for start, end in sorted(given):
        if shifts and start <= shifts[-1][1]:
            shifts[-1] = shifts[-1][0], max(end, shifts[-1][1])
        else:
            shifts.append((start, end))
    last_start, last_end = shifts[-1]
    # `9-5` and `9-12, 1-5` would otherwise be taken for work at night.
    if last_end > MINUTES_A_DAY and last_start <= _NOON:
        raise ValueError("a night shift must begin after 12:00; write five in the afternoon as 17:00 or 5pm")
    if given != sorted(given) and last_end <= _NOON + 60:
        raise ValueError("the ranges are out of order; write five in the afternoon as 17:00 or 5pm")
    if last_end - MINUTES_A_DAY > shifts[0][0]:
        raise ValueError("the night shift runs into the hours of the next day")
    return tuple(f"{_clock(start)}-{_clock(end)}" for start, end in shifts)


def shift_of(text: str) -> Shift:
    """Raises ValueError."""
    match [_TIME.fullmatch(each.strip()) for each in _UNTIL.split(text)]:
        case [re.Match() as opening, re.Match() as closing]:
            start, end = _minutes(opening), _minutes(closing)
            if closing[3] == "pm" and not opening[3] and start + _NOON < end:
                start += _NOON
        case _:
            raise ValueError(f"{brief(text)} is not a range of hours: write it as 09:00-17:00")
    if start == end:
        raise ValueError(f"{brief(text)} ends as it begins; the whole day is 00:00-24:00")
    if start == MINUTES_A_DAY:
        raise ValueError(f"{brief(text)} begins when the day is over; a day begins at 00:00")
    return start, end if end > start else end + MINUTES_A_DAY


def _minutes(time: re.Match[str]) -> int:
    hour, minute, half = int(time[1]), int(time[2] or 0), time[3]
    if minute > 59 or hour * 60 + minute > MINUTES_A_DAY or (half and not 1 <= hour <= 12):
        raise ValueError(f"{brief(time[0])} is not a time of day")
    return (hour % 12 + 12 * (half == "pm") if half else hour) * 60 + minute


def _clock(minutes: int) -> str:
    hour, minute = divmod(minutes - MINUTES_A_DAY * (minutes > MINUTES_A_DAY), 60)
    return f"{hour:02}:{minute:02}"


def _parts(written: object, example: str) -> list[str]:
    items = _items(written)
    texts = [" ".join(item.lower().split()) for item in items if isinstance(item, str)]
    parts = [part.strip() for text in texts for part in re.split("[,;]| and ", text) if part.strip()]
    if not parts or len(texts) < len(items):
        raise ValueError(f"expected text such as {example}, or a list of that, not {brief(written)}")
    return parts


def _items(written: object) -> list[object]:
    return list(written) if isinstance(written, list | tuple | set | frozenset) else [written]


def valid_holidays(written: object) -> tuple[str, ...]:
    """Its dates in ISO 8601 and then its codes, each in order. Raises ValueError."""
    holidays = () if written is None else tuple(sorted(set(map(_holiday, _items(written)))))
    if len(codes_in(holidays)) > _MOST_CODES:
        raise ValueError(f"a calendar may have at most {_MOST_CODES} codes")
    return holidays


def _holiday(written: object) -> str:
    if written is False or written in ("no", "No"):
        raise ValueError('for Norway write "NO"; for no holidays, leave the key out')
    if isinstance(written, date) and not isinstance(written, datetime):
        return written.isoformat()
    if isinstance(written, str):
        if _CODE.fullmatch(code := as_code(written)) and "," not in code:
            # Its ISO code is the one that few people use.
            return re.sub(r"^UK\b", "GB", code)
        try:
            return date.fromisoformat(written.strip()).isoformat()
        except ValueError:
            pass
    raise ValueError(f"{brief(written)} is neither a code such as DE or DE-BY, nor a date such as 2030-12-24")


def as_code(name: str) -> str:
    return re.sub(rf"[{_DASHES}_/\s]+", "-", composed(name.strip().upper()))


def codes_in(holidays: Iterable[str]) -> list[str]:
    return [each for each in holidays if each[0].isalpha()]


def dates_in(holidays: Iterable[str]) -> frozenset[date]:
    return frozenset(date.fromisoformat(each) for each in holidays if each[0].isdigit())

"""Durations as people write them: 30, 500ms, 1h30m, 3 days, PT5M."""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Context, Decimal, localcontext

from fsm_engine.support.text import brief

Duration = timedelta | float | str

# Long enough for any process, and short enough that `now + duration` is always a valid date.
LONGEST = timedelta(days=365_000)

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "604800": "w wk wks week weeks",
        "86400": "d day days",
        "3600": "h hr hrs hour hours",
        "60": "m min mins minute minutes",
        "1": "s sec secs second seconds",
        "0.001": "ms millisecond milliseconds",
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)")
_PLAIN = re.compile(rf"(?:{_NUMBER}\s*[a-z]+(?:,?\s+)?){{1,6}}")
_ISO = re.compile(rf"p(?:{_NUMBER}[wd]){{0,2}}(?:t(?:{_NUMBER}[hms]){{1,3}})?")
_CALENDAR = re.compile(r"\d\s*(?:mo|months?|y|yrs?|years?)\b|^p[^t]*[ym]")
_EXACT = Context(prec=60, traps=[])
_EXAMPLES = "write it as 30s, 5m, 1h30m, 3 days or PT5M"


def parse_duration(value: object) -> timedelta:
    """Raises ValueError, saying what to write instead."""
    # The program around the engine may have lowered the precision of its own decimals.
    with localcontext(_EXACT):
        seconds = _seconds(value)
        if not seconds.is_finite() or not 0 <= seconds <= LONGEST.total_seconds():
            shown = brief(value) if isinstance(value, int) else str(value)
            raise ValueError(f"a duration must be between zero and 1,000 years, not {shown:.60}")
        return timedelta(microseconds=round(seconds * 1_000_000))


def parse_rate(value: object) -> tuple[float, int]:
    """How many, and in how many microseconds: "40/s", "100 per minute", "5/10s", or so many a second."""
    with suppress(ValueError):
        text = str(value) if isinstance(value, str | int | float | Decimal) else ""
        count, _, period = re.sub(r"\bper\b", "/", text, flags=re.IGNORECASE).partition("/")
        period = period.strip() or "s"
        length = parse_duration(period if re.match(_NUMBER, period) else f"1{period}")
        # A definition stores 15 digits, and what it stores must pass here again.
        number = float(f"{float(count):.15g}")
        if 0 < number < 1e12 and 0 < length.total_seconds() / number <= 86_400:
            return number, length // timedelta(microseconds=1)
    raise ValueError(f"{brief(value)} is not a rate: write it as 40/s or 100/min, from one a day")


def show_duration(duration: timedelta) -> str:
    """The shortest spelling that `parse_duration` reads back, after a minus sign if it is negative."""
    if duration < timedelta():
        return f"-{show_duration(-duration)}"
    minutes, seconds = divmod(duration.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    parts = {"d": duration.days, "h": hours, "m": minutes, "s": seconds, "ms": duration.microseconds / 1000}
    return "".join(f"{amount:.10g}{unit}" for unit, amount in parts.items() if amount) or "0s"


def _seconds(value: object) -> Decimal:
    if isinstance(value, timedelta):
        return Decimal(value // timedelta(microseconds=1)) / 1_000_000
    if isinstance(value, int) and value.bit_length() > 64:
        # Converting it would take time in the square of its length.
        return Decimal("Infinity")
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return Decimal(value)
    if not isinstance(value, str):
        raise ValueError(f"{brief(value)} is not a duration: {_EXAMPLES}")
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return Decimal(text)
    if _CALENDAR.search(text):
        raise ValueError(f"{brief(value)}: months and years vary in length; use days, or `at` with add_months")
    if re.fullmatch(rf"{_NUMBER}\s*M", value.strip()):
        raise ValueError(f"{brief(value)} could be minutes or months: write `min` for minutes, or use days")
    if _ISO.fullmatch(text):
        text = text[1:].replace("t", "")
    parts = _PART.findall(text) if _PLAIN.fullmatch(text) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise ValueError(f"{brief(value)} is not a duration: {_EXAMPLES}")
    return sum((Decimal(amount) * _UNITS[unit] for amount, unit in parts), Decimal())

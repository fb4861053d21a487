"""Time. Inside the engine a moment is a whole number of microseconds since 1970, in UTC."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Protocol

from fsm_engine.support.text import brief

Micros = int
SECOND: Micros = 1_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Clock(Protocol):
    """Stands in for the database's time."""

    def now(self) -> datetime: ...


def span(duration: timedelta) -> Micros:
    return duration // _MICROSECOND


def to_micros(moment: datetime) -> Micros:
    return span(moment - _EPOCH)


def to_datetime(moment: Micros) -> datetime:
    return _EPOCH + _MICROSECOND * moment


def to_optional_datetime(moment: Micros | None) -> datetime | None:
    return None if moment is None else to_datetime(moment)


def earliest(*moments: Micros | None) -> Micros | None:
    first = None
    for moment in moments:
        if moment is not None and (first is None or moment < first):
            first = moment
    return first


def parse_time(value: object) -> datetime:
    """Read a date, a datetime or their ISO 8601 text. With no offset, it is in UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            advice = "write it year first, as 2030-12-31 or 2030-12-31T09:30:00Z"
            raise ValueError(f"{brief(value)} is not a date or time: {advice}") from None
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC)
    raise ValueError(f"expected a date or time such as 2030-12-31T09:30:00Z, not {brief(value)}")


def show_moment(moment: Micros) -> str:
    """For a message."""
    return f"{to_datetime(moment):%Y-%m-%d %H:%M:%S} UTC"

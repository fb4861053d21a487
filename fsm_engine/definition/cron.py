"""Crontab lines, read on the wall clock of a time zone."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from fsm_engine.support.text import did_you_mean

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = "a minute, an hour, a day of the month, a month and a day of the week"
_LONGEST = 1_000


def valid_cron(line: str) -> str:
    """In one spelling. Raises ValueError."""
    fields = _NICKNAMES.get(line.strip().lower(), line).upper().split()
    # cronsim would read a sixth field as the seconds, where other tools read it as the year.
    if len(fields) != 5 or len(line) > _LONGEST:
        raise ValueError(f"{line!r:.60} is not a cron line: write {_FIELDS}, such as '30 9 * * MON-FRI'")
    try:
        next(CronSim(" ".join(fields), datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{line!r:.60} is not a cron line: {str(error).lower()}") from None
    except (StopIteration, ValueError, TypeError):
        raise ValueError(f"the cron line {line!r:.60} matches no date") from None
    return " ".join(fields)


def valid_timezone(name: str) -> str:
    """As the time zone database spells it. Raises ValueError."""
    if spelt := _zones().get(name.strip().replace(" ", "_").casefold()):
        return spelt
    hint = did_you_mean(name, _zones().values()) or "; use a name such as UTC or America/Sao_Paulo"
    raise ValueError(f"unknown time zone {name!r:.60}{hint}")


@cache
def _zones() -> dict[str, str]:
    # `localtime` would be another zone on each host.
    return {zone.casefold(): zone for zone in available_timezones() - {"localtime"}}


def tick_after(cron: str, timezone: str, moment: datetime) -> datetime | None:
    """The first that is later than `moment`, in UTC."""
    ticks = (tick.astimezone(UTC) for tick in CronSim(cron, moment.astimezone(ZoneInfo(timezone))))
    # In the hour that a clock change repeats, cronsim's first answer may lie in the past.
    return next((tick for tick in ticks if tick > moment), None)

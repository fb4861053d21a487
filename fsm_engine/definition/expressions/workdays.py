"""`add_workdays` and `add_work_hours`, and the calendar that they find in an expression's scope."""

import ast
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

from fsm_engine.definition.calendars import DAY_NAMES, MINUTES_A_DAY, codes_in, dates_in, shift_of
from fsm_engine.definition.expressions.allowance import NODE, Allowance
from fsm_engine.definition.expressions.operations import Unfit, as_time
from fsm_engine.definition.public_holidays import holidays_in, region_of
from fsm_engine.definition.schema import Calendar
from fsm_engine.values import Value, kind_of

NEEDS_HOURS = "add_work_hours() needs the working hours: give `calendar` a key such as `hours: 09:00-17:00`"

# No expression can spell this name.
_IN_SCOPE = "$calendar"
_WEEKS_IN_A_CENTURY = 5_218
_COST_OF_A_DAY = NODE
_COST_OF_A_SHIFT = 8 * NODE
_DAY, _HOUR, _SECOND = timedelta(days=1), timedelta(hours=1), timedelta(seconds=1)


class WorkingTime:
    """A calendar, compiled. It needs the `holidays` package only once it is asked about a day."""

    def __init__(self, calendar: Calendar) -> None:
        self.zone = ZoneInfo(calendar.timezone)
        self.weekdays = frozenset(map(DAY_NAMES.index, calendar.days))
        self.shifts = [shift_of(each) for each in calendar.hours]
        self.hours_a_week = len(self.weekdays) * sum(end - start for start, end in self.shifts) / 60
        self._dates, self._codes = dates_in(calendar.holidays), codes_in(calendar.holidays)

    def workdays(self, day: date, direction: int, allowed: Allowance) -> Iterator[date]:
        """From `day` on, or from it back."""
        while True:
            allowed.spend(_COST_OF_A_DAY * (1 + len(self._codes)))
            if day.weekday() in self.weekdays and not self._is_holiday(day):
                yield day
            day += direction * _DAY

    def _is_holiday(self, day: date) -> bool:
        for code in self._codes:
            region = region_of(code)
            if day.year not in region.years:
                raise Unfit(f"the holidays of {code} are known only from {region.years[0]} to {region.years[-1]}")
            if day in holidays_in(region, day.year):
                return True
        return day in self._dates

    def periods(self, near: date, direction: int, allowed: Allowance) -> Iterator[tuple[datetime, datetime]]:
        """The start and end of each shift, in UTC: from those that touch the day `near` on, or from them back."""
        has_nights = self.shifts[-1][1] > MINUTES_A_DAY
        # Where clocks go back over midnight, a day has begun while they show the one before.
        first = near + _DAY if direction < 0 else near - _DAY * has_nights
        for day in self.workdays(first, direction, allowed):
            for start, end in self.shifts[::direction]:
                allowed.spend(_COST_OF_A_SHIFT)
                yield self.when_clocks_reach(day, start), self.when_clocks_reach(day, end)

    def when_clocks_reach(self, day: date, minutes: int) -> datetime:
        """For the first time, in UTC. They reach a time that they skip as they jump over it."""
        wall = datetime.combine(day, time(), self.zone) + timedelta(minutes=minutes)
        moment, before_gap = wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC)
        if moment <= before_gap:
            return moment
        # Within one zone, Python compares wall clocks.
        seconds = range((moment - before_gap) // _SECOND)
        jump = bisect_left(seconds, wall, key=lambda each: (before_gap + each * _SECOND).astimezone(self.zone))
        return before_gap + jump * _SECOND

    def moment_of(self, value: Value) -> datetime:
        """In UTC. A date is its start here, since its midnight in UTC may be the day before."""
        if isinstance(value, str):
            with suppress(ValueError):
                value = date.fromisoformat(value.strip())
        return self.when_clocks_reach(value, 0) if type(value) is date else as_time(value).astimezone(UTC)

    def shown(self, moment: datetime) -> datetime:
        """With a fixed offset, as in storage."""
        there = moment.astimezone(UTC).astimezone(self.zone)
        return there.replace(tzinfo=timezone(there.utcoffset() or timedelta(), there.tzname() or ""), fold=0)


def _add_workdays(calendar: WorkingTime, allowed: Allowance, moment: Value, days: Value, /) -> datetime:
    if type(days) not in (int, float, Decimal):
        raise TypeError(f"add_workdays() needs a whole number of days, not {kind_of(days)}")
    _within_reach(days, len(calendar.weekdays))
    if days != int(days):
        raise Unfit("add_workdays() needs a whole number of days; for a part of one, use add_work_hours()")
    start, direction = calendar.moment_of(moment).astimezone(calendar.zone), -1 if days < 0 else 1
    workdays = calendar.workdays(start.date() + direction * _DAY * bool(days), direction, allowed)
    for _ in range(abs(int(days)) or 1):
        day = next(workdays)
    if day == start.date():
        return calendar.shown(start)
    return calendar.shown(datetime.combine(day, start.time().replace(fold=0), calendar.zone))


def _add_work_hours(calendar: WorkingTime, allowed: Allowance, moment: Value, hours: Value, /) -> datetime:
    if not calendar.shifts:
        raise Unfit(NEEDS_HOURS)
    if type(hours) not in (int, float, Decimal, timedelta):
        raise TypeError(f"add_work_hours() needs a number of hours or a duration, not {kind_of(hours)}")
    _within_reach(hours / _HOUR if type(hours) is timedelta else hours, calendar.hours_a_week)
    left = hours if type(hours) is timedelta else timedelta(hours=float(hours))
    start, direction, left = calendar.moment_of(moment), -1 if left < timedelta() else 1, abs(left)
    periods = calendar.periods(start.astimezone(calendar.zone).date(), direction, allowed)
    while True:
        opens, closes = next(periods)
        opens, closes = (max(opens, start), closes) if direction > 0 else (opens, min(closes, start))
        if opens < closes:
            if left <= closes - opens:
                return calendar.shown(opens + left if direction > 0 else closes - left)
            left -= closes - opens


def _within_reach(amount: Value, a_week: float) -> None:
    if not abs(amount) <= int(a_week * _WEEKS_IN_A_CENTURY):
        raise Unfit("that is more than 100 years of working time")


CALENDAR_FUNCTIONS: dict[str, Callable[..., datetime]] = {
    "add_workdays": _add_workdays,
    "add_work_hours": _add_work_hours,
}
"""Each takes the calendar and the allowance ahead of its operands."""

_USUAL = WorkingTime(Calendar())


def scope_of(calendar: Calendar) -> dict[str, Value]:
    """What to add to a scope, so that its expressions count by this calendar."""
    return {} if calendar.is_usual else {_IN_SCOPE: WorkingTime(calendar)}


def calendar_in(scope: Mapping[str, Value]) -> WorkingTime:
    calendar: WorkingTime = scope.get(_IN_SCOPE, _USUAL)
    return calendar


def calendar_calls(tree: ast.AST) -> set[str]:
    called = {getattr(node.func, "id", "") for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return called & CALENDAR_FUNCTIONS.keys()

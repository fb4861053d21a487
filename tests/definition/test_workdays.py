"""`add_workdays` and `add_work_hours`, by examples and against a reference that walks the clock."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import holidays
import pytest

from fsm_engine import Calendar
from fsm_engine.definition import public_holidays
from fsm_engine.definition.expressions.allowance import Allowance
from fsm_engine.definition.expressions.templates import ExpressionError, parse
from fsm_engine.definition.expressions.workdays import scope_of

OFFICE = {"timezone": "Europe/Berlin", "hours": "09:00-17:00", "holidays": "DE-BY"}
DAILY = {"timezone": "Europe/Berlin", "days": "mon-sun"}
LUNCH = {"hours": ["09:00-12:00", "13:00-17:00"]}
NIGHTS = {"hours": "22:00-06:00"}


def added(function, calendar, t, n):
    result = parse(f"{function}(t, n)")({"t": t, "n": n, **scope_of(Calendar(**calendar))})
    assert type(result.tzinfo) is timezone
    return result


def shown(moment):
    return moment.isoformat(timespec="minutes")


# 2030-01-04 is a Friday. Berlin's clocks change on 31 March and 27 October.
@pytest.mark.parametrize(
    ("calendar", "t", "n", "expected"),
    [
        ({}, "2030-01-04T10:00Z", 1, "2030-01-07T10:00+00:00"),
        ({}, "2030-01-05T10:00Z", 1, "2030-01-07T10:00+00:00"),
        ({}, "2030-01-05T10:00Z", 0, "2030-01-07T10:00+00:00"),
        ({}, "2030-01-04T23:00Z", 0, "2030-01-04T23:00+00:00"),
        ({}, "2030-01-06T10:00Z", -1, "2030-01-04T10:00+00:00"),
        ({}, "2030-01-04T10:00Z", Decimal("5.0"), "2030-01-11T10:00+00:00"),
        ({"days": "sun-thu"}, "2030-01-03T10:00Z", 1, "2030-01-06T10:00+00:00"),
        (OFFICE, "2030-01-03T23:30Z", 1, "2030-01-07T00:30+01:00"),
        (OFFICE, "2030-03-29T10:00+01:00", 1, "2030-04-01T10:00+02:00"),
        (OFFICE, "2030-06-19T10:00+02:00", 1, "2030-06-21T10:00+02:00"),
        (OFFICE | {"holidays": "DE-BE"}, "2030-06-19T10:00+02:00", 1, "2030-06-20T10:00+02:00"),
        ({"holidays": ["DE", "2030-12-24"]}, "2030-12-23T10:00Z", 1, "2030-12-27T10:00+00:00"),
        ({"holidays": "NO"}, "2030-05-16T10:00Z", 1, "2030-05-20T10:00+00:00"),
        ({"holidays": "US"}, "2021-12-30T10:00Z", 1, "2022-01-03T10:00+00:00"),
        ({"timezone": "America/New_York"}, date(2030, 1, 7), 1, "2030-01-08T00:00-05:00"),
        ({"timezone": "America/New_York"}, "2030-01-07", 1, "2030-01-08T00:00-05:00"),
        (DAILY, "2030-03-30T02:30+01:00", 1, "2030-03-31T03:30+02:00"),
        (DAILY, "2030-03-30T02:30+01:00", 2, "2030-04-01T02:30+02:00"),
        (DAILY, "2030-10-28T02:30+01:00", -1, "2030-10-27T02:30+02:00"),
        (DAILY, "2030-10-27T02:30+01:00", 0, "2030-10-27T02:30+01:00"),
    ],
)
def test_workdays(calendar, t, n, expected):
    assert shown(added("add_workdays", calendar, t, n)) == expected


@pytest.mark.parametrize(
    ("calendar", "t", "n", "expected"),
    [
        (OFFICE, "2030-01-04T16:00+01:00", 1.5, "2030-01-07T09:30+01:00"),
        (OFFICE, "2030-01-04T16:00+01:00", timedelta(minutes=90), "2030-01-07T09:30+01:00"),
        (OFFICE, "2030-01-04T16:40+01:00", Decimal(1) / 3, "2030-01-04T17:00+01:00"),
        (OFFICE, "2030-01-05T12:00+01:00", 1, "2030-01-07T10:00+01:00"),
        (OFFICE, "2030-01-04T09:00+01:00", 8, "2030-01-04T17:00+01:00"),
        (OFFICE, "2030-01-04T17:00+01:00", -8, "2030-01-04T09:00+01:00"),
        (OFFICE, "2030-01-07T10:00+01:00", -2, "2030-01-04T16:00+01:00"),
        (OFFICE, "2030-01-04T12:34+01:00", 0, "2030-01-04T12:34+01:00"),
        (OFFICE, "2030-01-04T17:00+01:00", 0, "2030-01-07T09:00+01:00"),
        (OFFICE, date(2030, 1, 1), 8, "2030-01-02T17:00+01:00"),
        (LUNCH, "2030-01-04T11:00Z", 2, "2030-01-04T14:00+00:00"),
        ({"hours": "00:00-24:00"}, "2030-01-04T12:00Z", 12, "2030-01-05T00:00+00:00"),
        (NIGHTS, "2030-01-05T05:00Z", 2, "2030-01-07T23:00+00:00"),
        (NIGHTS, "2030-01-07T05:00Z", -1, "2030-01-05T05:00+00:00"),
        (DAILY | NIGHTS, "2030-03-30T22:00+01:00", 7, "2030-03-31T06:00+02:00"),
        (DAILY | NIGHTS, "2030-10-26T22:00+02:00", 9, "2030-10-27T06:00+01:00"),
        (DAILY | {"hours": "02:30-04:00"}, date(2030, 3, 31), 0, "2030-03-31T03:00+02:00"),
    ],
)
def test_work_hours(calendar, t, n, expected):
    assert shown(added("add_work_hours", calendar, t, n)) == expected


@pytest.mark.parametrize(
    ("function", "calendar", "t", "n", "words"),
    [
        ("add_workdays", {}, "2030-01-01", 1.5, "needs a whole number of days"),
        ("add_workdays", {}, "2030-01-01", True, "needs a whole number of days, not"),
        ("add_workdays", {}, "soon", 1, "the text is not a date or time"),
        ("add_workdays", {}, "2030-01-01", -(10**400), "more than 100 years"),
        ("add_workdays", {}, "9999-12-30", 5, "out of range"),
        ("add_workdays", OFFICE, "2100-12-30", 5, "DE-BY are known only from 199. to 2100"),
        ("add_workdays", OFFICE, "1980-01-01", 1, "DE-BY are known only from"),
        ("add_work_hours", {}, "2030-01-01", 1, "needs the working hours"),
        ("add_work_hours", OFFICE, "2030-01-01", "4", "needs a number of hours or a duration, not text"),
        ("add_work_hours", OFFICE, "2030-01-01", 1e300, "more than 100 years"),
        ("add_work_hours", {"hours": "09:00-09:01"}, "2030-01-01", timedelta(hours=500), "more than 100 years"),
    ],
)
def test_refusals_quote_no_value(function, calendar, t, n, words):
    with pytest.raises(ExpressionError, match=words) as refusal:
        added(function, calendar, t, n)
    assert t not in str(refusal.value)


@pytest.mark.parametrize("function", ["add_workdays", "add_work_hours"])
def test_the_days_that_are_passed_are_charged(function):
    scope, expression = scope_of(Calendar(**LUNCH)), parse(f"{function}('2030-01-01', n).year")
    assert expression(scope | {"n": 10}, Allowance(share=1_000)) == 2030
    with pytest.raises(ExpressionError, match="too much work"):
        expression(scope | {"n": 5_000}, Allowance(share=1_000))


def test_a_comprehension_sees_the_calendar():
    days = parse("[add_workdays('2030-06-18', n).day for n in [1, 2]]")(scope_of(Calendar(**OFFICE)))
    assert days == [19, 21]


def test_threads_that_fill_the_cache_together_miss_no_holiday():
    def from_christmas_eve(year):
        return added("add_workdays", {"days": "mon-sun", "holidays": "DE"}, date(year, 12, 24), 1).day

    public_holidays.holidays_in.cache_clear()
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(from_christmas_eve, sorted([*range(2030, 2060)] * 8))) == {27}


QUARTER, DAY = timedelta(minutes=15), timedelta(days=1)
NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
# Changes at night, at midnight and of half an hour, and a zone with none.
CHANGES = {
    "Europe/Berlin": ["2030-03-31", "2030-10-27"],
    "America/Santiago": ["2024-04-07", "2024-09-08"],
    "America/Havana": ["2024-03-10", "2024-11-03"],
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],
    "Asia/Kathmandu": ["2030-12-27"],
}


class Reference:
    """A random calendar and start, all on quarters of an hour."""

    def __init__(self, chance):
        name = chance.choice(list(CHANGES))
        self.zone, around = ZoneInfo(name), datetime.fromisoformat(chance.choice(CHANGES[name]))
        self.start = around.replace(tzinfo=UTC) + chance.randint(-200, 200) * QUARTER
        self.days = chance.sample(NAMES, chance.randint(4, 7))
        dates = [around.date() + chance.randint(-6, 6) * DAY for _ in range(2)]
        self.off = {*dates, *holidays.country_holidays("DE", subdiv="BY", years=[around.year, around.year + 1])}
        edges = sorted({*chance.sample(range(14), 2), *chance.sample(range(14, 97), 4)})
        if edges[-1] in range(49, 96) and chance.random() < 0.5:
            edges = [*edges[1:], edges[0] + 96]
        ranges = list(zip(edges[::2], edges[1::2], strict=True))
        self.quarters = {quarter for start, end in ranges for quarter in range(start, end)}
        hours = ["-".join(f"{each // 4 % 24}:{each % 4 * 15:02}" for each in pair) for pair in ranges]
        self.calendar = {"timezone": name, "days": self.days, "hours": hours, "holidays": ["DE-BY", *dates]}

    def wall(self, moment):
        return moment.astimezone(self.zone).replace(tzinfo=None)

    def is_workday(self, wall):
        return NAMES[wall.weekday()] in self.days and wall.date() not in self.off

    def is_open(self, moment):
        furthest = max(self.wall(moment - back * QUARTER) for back in range(5))
        quarter = furthest.hour * 4 + furthest.minute // 15
        today = quarter in self.quarters and self.is_workday(furthest)
        return today or (quarter + 96 in self.quarters and self.is_workday(furthest - DAY))

    def after_quarters(self, count):
        moment = self.start
        while count == 0 and not self.is_open(moment):
            moment += QUARTER
        while count > 0:
            count, moment = count - self.is_open(moment), moment + QUARTER
        while count < 0:
            count, moment = count + self.is_open(moment - QUARTER), moment - QUARTER
        return moment

    def after_days(self, count):
        wall = self.wall(self.start)
        if count == 0 and self.is_workday(wall):
            return self.start
        walls = (wall + each * (-DAY if count < 0 else DAY) for each in range(1, 60))
        wanted = list(filter(self.is_workday, walls))[max(abs(count) - 1, 0)]
        moment = wanted.replace(tzinfo=UTC) - DAY
        while self.wall(moment + QUARTER) < wanted:
            moment += QUARTER
        return moment + (wanted - self.wall(moment))


@pytest.mark.parametrize("seed", range(4))
def test_random_calendars_agree_with_the_reference(seed):
    chance = random.Random(seed)
    for _ in range(100):
        case = Reference(chance)
        days, quarters = chance.randint(-4, 4), chance.choice([0, *chance.choices(range(-90, 90), k=7)])
        about = case.calendar, case.start, days, quarters
        assert added("add_workdays", case.calendar, case.start, days) == case.after_days(days), about
        after = added("add_work_hours", case.calendar, case.start, quarters / 4)
        assert after == case.after_quarters(quarters), about
        assert after.utcoffset() == after.astimezone(case.zone).utcoffset()

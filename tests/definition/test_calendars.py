"""How a calendar is written, stored and checked."""

import subprocess
import sys
from datetime import date

import pytest

from fsm_engine import Calendar, Definition
from fsm_engine.definition.schema import canonical, digest
from tests.definition.marked import assert_marked_problems, whole

HEAD = "name: p\ninitial: a\nstates: {a: {end: completed}}\n"


@pytest.mark.parametrize(
    ("key", "stored", "spellings"),
    [
        ("timezone", "America/New_York", ["america/new york"]),
        ("days", ("mon", "tue"), ["[Tue, Mon]", "mon-tue", "Mondays and Tues.", "Mo, Tu", "[mon, mon-tue]"]),
        ("days", ("mon", "tue", "wed", "thu", "sun"), ["Sunday-Thursday", "sun \u2013 thurs", "SUN to THU"]),
        ("hours", ("09:00-17:00",), ["9:00 - 17:00", "09:00\u201317:00", "9-17", "9am to 5 PM", "9.00-17.00"]),
        ("hours", ("09:00-17:00",), ["[12:00-17:00, 09:00-12:00]", "[9-17, 10-11]", "09:00:00-17:00:00"]),
        ("hours", ("09:00-12:00", "13:00-17:30"), ["[13-17:30, 9-12]", "9-12pm, 1-5:30pm"]),
        ("hours", ("18:00-24:00",), ["18:00-00:00", "6pm-12am"]),
        ("hours", ("00:00-24:00",), ["0-24", "[12-24, 0-12]"]),
        ("hours", ("22:00-06:00",), ["10pm-6am", "[22-23, 23-6]"]),
        ("holidays", ("DE-BY",), ["DE-BY", "de_by", "[De By]", "DE\u2013BY"]),
        ("holidays", ("NO",), ["NO"]),
        ("holidays", ("GB-SCT",), ["uk-sct"]),
        ("holidays", ("NZ-SOUTH-CANTERBURY",), ["NZ-South Canterbury"]),
        ("holidays", ("2030-12-24",), ["2030-12-24", "['2030-12-24', 2030-12-24]"]),
        ("holidays", ("2030-01-02", "2030-12-24", "AT", "DE"), ["[de, 2030-12-24, AT, 2030-01-02]"]),
    ],
)
def test_every_spelling_is_stored_alike(load, key, stored, spellings):
    for spelling in spellings:
        definition = load(f"{HEAD}calendar:\n  {key}: {spelling}")
        assert canonical(definition)["calendar"] == {key: stored}
        assert digest(Definition.model_validate(canonical(definition))) == digest(definition)


def test_defaults_make_no_new_revision(load):
    assert canonical(load(HEAD)) == {"name": "p", "initial": "a", "states": {"a": {"end": "completed"}}}
    for calendar in "{}", "{timezone: utc, days: Monday-Friday, hours: [], holidays: []}", "{days: , holidays: }":
        assert digest(load(f"{HEAD}calendar: {calendar}")) == digest(load(HEAD))


def test_the_model_takes_python_values():
    built = Calendar(days={"Sat", "Sun"}, holidays=[date(2030, 12, 24)])
    assert built.model_dump() == {"days": ("sat", "sun"), "holidays": ("2030-12-24",)}


@pytest.mark.parametrize(
    "line",
    [
        "timezone: Europe/Berln  # error: did you mean 'Europe/Berlin'",
        "days: mon-firday  # error: did you mean 'friday'",
        "days: t  # error: is not a day of the week",
        "days: [1, 2]  # error: expected text such as mon-fri",
        "days: []  # error: expected text such as mon-fri",
        "hours: 8  # error: expected text such as 09:00-17:00",
        "hours: [09:00, 17:00]  # error: is not a range of hours",
        "hours: 09:00-24:01  # error: is not a time of day",
        "hours: 09:60-17:00  # error: is not a time of day",
        "hours: 9am-17pm  # error: is not a time of day",
        "hours: 00:00-00:00  # error: the whole day is 00:00-24:00",
        "hours: 24:00-06:00  # error: a day begins at 00:00",
        "hours: 9-5  # error: write five in the afternoon as 17:00",
        "hours: 9-12, 1-5  # error: write five in the afternoon as 17:00",
        "hours: [05:00-08:00, 22:00-06:00]  # error: runs into the hours of the next day",
        "holidays: XX  # error: knows no country 'XX'",
        "holidays: Germany  # error: use its two-letter ISO code",
        "holidays: DE-XX  # error: knows no subdivision 'XX' of DE",
        "holidays: DE-Bayern  # error: by its code, 'DE-BY'",
        "holidays: DEU  # error: by its code, 'DE'",
        'holidays: no  # error: for Norway write "NO"',
        'holidays: false  # error: for Norway write "NO"',
        "holidays: [24.12.2030]  # error: nor a date such as 2030-12-24",
        "holidays: [2030-12-24T10:00:00]  # error: nor a date such as 2030-12-24",
        "holidays: [AT, BE, CH, DE, DK, ES, FI, FR, IT, NL, PL]  # error: at most 10 codes",
        "holiday: DE  # error: did you mean 'holidays'",
    ],
)
def test_a_mistake_is_reported_on_its_line(examine_text, line):
    text = f"{HEAD}calendar:\n  {line}\n"
    assert_marked_problems(examine_text(text), text)


@pytest.mark.parametrize(
    "case",
    [
        """
        a:
          after:
            - {to: z, at: "=add_workdays(now, 1)", set: {x: "='add_work_hours(now, 1)'"}}
            - {to: z, at: "=add_work_hours(now, 1)"}  # error: needs the working hours
          for_each: [1]
          do:
            run: work
            args:
              due: =add_work_hours(now, item)  # error: needs the working hours
          next: z
        ---
        calendar: {timezone: Asia/Tokyo}
        """,
        """
        a: {next: z}
        ---
        deadline: =add_work_hours(now, 1) - now  # error: needs the working hours
        schedule:
          cron: "@daily"
          input:
            due: =now or add_work_hours(now, 1)  # error: needs the working hours
        """,
        """
        a: {after: {to: z, at: "=add_work_hours(now, 1)"}}
        ---
        calendar: {hours: nine to five}  # error: is not a range of hours
        """,
        """
        a:
          after:
            - {to: z, at: "=add_workday(now, 1)"}  # error: did you mean 'add_workdays'
            - {to: z, at: "=add_workdays(now)"}  # error: missing a required argument: 'days'
        """,
    ],
)
def test_expressions_are_checked_against_the_calendar(examine_text, case):
    assert_marked_problems(examine_text(whole(case)), whole(case))


def test_dates_alone_do_not_load_the_package():
    program = (
        "import sys; from fsm_engine import Calendar;"
        "from fsm_engine.definition.expressions import templates, workdays;"
        "scope = workdays.scope_of(Calendar(holidays=['2030-01-02']));"
        "print(templates.parse('add_workdays(\"2030-01-01\", 1).day')(scope), 'holidays' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3 False\n"

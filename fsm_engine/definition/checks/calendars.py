"""Checks of the calendar: its holidays can be looked up, and it has the hours that expressions count."""

from fsm_engine.definition.calendars import codes_in
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path, parse
from fsm_engine.definition.expressions.workdays import NEEDS_HOURS, calendar_calls
from fsm_engine.definition.public_holidays import HolidaysUnavailable, region_of


def check(root: Subject) -> None:
    for code in codes_in(root.definition.calendar.holidays):
        try:
            region_of(code)
        except HolidaysUnavailable as error:
            root.error(("calendar", "holidays"), str(error))


def check_expression(subject: Subject, path: Path, source: str) -> None:
    """Of one that parses."""
    if subject.definition.calendar.hours or "add_work_hours" not in source:
        return
    is_reported = subject.root.damage.near("calendar") or subject.was_left_out("hours")
    if not is_reported and "add_work_hours" in calendar_calls(parse(source).tree):
        subject.error(path, NEEDS_HOURS)

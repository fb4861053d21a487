"""Checks of schedules: each tick must be able to start an instance."""

from datetime import UTC, datetime

from fsm_engine.definition.checks import calendars
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import (
    ExpressionError,
    Path,
    compile_template,
    expressions_in,
    parse,
)
from fsm_engine.definition.expressions.workdays import scope_of
from fsm_engine.definition.fields import FieldTable
from fsm_engine.definition.schema import Schedule
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import Limits

_SOME_TICK = datetime(2030, 6, 15, 12, tzinfo=UTC)


def check(root: Subject, limits: Limits) -> None:
    # A faulty field cannot be compiled, and has been reported.
    is_sound = not root.source.has_errors
    # The tick is made up, and the holidays of its year may not be known yet.
    calendar = scope_of(root.definition.calendar.model_copy(update={"holidays": ()}))
    for position, schedule in enumerate(root.definition.schedule):
        here = ("schedule", position, "input")
        if _reads_only_the_tick(root, schedule, here) and is_sound:
            try:
                given = compile_template(schedule.input)({"now": _SOME_TICK, **calendar})
                FieldTable(root.definition.input).validate(given, "input", limits)
            except (ExpressionError, InvalidInput) as error:
                for line in str(error).split("\n"):
                    root.error(here, f"a tick could not start an instance: {line}")


def _reads_only_the_tick(root: Subject, schedule: Schedule, here: Path) -> bool:
    found = len(root.source.problems)
    for place, source in expressions_in(schedule.input, here):
        try:
            names = parse(source).names
        except ExpressionError as error:
            root.error(place, str(error))
            continue
        calendars.check_expression(root, place, source)
        for name in sorted(map(str, names - {"now"})):
            root.error(place, f"unknown name {name!r}; a schedule's input reads only `now`, the time of the tick")
    return len(root.source.problems) == found

"""The settings that hold for a whole definition: its tenant, its priority and its calendar."""

from fsm_engine.definition.calendars import USUAL_DAYS, codes_in
from fsm_engine.definition.schema import Calendar, Definition
from fsm_engine.narration.phrases import counted


def declared(definition: Definition) -> dict[str, str]:
    """Only those that it has."""
    calendar = None if definition.calendar.is_usual else _in_brief(definition.calendar)
    settings = {"tenant": definition.tenant, "priority": definition.priority, "calendar": calendar}
    return {name: " ".join(str(each).split()) for name, each in settings.items() if each is not None}


def _in_brief(calendar: Calendar) -> str:
    days = "mon-fri" if calendar.days == USUAL_DAYS else ", ".join(calendar.days)
    working = " ".join([days, ", ".join(calendar.hours), f"({calendar.timezone})"])
    days_off = [f"the holidays of {', '.join(codes)}"] if (codes := codes_in(calendar.holidays)) else []
    if dates := len(calendar.holidays) - len(codes):
        days_off.append(counted(dates, "listed date"))
    return f"{working}, except {' and '.join(days_off)}" if days_off else working

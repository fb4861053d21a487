"""Many instances or records, one to a line."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich.text import Text

from fsm_engine.cli.output import safe, say_columns
from fsm_engine.cli.views import words
from fsm_engine.cli.views.timeline import happenings
from fsm_engine.models import AuditRecord, EarlyEvent, Instance
from fsm_engine.narration import phrases

_STATUSES = {status: Text(status, colour) for status, colour in words.COLOURS.items()}


def say_instances(instances: Iterable[Instance]) -> None:
    say_columns(("ID", "PROCESS", "STATUS", "STATE", "UPDATED"), map(_instance_row, instances))


def _instance_row(instance: Instance) -> list[Text]:
    return [
        Text(safe(instance.id)),
        Text(safe(instance.process)),
        words.status(instance),
        Text(safe(instance.state)),
        Text(phrases.age(instance.updated_at, datetime.now(UTC)), "dim"),
    ]


def say_early_events(events: Iterable[EarlyEvent]) -> None:
    headings = ("NUMBER", "PROCESS", "FOR", "EVENT", "KEY", "STATUS", "SENT (UTC)", "LAPSES (UTC)", "DATA")
    say_columns(headings, map(_early_event_row, events))


def _early_event_row(event: EarlyEvent) -> list[Text | str]:
    return [
        str(event.id),
        *map(safe, (event.process, f"{event.identifier}={event.value}", event.event, event.key)),
        Text("lapsed", "red") if event.lapsed else Text("waiting", "yellow"),
        *map(phrases.moment, (event.sent_at, event.lapses_at)),
        words.value(event.data) if event.data else "",
    ]


def say_records(records: Iterable[AuditRecord], *, with_ids: bool, live: bool) -> None:
    first = 0 if with_ids else 1
    headings = ("ID", "V", "TIME (UTC)", "TRIGGER", "STATE", "STATUS", "ACTOR", "DETAIL")
    say_columns(headings[first:], (_record_row(record)[first:] for record in records), live=live)


def _record_row(record: AuditRecord) -> list[Text | str]:
    return [
        safe(record.instance_id),
        str(record.version),
        phrases.moment(record.at),
        record.trigger,
        safe(record.to_state),
        _STATUSES[record.to_status],
        safe(record.actor),
        "; ".join(line.plain for line in happenings(record)),
    ]

"""Many instances or records, one to a line."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich.text import Text

from fsm_engine.cli.output import safe, say_columns
from fsm_engine.cli.views import words
from fsm_engine.cli.views.timeline import happenings
from fsm_engine.models import AuditRecord, Instance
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

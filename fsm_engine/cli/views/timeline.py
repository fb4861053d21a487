"""An instance's audit records, told as a story."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.models import AuditRecord
from fsm_engine.narration import story
from fsm_engine.narration.phrases import counted

_STYLES: dict[story.Tone, str] = {
    "plain": "",
    "strong": "bold",
    "quiet": "dim",
    "note": "italic",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
    "cancelled": "magenta",
}


def timeline(
    records: Sequence[AuditRecord], results: Mapping[tuple[int, str], Any], to_see_all: str
) -> Iterator[Text]:
    if records and (earlier := records[0].version - 1):
        yield Text(safe(f"  ... {counted(earlier, 'earlier record')}; see them all with: {to_see_all}"), "dim")
    yield from beside_margin(_rows(records, results))


def _rows(
    records: Sequence[AuditRecord], results: Mapping[tuple[int, str], Any]
) -> Iterator[tuple[str, list[Text]]]:
    digits = len(str(records[-1].version)) if records else 0
    day = actor = began_at = None
    for record in records:
        at = record.at.astimezone(UTC)
        if at.date() != day:
            day = at.date()
            yield "  ", [Text(f"{day} UTC", "dim")]
        lines = list(happenings(record, began_at, results)) or [Text(record.trigger)]
        if record.actor != actor:
            actor = record.actor
            lines[0].append(f"  by {safe(actor)}", "dim")
        if "began" in record.detail:
            began_at = record.at
        yield f"  {record.version:>{digits}}  {at:%H:%M:%S}.{at.microsecond // 1000:03}  ", lines


def happenings(
    record: AuditRecord, began_at: datetime | None = None, results: Mapping[tuple[int, str], Any] | None = None
) -> Iterator[Text]:
    return (Text(safe(line.text), _STYLES[line.tone]) for line in story.happenings(record, began_at, results))

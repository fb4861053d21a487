"""An instance's audit records and refusals, told as a story."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.models import AuditRecord, Refusal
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
    records: Sequence[AuditRecord],
    results: Mapping[tuple[int, str], Any],
    refusals: Sequence[Refusal],
    most_refusals: int | None,
    to_see_all: str,
) -> Iterator[Text]:
    first = records[0].version if records else 1
    shown = [each for each in refusals if each.version >= first][-(most_refusals or len(refusals)) :]
    left_out = {"earlier record": first - 1, "earlier refusal": len(refusals) - len(shown)}
    if earlier := " and ".join(counted(count, noun) for noun, count in left_out.items() if count):
        yield Text(safe(f"  ... {earlier}; see them all with: {to_see_all}"), "dim")
    yield from beside_margin(_rows(records, results, shown))


def _rows(
    records: Sequence[AuditRecord], results: Mapping[tuple[int, str], Any], refusals: Sequence[Refusal]
) -> Iterator[tuple[str, list[Text]]]:
    digits = len(str(records[-1].version)) if records else 0
    day = actor = began_at = None
    entries: list[AuditRecord | Refusal] = [*records, *refusals]
    # The sort is stable, so a refusal follows the record of the version that it met.
    for entry in sorted(entries, key=lambda each: each.version):
        at = entry.at.astimezone(UTC)
        if at.date() != day:
            day = at.date()
            yield "  ", [Text(f"{day} UTC", "dim")]
        if isinstance(entry, Refusal):
            version, lines = "", [_styled(story.of_refusal(entry))]
        else:
            version, lines = (
                str(entry.version),
                list(happenings(entry, began_at, results)) or [Text(entry.trigger)],
            )
            began_at = entry.at if "began" in entry.detail else began_at
        if entry.actor != actor:
            actor = entry.actor
            lines[0].append(f"  by {safe(actor)}", "dim")
        yield f"  {version:>{digits}}  {at:%H:%M:%S}.{at.microsecond // 1000:03}  ", lines


def _styled(line: story.Line) -> Text:
    return Text(safe(line.text), _STYLES[line.tone])


def happenings(
    record: AuditRecord, began_at: datetime | None = None, results: Mapping[tuple[int, str], Any] | None = None
) -> Iterator[Text]:
    return map(_styled, story.happenings(record, began_at, results))

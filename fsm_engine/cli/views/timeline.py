"""An instance's audit records, told as a story."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.models import AuditRecord, Checkpoint, Status, Trigger
from fsm_engine.narration import story

_KEPT_AT_EACH_END = 10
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
    history: Sequence[AuditRecord], checkpoints: Sequence[Checkpoint], audit_command: str
) -> Iterator[Text]:
    return beside_margin(_rows(history, checkpoints, audit_command))


def _rows(
    history: Sequence[AuditRecord], checkpoints: Sequence[Checkpoint], audit_command: str
) -> Iterator[tuple[str, list[Text]]]:
    results: dict[tuple[int, str], Any] = {(each.visit, each.kind): each.result for each in checkpoints}
    digits = len(str(len(history)))
    day = actor = began_at = None
    for record in _folded(history):
        if isinstance(record, list):
            yield "  ", [Text(safe(f"... {_summary(record)}; see: {audit_command}"), "dim")]
            began_at = next((each.at for each in reversed(record) if "began" in each.detail), began_at)
            continue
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


def _folded(history: Sequence[AuditRecord]) -> Iterator[AuditRecord | list[AuditRecord]]:
    """A wide fan-out writes thousands of records that are alike, so the middle of a long run comes as one list."""
    has_branches = any("branches" in record.detail for record in history)
    for is_routine, records in groupby(history, _is_routine):
        run, kept = list(records), _KEPT_AT_EACH_END
        if has_branches and is_routine and len(run) > 3 * kept:
            yield from run[:kept]
            yield run[kept:-kept]
            run = run[-kept:]
        yield from run


def _is_routine(record: AuditRecord) -> bool:
    is_a_branchs_undo = "of" in record.detail or "of" in record.detail.get("began", ())
    is_traffic = record.trigger in (Trigger.BRANCH, Trigger.FORWARD, Trigger.KEEP)
    return is_traffic or (is_a_branchs_undo and record.to_status is not Status.ERROR)


def _summary(records: Sequence[AuditRecord]) -> str:
    news = Counter[str]()
    for record in records:
        news.update(record.detail.get("branches", {}))
    return f"{len(records):,} more records of its branches{f' ({story.news_of_branches(news)})' if news else ''}"


def happenings(
    record: AuditRecord, began_at: datetime | None = None, results: Mapping[tuple[int, str], Any] | None = None
) -> Iterator[Text]:
    return (Text(safe(line.text), _STYLES[line.tone]) for line in story.happenings(record, began_at, results))

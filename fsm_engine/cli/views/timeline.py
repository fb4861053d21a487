"""An instance's audit records, told as a story."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines
from fsm_engine.cli.views import words
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.models import AuditRecord, Checkpoint, Status, Trigger

_REACHED = {Status.ERROR: "stopped in error", Status.COMPLETED: "completed", Status.CANCELLED: "cancelled"}


def timeline(history: Sequence[AuditRecord], checkpoints: Sequence[Checkpoint]) -> Iterator[Text]:
    return beside_margin(_rows(history, checkpoints))


def _rows(history: Sequence[AuditRecord], checkpoints: Sequence[Checkpoint]) -> Iterator[tuple[str, list[Text]]]:
    results: dict[tuple[int, str], Any] = {(each.visit, each.kind): each.result for each in checkpoints}
    digits = len(str(len(history)))
    day = actor = began_at = None
    for record in history:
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
    """In the order they took place: one record can end an attempt, take a row and begin the next attempt."""
    detail = record.detail
    yield from _attempt_ended(record, began_at, results or {})
    if cause := _cause(record):
        yield Text(safe(cause), "bold")
    if record.note:
        yield from (Text(line, "italic") for line in safe_lines(f"note: {record.note}"))
    if "event" in detail and detail["event"]["data"]:
        yield Text(f"data: {words.value(detail['event']['data'])}", "dim")
    if record.trigger is Trigger.REPAIR:
        for name, value in detail.get("input", {}).items():
            yield Text(f"input.{safe(name)} = {words.value(value)}", "dim")
    if detail.get("new_visit"):
        yield Text("the step's arguments changed, so it gets a new key", "dim")
    for verb, sign in ("set", "="), ("append", "+="):
        for name, value in detail.get(verb, {}).items():
            yield Text(f"vars.{safe(name)} {sign} {words.value(value)}", "dim")
    if doubt := detail.get("left_in_doubt"):
        yield Text(safe(f"{doubt['state']} was left in doubt, key {doubt['idempotency_key']}"), "yellow")
    if began := detail.get("began"):
        yield Text(safe(f"{began['step']} began, attempt {began['attempt']}"))
    if unread := detail.get("unread"):
        yield Text(safe(f"never taken: {_names(unread)}"), "yellow")
    if reached := _status_reached(record):
        yield Text(reached, words.COLOURS[record.to_status])


def _attempt_ended(
    record: AuditRecord, began_at: datetime | None, results: Mapping[tuple[int, str], Any]
) -> Iterator[Text]:
    detail = record.detail
    step, checkpoint = safe(detail.get("step", "")), detail.get("checkpoint")
    took = began_at and words.length(record.at - began_at)
    if record.trigger is Trigger.LATE:
        yield Text(f"{step} ended attempt {detail['attempt']} too late to count", "yellow")
    elif checkpoint:
        how = "recorded by hand" if detail.get("by_hand") else "done"
        how = "found done by its lookup" if detail.get("found_by_lookup") else how
        duration = f" in {took}" if took and not detail.get("by_hand") else ""
        yield Text(f"{'undo ' if checkpoint['kind'] == 'undo' else ''}{step} {how}{duration}", "green")
        if (result := results.get((checkpoint["visit"], checkpoint["kind"]))) is not None:
            yield Text(f"result: {words.value(result)}", "dim")
    elif step:
        yield Text(f"{step} failed on attempt {detail['attempt']}{f' after {took}' if took else ''}", "red")
    for key, prefix in ("error", ""), ("lookup_error", "its lookup failed: "):
        if error := detail.get(key):
            yield from (Text(line, "red") for line in safe_lines(f"{prefix}{error['type']}: {error['message']}"))


def _cause(record: AuditRecord) -> str | None:
    detail = record.detail
    move = f"{record.from_state} -> {record.to_state}"
    match record.trigger:
        case Trigger.START:
            return f"{'adopted' if detail.get('adopted') else 'started'} in {record.to_state}"
        case Trigger.REPAIR:
            repaired = "repaired with force" if detail.get("forced") else "repaired"
            return repaired if record.from_state == record.to_state else f"{repaired}: {move}"
        case Trigger.CONTINUE:
            return "a long run of transitions went on"
        case Trigger.NEXT:
            return move
        case Trigger.EVENT:
            return f"event {detail['event']['name']}: {move}"
        case Trigger.TIMER if detail.get("skipped"):
            return "a timer was due, but its `when` did not hold"
        case Trigger.TIMER:
            return f"{'deadline' if detail['timer'] == 'deadline' else 'timer'}: {move}"
        case Trigger.CATCH:
            return f"caught: {move}"
        case Trigger.RETRY if "retry_at" in detail:
            return f"retry in {words.length(detail['retry_at'] - record.at)}"
        case Trigger.RETRY:
            return f"asking {detail['lookup']} before giving up"
        case Trigger.PAUSE:
            return "paused"
        case Trigger.RESUME:
            return "resumed with force" if detail.get("forced") else "resumed"
        case Trigger.CANCEL if "timer" in detail:
            return "the deadline passed: cancelling"
        case Trigger.CANCEL:
            return "cancel accepted" if detail["undo"] else "cancel accepted, with no undo"
        case Trigger.KEEP:
            until = f" until {words.moment(detail['lapses_at'])}" if "lapses_at" in detail else ""
            return f"event {detail['event']['name']} kept{until}"
        case Trigger.LAPSE:
            return f"lapsed: {_names(detail['lapsed'])}"
    return None


def _status_reached(record: AuditRecord) -> str | None:
    if record.to_status == record.from_status:
        return None
    if record.to_status is Status.PAUSED and record.trigger is not Trigger.PAUSE:
        return "waiting"
    return _REACHED.get(record.to_status)


def _names(events: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(event["name"] for event in events)

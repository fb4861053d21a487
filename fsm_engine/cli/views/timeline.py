"""An instance's audit records, told as a story."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines
from fsm_engine.cli.views import words
from fsm_engine.cli.views.layout import beside_margin
from fsm_engine.models import AuditRecord, Checkpoint, Status, Trigger

_REACHED = {Status.ERROR: "stopped in error", Status.COMPLETED: "completed", Status.CANCELLED: "cancelled"}
_NEWS = {"completed_late": "completed too late to count"}
_KEPT_AT_EACH_END = 10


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
    """A wide fan writes thousands of records that are alike, so the middle of a long run comes as one list."""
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
    return f"{len(records):,} more records of its branches{f' ({_news(news)})' if news else ''}"


def _news(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {_NEWS.get(what, what)}" for what, count in counts.items())


def happenings(
    record: AuditRecord, began_at: datetime | None = None, results: Mapping[tuple[int, str], Any] | None = None
) -> Iterator[Text]:
    """In the order they took place: one record can end an attempt, take a row and begin the next attempt."""
    detail = record.detail
    yield from _attempt_ended(record, began_at, results or {})
    if cause := _cause(record):
        yield Text(safe(cause), "bold")
    if "child" in detail or "branches" in detail:
        yield Text(safe(_of_branches(detail)))
    if record.note:
        yield from (Text(line, "italic") for line in safe_lines(f"note: {record.note}"))
    if "event" in detail and detail["event"].get("data"):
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
        yield Text(safe(f"{began['step']}{_of(began)} began, attempt {began['attempt']}"))
    if unread := detail.get("unread"):
        yield Text(safe(f"never taken: {_names(unread)}"), "yellow")
    if reached := _status_reached(record):
        yield Text(reached, words.COLOURS[record.to_status])


def _attempt_ended(
    record: AuditRecord, began_at: datetime | None, results: Mapping[tuple[int, str], Any]
) -> Iterator[Text]:
    detail = record.detail
    step, checkpoint = safe(detail.get("step", "") + _of(detail)), detail.get("checkpoint")
    # A join has no attempt of its own.
    took = "attempt" in detail and began_at and words.length(record.at - began_at)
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


def _of(detail: Mapping[str, Any]) -> str:
    """A parent runs the undos of its completed branches."""
    return f" of {detail['of']}" if "of" in detail else ""


def _of_branches(detail: Mapping[str, Any]) -> str:
    news = dict(detail.get("branches", {}))
    child = [f"called {detail['child']}"] if "child" in detail and news.pop("started", True) else []
    return "; ".join(([f"branches: {_news(news)}"] if news else []) + child)


def _cause(record: AuditRecord) -> str | None:
    detail = record.detail
    move = f"{record.from_state} -> {record.to_state}"
    match record.trigger:
        case Trigger.START if "parent" in detail:
            return f"started in {record.to_state} by its parent {detail['parent']}"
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
        case Trigger.CATCH if "branch" in detail:
            return f"caught from the branch {detail['branch']}: {move}"
        case Trigger.CATCH:
            return f"caught: {move}"
        case Trigger.RETRY if "retry_at" in detail:
            return f"retry in {words.length(detail['retry_at'] - record.at)}"
        case Trigger.RETRY:
            return f"asking {detail['lookup']} before giving up"
        case Trigger.FAIL if "branch" in detail:
            return f"because of the branch {detail['branch']}"
        case Trigger.FORWARD if "kept_event" in detail:
            return f"kept event {detail['kept_event']['name']} taken by the branch {detail['branch']}"
        case Trigger.FORWARD:
            return f"event {detail['event']['name']} passed to the branch {detail['branch']}"
        case Trigger.PAUSE | Trigger.BRANCH if "held_through" in detail:
            return f"held through {detail['held_through']}"
        case Trigger.RESUME if "lifted_through" in detail:
            return f"resumed through {detail['lifted_through']}"
        case Trigger.BRANCH if "lifted_through" in detail:
            return f"no longer held through {detail['lifted_through']}"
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
        return "waiting for its branches" if record.trigger is Trigger.BRANCH else "waiting"
    return _REACHED.get(record.to_status)


def _names(events: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(event["name"] for event in events)

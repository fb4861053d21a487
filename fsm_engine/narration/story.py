"""What an audit record says happened."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from fsm_engine.models import AuditRecord, FinishedStep, Refusal, Status, Trigger
from fsm_engine.narration import phrases

Tone = Literal["plain", "strong", "quiet", "note", "good", "warning", "bad", "cancelled"]

_REACHED = {Status.ERROR: "stopped in error", Status.COMPLETED: "completed", Status.CANCELLED: "cancelled"}
_NEWS = {"completed_late": "completed too late to count"}
_TONES: dict[Status, Tone] = {
    Status.PAUSED: "warning",
    Status.ERROR: "bad",
    Status.COMPLETED: "good",
    Status.CANCELLED: "cancelled",
}


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


def happenings(
    record: AuditRecord, began_at: datetime | None = None, results: Mapping[tuple[int, str], Any] | None = None
) -> Iterator[Line]:
    """In the order they took place: one record can end an attempt, take a row and begin the next attempt."""
    detail = record.detail
    yield from _attempt_ended(record, began_at, results or {})
    if cause := _cause(record):
        yield Line(cause, "strong")
    for name in detail.get("invariants", ()):
        yield Line(f"forced, although that could break the invariant {name!r}", "strong")
    if "child" in detail or "branches" in detail:
        yield Line(_of_branches(detail))
    if record.note:
        yield from (Line(line, "note") for line in _lines(f"note: {record.note}"))
    if "event" in detail and detail["event"].get("data"):
        yield Line(f"data: {phrases.value(detail['event']['data'])}", "quiet")
    if record.trigger in (Trigger.REPAIR, Trigger.REVISE):
        for name, value in detail.get("input", {}).items():
            yield Line(f"input.{name} = {phrases.value(value)}", "quiet")
    if change := detail.get("item"):
        yield Line(f"item = {phrases.value(change['new'])}, was {phrases.value(change['old'])}", "quiet")
    for state, change in detail.get("results", {}).items():
        yield Line(f"steps.{state} = {phrases.value(change['new'])}, was {phrases.value(change['old'])}", "quiet")
    if stays := detail.get("stays"):
        yield Line(f"stays done: {phrases.counted_steps([FinishedStep(**each) for each in stays])}", "warning")
    for was, now in detail.get("renamed", {}).items():
        if was != record.from_state:
            yield Line(f"{was} is now {now}", "quiet")
    if detail.get("new_visit"):
        yield Line("the step's arguments changed, so it gets a new key", "quiet")
    for verb, sign in ("set", "="), ("append", "+="):
        for name, value in detail.get(verb, {}).items():
            yield Line(f"vars.{name} {sign} {phrases.value(value)}", "quiet")
    for name, value in detail.get("identifiers", {}).items():
        yield Line(f"holds no {name} now" if value is None else f"holds {name} {phrases.value(value)}", "quiet")
    yield from (Line(why, "warning") for why in detail.get("unfit_labels", {}).values())
    for key, event in detail.get("duplicates", {}).items():
        yield Line(f"early event {event['name']} dropped: its key {phrases.value(key)} was used here", "warning")
    for event, actors in detail.get("approvals_voided", {}).items():
        yield Line(f"{event} by {', '.join(actors)} no longer counts", "warning")
    if doubt := detail.get("left_in_doubt"):
        yield Line(f"{doubt['state']} was left in doubt, key {doubt.get('idempotency_key', 'erased')}", "warning")
    if began := detail.get("began"):
        yield Line(f"{began['step']}{_of(began)} began, attempt {began['attempt']}")
    if unread := detail.get("unread"):
        yield Line(f"never taken: {_names(unread)}", "warning")
    if reached := _status_reached(record):
        yield Line(reached, _TONES[record.to_status])
    if detail.get("erased"):
        yield Line("its values have been erased", "quiet")
    if account := detail.get("account"):
        yield Line(f"run by the account {account}", "quiet")
    if helper := detail.get("carried_out_by"):
        yield Line(f"{record.actor} asked for the cancel, and {helper} finished it", "quiet")


def of_refusal(refusal: Refusal) -> Line:
    return Line(f"event {refusal.event} refused: {' '.join(refusal.reason.split())}", "warning")


def _attempt_ended(
    record: AuditRecord, began_at: datetime | None, results: Mapping[tuple[int, str], Any]
) -> Iterator[Line]:
    detail = record.detail
    step, checkpoint = detail.get("step", "") + _of(detail), detail.get("checkpoint")
    # A join has no attempt of its own.
    took = "attempt" in detail and began_at and phrases.length(record.at - began_at)
    if record.trigger is Trigger.LATE:
        yield from _late(step, detail)
    elif checkpoint:
        how = "recorded by hand" if detail.get("by_hand") else "done"
        how = "found done by its lookup" if detail.get("found_by_lookup") else how
        duration = f" in {took}" if took and not detail.get("by_hand") else ""
        yield Line(f"{'undo ' if checkpoint['kind'] == 'undo' else ''}{step} {how}{duration}", "good")
        result = detail.get("result", results.get((checkpoint["visit"], checkpoint["kind"])))
        if result is not None or (detail.get("by_hand") and "result" in detail):
            yield Line(f"result: {phrases.value(result)}", "quiet")
    elif "result" in detail or (detail.get("found_by_lookup") and "erased" in detail):
        yield Line(f"{step} found that it had happened", "good")
        if "result" in detail:
            yield Line(f"result: {phrases.value(detail['result'])}", "quiet")
    elif detail.get("not_found"):
        yield Line(f"the lookup{_of(detail)} found nothing")
    elif step:
        what = f"the undo {step}, of {detail['undoes']}," if "undoes" in detail else step
        yield Line(f"{what} failed on attempt {detail['attempt']}{f' after {took}' if took else ''}", "bad")
    if detail.get("probe"):
        yield Line("it was a probe of the pool's open breaker", "quiet")
    for key, prefix in ("error", ""), ("lookup_error", "its lookup failed: "):
        if error := detail.get(key):
            message = f": {error['message']}" if "message" in error else ""
            yield from (Line(line, "bad") for line in _lines(f"{prefix}{error['type']}{message}"))


def _late(step: str, detail: Mapping[str, Any]) -> Iterator[Line]:
    attempt = f"attempt {detail['attempt']} at {step}"
    if detail.get("released"):
        yield Line(f"{attempt} may still be running, but is no longer waited for", "warning")
    elif "error" in detail:
        yield Line(f"{attempt} ended after it was given up", "warning")
    else:
        counts = "checkpoint" in detail
        verdict = "and that is its checkpoint" if counts else "but is not its checkpoint"
        yield Line(f"{attempt} succeeded after it was given up, {verdict}", "good" if counts else "warning")
        if "erased" not in detail:
            yield Line(f"result: {phrases.value(detail.get('result'))}", "quiet")


def _of(detail: Mapping[str, Any]) -> str:
    """A parent runs the undos of its completed branches."""
    return f" of {detail['of']}" if "of" in detail else ""


def _of_branches(detail: Mapping[str, Any]) -> str:
    news = dict(detail.get("branches", {}))
    child = [f"called {detail['child']}"] if "child" in detail and news.pop("started", True) else []
    return "; ".join(([f"branches: {_news_of_branches(news)}"] if news else []) + child)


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
        case Trigger.REVISE:
            revised = f"moved from revision {detail['from_revision']} to {detail['to_revision']}"
            return revised if record.from_state == record.to_state else f"{revised}: {move}"
        case Trigger.CONTINUE if "step" not in detail and "carried_out_by" not in detail:
            return f"taken up again in {record.to_state}"
        case Trigger.NEXT:
            return move
        case Trigger.EVENT if detail.get("awaits_more"):
            approval = detail["approval"]
            return f"event {detail['event']['name']}: {len(approval['actors'])} of {approval['needed']} people"
        case Trigger.EVENT if len(actors := detail.get("approval", {}).get("actors", ())) > 1:
            return f"event {detail['event']['name']} by {', '.join(actors)}: {move}"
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
        case Trigger.RETRY if detail.get("probe") and detail.get("retry_at") == record.at:
            return "back in the queue, with no attempt used up"
        case Trigger.RETRY if "retry_at" in detail:
            return f"retry in {phrases.length(detail['retry_at'] - record.at)}"
        case Trigger.RETRY if "waits_for" in detail:
            return f"waiting for an attempt at {detail['waits_for']} that is still running"
        case Trigger.RETRY:
            return f"asking {detail['lookup']} before giving up"
        case Trigger.RETRY_NOW:
            return "backoff ended by hand"
        case Trigger.FAIL if "branch" in detail:
            return f"because of the branch {detail['branch']}"
        case Trigger.FAIL if "event" in detail:
            return f"event {detail['event']['name']} was not applied, since its row failed"
        case Trigger.FORWARD if detail.get("failed"):
            return f"event {detail['event']['name']} was not applied, since its row failed in {detail['branch']}"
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
        case Trigger.CANCEL:
            return _of_cancel(record)
        case Trigger.ERASE:
            return f"erased, apart from {', '.join(detail['kept'])}" if detail["kept"] else "erased"
        case Trigger.KEEP:
            until = f" until {phrases.moment(detail['lapses_at'])}" if "lapses_at" in detail else ""
            return f"event {detail['event']['name']} kept{until}"
        case Trigger.LAPSE if "refused" in detail:
            return f"kept event {_names(detail['lapsed'])} refused: {' '.join(detail['refused'].split())}"
        case Trigger.LAPSE if "misdirected" in detail:
            return f"kept event {_names(detail['lapsed'])} dropped: it was sent to the value before the repair"
        case Trigger.LAPSE:
            return f"lapsed: {_names(detail['lapsed'])}"
    return None


def _of_cancel(record: AuditRecord) -> str:
    detail = record.detail
    why = "the deadline passed: " if "timer" in detail else ""
    if detail.get("pending"):
        return f"{why}cancel kept pending, since {record.from_state} is not cancellable"
    if why:
        return f"{why}cancelling"
    accepted = f"{'pending ' * bool(detail.get('was_pending'))}cancel accepted"
    return accepted + " with force" * bool(detail.get("forced")) + ", with no undo" * (not detail["undo"])


def _status_reached(record: AuditRecord) -> str | None:
    if record.to_status == record.from_status:
        return None
    if record.to_status is Status.PAUSED and record.trigger is not Trigger.PAUSE:
        return "waiting for its branches" if record.trigger is Trigger.BRANCH else "waiting"
    return _REACHED.get(record.to_status)


def _names(events: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(event["name"] for event in events)


def _news_of_branches(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {_NEWS.get(what, what)}" for what, count in counts.items())


def _lines(text: str) -> list[str]:
    return [line.removesuffix("\r").expandtabs(4) for line in text.rstrip().split("\n")]

"""Events that were sent and not yet taken."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.errors import InvalidInput
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.snapshot import Event, NotLoaded
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger
from fsm_engine.values import Value


def shown(event: Event) -> dict[str, Value]:
    """As `event` reads in an expression, and in the audit log."""
    return {"name": event.name, "data": event.data, "actor": event.actor}


def keep(table: Table, draft: Draft, event: Event) -> None:
    instance, progress = draft.instance, draft.progress
    if sum(progress.kept.values()) >= table.limits.kept_events:
        raise InvalidInput(
            f"{instance.id!r} already keeps {table.limits.kept_events:,} events, which is the limit"
        )
    record = draft.record(Trigger.KEEP, note=event.note, event=shown(event))
    event = draft.decision.event_kept = replace(event, version=record.version)
    if instance.mailbox is not None or not progress.kept:
        instance.mailbox = {**(instance.mailbox or {}), event.version: event}
    progress.kept = {**progress.kept, event.name: progress.kept.get(event.name, 0) + 1}
    if event.lapses_at is not None:
        record.detail["lapses_at"] = to_datetime(event.lapses_at)
        progress.next_lapse = min(event.lapses_at, progress.next_lapse or event.lapses_at)


def kept(draft: Draft, names: Collection[str]) -> Iterator[Event]:
    """Those with one of `names` that had not lapsed when the instance was due to be here, oldest first."""
    if any(name in names for name in draft.progress.kept):
        yield from (
            event for event in _all(draft).values() if event.name in names and not _has_lapsed(event, draft.as_of)
        )


def remove(draft: Draft, events: list[Event]) -> None:
    """`next_lapse` may now be too early, which costs one look and spares a search for each event."""
    left, counts = _all(draft).copy(), Counter(draft.progress.kept)
    for event in events:
        del left[event.version]
        counts[event.name] -= 1
    draft.instance.mailbox, draft.progress.kept = left, dict(+counts)
    draft.decision.events_gone += events
    if not left:
        draft.progress.next_lapse = None


def drop_lapsed(draft: Draft) -> None:
    if draft.progress.next_lapse is None or draft.progress.next_lapse > draft.now or draft.progress.is_unfinished:
        return
    if lapsed := [event for event in _all(draft).values() if _has_lapsed(event, draft.now)]:
        draft.record(Trigger.LAPSE, actor=ENGINE, lapsed=_summary(lapsed))
        remove(draft, lapsed)
    times = [event.lapses_at for event in _all(draft).values() if event.lapses_at is not None]
    draft.progress.next_lapse = min(times, default=None)


def drop_unread(draft: Draft) -> None:
    """The instance has ended."""
    if draft.progress.kept:
        unread = list(_all(draft).values())
        draft.open_record.detail["unread"] = _summary(unread)
        remove(draft, unread)


def _has_lapsed(event: Event, now: Micros) -> bool:
    return event.lapses_at is not None and event.lapses_at <= now


def _all(draft: Draft) -> dict[int, Event]:
    if draft.instance.mailbox is None:
        raise NotLoaded("mailbox")
    return draft.instance.mailbox


def _summary(events: list[Event]) -> list[dict[str, Value]]:
    # The data is in the record of that version.
    return [{"name": event.name, "actor": event.actor, "version": event.version} for event in events]

"""Events that were sent and not yet taken."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from fsm_engine.clock import to_datetime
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
    if instance.mailbox is not None:
        instance.mailbox = [*instance.mailbox, event]
    progress.kept = {**progress.kept, event.name: progress.kept.get(event.name, 0) + 1}
    if event.lapses_at is not None:
        record.detail["lapses_at"] = to_datetime(event.lapses_at)
        progress.next_lapse = min(event.lapses_at, progress.next_lapse or event.lapses_at)


def kept(draft: Draft, names: Collection[str]) -> list[Event]:
    """Those with one of `names`, oldest first."""
    if not any(name in names for name in draft.progress.kept):
        return []
    return [event for event in _all(draft) if event.name in names]


def remove(draft: Draft, events: list[Event]) -> None:
    gone = {event.version for event in events}
    left = draft.instance.mailbox = [event for event in _all(draft) if event.version not in gone]
    draft.decision.events_gone += events
    draft.progress.kept = dict(Counter(event.name for event in left))
    draft.progress.next_lapse = min(
        (event.lapses_at for event in left if event.lapses_at is not None), default=None
    )


def drop_lapsed(draft: Draft) -> None:
    if draft.progress.next_lapse is not None and draft.progress.next_lapse <= draft.now:
        lapsed = [event for event in _all(draft) if event.lapses_at is not None and event.lapses_at <= draft.now]
        draft.record(Trigger.LAPSE, actor=ENGINE, lapsed=_summary(lapsed))
        remove(draft, lapsed)


def drop_unread(draft: Draft) -> None:
    """The instance has ended."""
    if draft.progress.kept:
        unread = _all(draft)
        draft.open_record.detail["unread"] = _summary(unread)
        remove(draft, unread)


def _all(draft: Draft) -> list[Event]:
    if draft.instance.mailbox is None:
        raise NotLoaded("mailbox")
    return draft.instance.mailbox


def _summary(events: list[Event]) -> list[dict[str, Value]]:
    # The data is in the record of that version.
    return [{"name": event.name, "actor": event.actor, "version": event.version} for event in events]

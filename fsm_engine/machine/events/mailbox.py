"""Events that were sent and not yet taken."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from fsm_engine.clock import Micros, earliest, to_datetime
from fsm_engine.errors import InvalidInput
from fsm_engine.machine.branches.tree import Taken
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.failures import Notice
from fsm_engine.machine.instance import Event
from fsm_engine.models import AlertKind, Trigger
from fsm_engine.values import Value


def shown(event: Event) -> dict[str, Value]:
    """As the audit log has it."""
    return {"name": event.name, "data": event.data, "actor": event.actor}


def keep(draft: Draft, event: Event) -> None:
    if sum(draft.progress.kept.values()) >= draft.table.limits.kept_events:
        raise InvalidInput(
            f"{draft.instance.id!r} already keeps {draft.table.limits.kept_events:,} events, which is the limit"
        )
    add(draft, [event])


def add(draft: Draft, events: Iterable[Event]) -> None:
    instance, progress, added = draft.instance, draft.progress, {}
    for event in events:
        record = draft.record(Trigger.KEEP, actor=event.actor, note=event.note, event=shown(event))
        added[record.version] = replace(event, version=record.version, holder=instance.uid)
        if event.lapses_at is not None:
            record.detail["lapses_at"] = to_datetime(event.lapses_at)
            progress.next_lapse = earliest(event.lapses_at, progress.next_lapse)
    draft.decision.events_kept = [*draft.decision.events_kept, *added.values()]
    if instance.mailbox is not None or not progress.kept:
        instance.mailbox = (instance.mailbox or {}) | added
    progress.kept = dict(Counter(progress.kept) + Counter(event.name for event in added.values()))


def kept(draft: Draft, names: Collection[str]) -> Iterator[Event]:
    """Those with one of `names` that had not lapsed when the instance was due to be here, oldest first.

    A branch also takes from the mailboxes of its ancestors, and takes nothing that a task of theirs covers.
    """
    link, boxes = draft.instance.link, list[Iterable[Event]]()
    if link and link.guarded:
        names = [name for name in names if name not in link.guarded]
    if any(name in names for name in draft.progress.kept):
        boxes.append(_all(draft).values())
    if names and link:
        boxes += [_still_there(draft, ancestor) for ancestor in link.ancestors]
    for event in heapq.merge(*boxes, key=lambda event: event.sent_at):
        if event.name in names and not _has_lapsed(event, draft.as_of):
            yield event


def own(draft: Draft, names: Collection[str]) -> list[Event]:
    return [event for event in _all(draft).values() if event.name in names] if names else []


def remove(draft: Draft, events: list[Event]) -> None:
    """`next_lapse` may now be too early, which costs one look and spares a search for each event."""
    mine = [event for event in events if event.holder == draft.instance.uid]
    for event in events:
        if event.holder != draft.instance.uid:
            draft.decision.messages.append((event.holder, Taken(event.name, event.version, draft.instance.id)))
    if mine:
        left = _all(draft).copy()
        for event in mine:
            del left[event.version]
        draft.instance.mailbox = left
        _uncount(draft, [event.name for event in mine])
    draft.decision.events_gone += events


def note_taken(draft: Draft, taken: Taken) -> None:
    """A branch has removed it from this instance's mailbox."""
    event = {"name": taken.name, "version": taken.version}
    draft.record(Trigger.FORWARD, actor=ENGINE, kept_event=event, branch=taken.branch)
    _uncount(draft, [taken.name])


def _uncount(draft: Draft, names: list[str]) -> None:
    draft.progress.kept = dict(Counter(draft.progress.kept) - Counter(names))
    if not draft.progress.kept:
        draft.progress.next_lapse = None


def drop_lapsed(draft: Draft) -> None:
    if draft.progress.next_lapse is None or draft.progress.next_lapse > draft.now or draft.progress.cut_short:
        return
    if lapsed := [event for event in _all(draft).values() if _has_lapsed(event, draft.now)]:
        draft.record(Trigger.LAPSE, actor=ENGINE, lapsed=_summary(lapsed))
        _drop(draft, lapsed, "lapsed before any row took it")
    draft.progress.next_lapse = earliest(*(event.lapses_at for event in _all(draft).values()))


def drop_refused(draft: Draft, event: Event, reason: str) -> None:
    draft.record_attempt()
    draft.record(Trigger.LAPSE, actor=ENGINE, lapsed=_summary([event]), refused=reason)
    _drop(draft, [event], "was refused by a row")


def drop_misdirected(draft: Draft, identifiers: Collection[str]) -> None:
    """A repair has shown that the values of these were not this instance's."""
    events = _all(draft).values() if identifiers and draft.progress.kept else ()
    if misdirected := [event for event in events if event.identifier in identifiers]:
        draft.record(Trigger.LAPSE, actor=ENGINE, lapsed=_summary(misdirected), misdirected=True)
        _drop(draft, misdirected, "was sent to a value that a repair has since replaced")


def _drop(draft: Draft, events: list[Event], fate: str) -> None:
    """Whoever used `send_to` was told that the event was kept, and may never look again."""
    instance = draft.instance
    remove(draft, events)
    for event in events:
        if event.identifier:
            message = f"the event {event.name!r}, which version {event.version} kept, {fate}"
            place = instance.uid, event.version, instance.process, instance.state
            draft.decision.notices.append(Notice(AlertKind.UNMATCHED_EVENT, *place, message))


def drop_unread(draft: Draft) -> None:
    """The instance has ended."""
    if draft.progress.kept:
        unread = list(_all(draft).values())
        draft.open_record.detail["unread"] = _summary(unread)
        _drop(draft, unread, "was still there when the instance ended")


def _has_lapsed(event: Event, now: Micros) -> bool:
    return event.lapses_at is not None and event.lapses_at <= now


def _all(draft: Draft) -> dict[int, Event]:
    if draft.instance.mailbox is None:
        events = [*_still_there(draft, draft.instance.uid), *draft.decision.events_kept]
        draft.instance.mailbox = {event.version: event for event in events}
    return draft.instance.mailbox


def _still_there(draft: Draft, holder: int) -> Iterator[Event]:
    gone = set(draft.decision.events_taken())
    unwritten = [event for event in draft.arrivals.just_kept if event.holder == holder]
    for event in chain(draft.reader.kept(holder), unwritten):
        if (holder, event.version) not in gone and (holder, event.version) not in draft.arrivals.taken:
            yield event


def _summary(events: list[Event]) -> list[dict[str, Value]]:
    # The data is in the record of that version.
    return [{"name": event.name, "actor": event.actor, "version": event.version} for event in events]

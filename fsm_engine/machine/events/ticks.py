"""Which ticks of a schedule start an instance, however late a worker looks."""

import hashlib
from collections import Counter
from typing import NamedTuple

from fsm_engine.clock import SECOND, Micros, earliest, to_datetime, to_micros
from fsm_engine.definition.cron import tick_after
from fsm_engine.definition.schema import Definition, Schedule

_MINUTE = 60 * SECOND
# A worker that looks a moment late has missed nothing.
_MISSED_AFTER = _MINUTE
_MOST_AT_ONCE = 100


class Place(NamedTuple):
    """How far a schedule has got."""

    next_at: Micros | None
    """The oldest tick that no worker has seen."""
    owed_from: Micros | None = None
    owed_until: Micros | None = None
    """The ticks between these two were missed, and wait to run one after the other."""


class Due(NamedTuple):
    ticks: list[Micros]
    place: Place
    has_overlapped: bool = False
    """A tick is dropped because of an unfinished instance."""


def by_key(definition: Definition) -> dict[str, Schedule]:
    """A key outlives a revision, so a deploy neither loses nor doubles a tick of a line that stays."""
    seen, keyed = Counter[str](), {}
    for schedule in definition.schedule:
        when = f"{schedule.cron} {schedule.timezone}"
        seen[when] += 1
        keyed[hashlib.sha256(f"{when} {seen[when]}".encode()).hexdigest()[:8]] = schedule
    return keyed


def instance_id(process: str, key: str, tick: Micros) -> str:
    return f"{process}-{to_datetime(tick):%Y%m%dT%H%MZ}-{key}"


def after(schedule: Schedule, moment: Micros) -> Micros | None:
    tick = tick_after(schedule.cron, schedule.timezone, to_datetime(moment))
    return to_micros(tick) if tick else None


def first(definition: Definition, now: Micros) -> dict[str, Micros | None]:
    """By key, the first tick of each schedule that comes into force now."""
    return {key: after(schedule, now) for key, schedule in by_key(definition).items()}


def due(schedule: Schedule, place: Place, now: Micros, *, is_last_unfinished: bool) -> Due:
    if schedule.missed == "all" and schedule.overlap == "skip":
        return _in_turn(schedule, place, now, is_last_unfinished)
    oldest = earliest(place.owed_from, place.next_at)
    assert oldest is not None
    if schedule.missed == "all":
        ticks = _from(schedule, oldest, now, _MOST_AT_ONCE)
        return Due(ticks, Place(after(schedule, ticks[-1])))
    latest, place = _latest(schedule, oldest, now), Place(after(schedule, now))
    if schedule.missed == "skip" and now - latest >= _MISSED_AFTER:
        return Due([], place)
    overlaps = is_last_unfinished and schedule.overlap == "skip"
    return Due([] if overlaps else [latest], place, overlaps)


def _in_turn(schedule: Schedule, place: Place, now: Micros, is_last_unfinished: bool) -> Due:
    """Every tick that was missed runs, one at a time. One that a worker sees on time is dropped if it overlaps."""
    (next_at, owed_from, owed_until), overlaps = place, False
    if next_at is not None and next_at <= now:
        overlaps = now - next_at < _MISSED_AFTER and (is_last_unfinished or owed_from is not None)
        if not overlaps:
            owed_from, owed_until = earliest(owed_from, next_at), now
        next_at = after(schedule, now)
    if is_last_unfinished or owed_from is None or owed_until is None:
        return Due([], Place(next_at, owed_from, owed_until), overlaps)
    following = after(schedule, owed_from)
    is_caught_up = following is None or following > owed_until
    return Due([owed_from], Place(next_at) if is_caught_up else Place(next_at, following, owed_until), overlaps)


def _from(schedule: Schedule, first: Micros | None, now: Micros, most: int | None) -> list[Micros]:
    ticks: list[Micros] = []
    while first is not None and first <= now and len(ticks) != most:
        ticks.append(first)
        first = after(schedule, first)
    return ticks


def _latest(schedule: Schedule, first: Micros, now: Micros) -> Micros:
    """By halving, so that an outage of years costs little more than one of minutes."""
    latest, none_after = first, now
    while none_after - latest > _MINUTE:
        middle = (latest + none_after) // 2
        tick = after(schedule, middle)
        latest, none_after = (tick, none_after) if tick is not None and tick <= now else (latest, middle)
    return _from(schedule, latest, now, None)[-1]
